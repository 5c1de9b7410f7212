"""Writes a run's results in the formats that other programs read."""

from collections.abc import Callable
from pathlib import Path

from tunewright.core.errors import InputError, suggest
from tunewright.export import kernels, tables
from tunewright.export.c_header import write_c
from tunewright.export.isaac import write_isaac
from tunewright.export.results import Results, refuse_the_ledger, writing
from tunewright.export.t4 import write_t4
from tunewright.export.tensorboard import write_tensorboard

__all__ = ["FORMATS", "MODEL_FORMAT", "Results", "export"]

# Not among FORMATS, since it is trained and not written from the results.
MODEL_FORMAT = "model"
FORMATS: dict[str, Callable[[Results, Path], None]] = {
    "yaml": tables.write_yaml,
    "json": tables.write_json,
    "csv": tables.write_csv,
    "t4": write_t4,
    "tensorboard": write_tensorboard,
    "profiles": kernels.of_profiles(kernels.merge_profiles),
    "c": kernels.of_profiles(write_c),
    "isaac": kernels.of_profiles(write_isaac),
}


def export(results: Results, format_name: str, path: Path) -> None:
    if format_name.lower() not in FORMATS:
        raise InputError(f"unknown format `{format_name}`; {suggest(format_name, [*FORMATS, MODEL_FORMAT])}")
    refuse_the_ledger(path)
    with writing(path):
        FORMATS[format_name.lower()](results, path)
