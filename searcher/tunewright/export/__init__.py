"""Writes a run's results in the formats that other programs read."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from tunewright.core.errors import InputError, suggest
from tunewright.core.validation import find_ignoring_case
from tunewright.export.c.header import write_c
from tunewright.export.isaac import write_isaac
from tunewright.export.results import Results, merge_profiles, refuse_the_ledger
from tunewright.export.t4 import write_t4
from tunewright.export.tables import write_csv, write_json, write_yaml
from tunewright.export.tensorboard import write_tensorboard
from tunewright.formats.files import writing

__all__ = ["FORMATS", "FORMAT_NAMES", "MODEL_FORMAT", "Results", "export", "find_format"]


class Content(StrEnum):
    """What a format holds, in the words of `export --help`."""

    BEST = "the best config"
    TRIALS = "all trials"
    PROFILES = "a kernel's profiles"


class Format(NamedTuple):
    content: Content
    # It takes a `ProfileSet` if it holds profiles, else the `Results`.
    write: Callable[[Any, Path], None]

    @property
    def needs_winner(self) -> bool:
        return self.content is not Content.TRIALS


FORMATS = {
    "yaml": Format(Content.BEST, write_yaml),
    "json": Format(Content.BEST, write_json),
    "csv": Format(Content.TRIALS, write_csv),
    "t4": Format(Content.TRIALS, write_t4),
    "tensorboard": Format(Content.TRIALS, write_tensorboard),
    "profiles": Format(Content.PROFILES, merge_profiles),
    "c": Format(Content.PROFILES, write_c),
    "isaac": Format(Content.PROFILES, write_isaac),
}
# Not among FORMATS, since it is trained and not written from the results.
MODEL_FORMAT = "model"
FORMAT_NAMES = (*FORMATS, MODEL_FORMAT)


def find_format(name: str) -> Format:
    if not (known := find_ignoring_case(FORMATS, name)):
        raise InputError(f"unknown format `{name}`; {suggest(name, FORMAT_NAMES)}")
    return FORMATS[known]


def export(results: Results, format_name: str, path: Path) -> None:
    content, write = find_format(format_name)
    with writing(path):
        refuse_the_ledger(path)
        write(results.profiles() if content is Content.PROFILES else results, path)
