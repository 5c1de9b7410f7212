"""Trains selectors from timings that exist already."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tunewright.api.run import Run
from tunewright.core.errors import InputError
from tunewright.export.results import merge_profiles
from tunewright.profiles.entries import Selector, selectors_of
from tunewright.profiles.evaluation import report
from tunewright.profiles.timings import read_timings
from tunewright_kernels.profiles import ProfileSet


def train(
    sources: Sequence[str | Path] | str | Path,
    to: str | Path,
    *,
    max_profiles: int | None = None,
    sizes: Sequence[str] = (),
    params: Sequence[str] = (),
    time: str = "value",
    where: Mapping[str, str] | None = None,
    operation: str | None = None,
    dtype: str = "float32",
    device: str = "recorded",
) -> list[dict[str, Any]]:
    """Merges what it learns from run folders, or from one table, into the profiles file `to`.

    The arguments from `sizes` on describe a table. It returns a report for each entry.
    """
    paths = [Path(sources)] if isinstance(sources, str | Path) else list(map(Path, sources))
    if len(paths) == 1 and paths[0].is_file():
        table = read_timings(paths[0], sizes, params, time, where or {})
        name = operation or paths[0].name.partition(".")[0]
        selectors = [Selector({"kind": device}, name, dtype, table, max_profiles)]
    else:
        selectors = selectors_of([(run.facts, run.trials) for run in map(Run, paths)], max_profiles)
    if not selectors:
        raise InputError("no kernel succeeded in these runs; give a kernel's run folders, or one table")
    merge_profiles(ProfileSet(selector.entry() for selector in selectors), Path(to))
    return list(map(report, selectors))
