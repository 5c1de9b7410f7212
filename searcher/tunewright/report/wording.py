"""How numbers, values and logs are written on the page."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tunewright.core.parameters import is_number

# Stands for a conditional parameter or a metric that a trial does not have.
ABSENT = ""
_AMBIGUOUS_WORDS = (ABSENT, "true", "false", "null")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f]")
_TIME_UNITS = (("d", 86_400.0), ("h", 3_600.0), ("min", 60.0), ("s", 1.0), ("ms", 0.001))


def number(value: float, digits: int = 4) -> str:
    if isinstance(value, int):
        return str(value)
    text = f"{value:.{digits}g}"
    if "e" not in text:
        return text
    return f"{float(text):.0f}" if 1 <= abs(value) < 1e7 else re.sub(r"e\+?(-?)0*", r"e\1", text)


def spelled(value: Any) -> str:
    """As in a search file."""
    if is_number(value):
        return number(value, 6)
    if isinstance(value, str) and value not in _AMBIGUOUS_WORDS:
        return value
    return json.dumps(value, ensure_ascii=False)


def assignments(values: Mapping[str, Any]) -> str:
    return clipped("  ".join(f"{name}={spelled(value)}" for name, value in values.items()), 600)


def clipped(text: str, length: int = 200) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def excerpt(log: str, length: int) -> str:
    """A compiler's first error is at the start of a log, and a traceback at its end."""
    if (excess := len(log) - length) > 0:
        head = length // 3
        log = f"{log[:head]}\n[… {counted(excess, 'character')} left out …]\n{log[head + excess :]}"
    return _TERMINAL_CODES.sub("", log).strip("\n")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def time_unit(seconds: float) -> tuple[str, float]:
    """The largest that fits, and its length in seconds."""
    return next((unit for unit in _TIME_UNITS if seconds >= unit[1]), _TIME_UNITS[-1])


def duration(seconds: float) -> str:
    name, length = time_unit(seconds)
    return f"{number(seconds / length, 3)} {name}"
