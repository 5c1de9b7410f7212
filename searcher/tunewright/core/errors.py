"""Errors that reach the user as one message and an exit status."""

import difflib
from collections.abc import Iterable


class TunewrightError(Exception):
    """The search could not run, or has no result."""

    exit_status = 1


class InputError(TunewrightError, ValueError):
    """The user's input is wrong. The message gives the cause and the remedy."""

    exit_status = 2

    def __init__(self, message: str, key: str | None = None, file: str | None = None) -> None:
        super().__init__(message, key, file)
        self.message = message
        self.key = key
        self.file = file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.key, self.message) if part)


def suggest(word: object, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    names = list(known)
    by_lower_case = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f"did you mean `{by_lower_case[close[0]]}`?"
    return f"use one of: {', '.join(names)}" if names else "remove it"
