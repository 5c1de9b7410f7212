"""Trains selectors from timings that exist already."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tunewright.api.run import Run
from tunewright.api.training_progress import training_progress
from tunewright.core.errors import InputError
from tunewright.export.results import merge_profiles
from tunewright.profiles.entries import Selector, selectors_of
from tunewright.profiles.evaluation import held_out, report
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
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Merges what it learns from run folders, or from one table, into the profiles file `to`.

    The arguments from `sizes` to `device` describe a table. It returns a report for each entry.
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
    forests = sum(1 + len(held_out(selector)) for selector in selectors if selector.is_taught)
    with training_progress("Training the selector", forests or 1, progress) as step:
        merge_profiles(ProfileSet(selector.entry(step) for selector in selectors), Path(to))
        return [report(selector, step) for selector in selectors]
