"""A run's results, from which every export and the report are made."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.trial import Trial
from tunewright.core.values import fits_json, listed
from tunewright.export.replacing import describe, is_from_another_run, warn_of_replacing
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger.metadata import RunMetadata
from tunewright.profiles.entries import Selector, selectors_of
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.profiles import ProfileSet


def with_lists(trials: list[Trial]) -> list[Trial]:
    """Other programs know no tuples or ranges."""
    return [each if fits_json(each.params) else replace(each, params=listed(each.params)) for each in trials]


@dataclass
class Results:
    folder: Path
    # The ledger's rows. Read them through `metadata`.
    facts: dict[str, Any]
    trials: list[Trial]
    # The best trial of each shape and kind of device.
    winners: list[Trial]

    def __post_init__(self) -> None:
        self.trials, self.winners = with_lists(self.trials), with_lists(self.winners)

    @cached_property
    def metadata(self) -> RunMetadata:
        return RunMetadata.of(self.facts)

    @cached_property
    def objective(self) -> Objective:
        return self.metadata.goals

    def selectors(self) -> list[Selector]:
        """One for each device, operation and type; none unless it is a kernel's run."""
        return selectors_of([(self.metadata, self.trials)])

    def profiles(self) -> ProfileSet:
        if not (selectors := self.selectors()):
            raise InputError("only a kernel's run has profiles; use yaml, json or csv", file=str(self.folder))
        return ProfileSet(selector.entry() for selector in selectors)


def refuse_the_ledger(path: Path) -> None:
    """Raises InputError if `path` is the ledger of any run, and not only of the one being read."""
    target = path.resolve()
    if target.name.startswith(LEDGER_NAME) and (target.parent / LEDGER_NAME).exists():
        raise InputError("is the run's own record; choose another path", file=str(path))


def merge_profiles(profiles: ProfileSet, path: Path) -> None:
    """Writes a profiles file, keeping its entries for other devices, operations and types."""
    try:
        existing = ProfileSet.load(path) if path.is_file() and path.stat().st_size else ProfileSet()
        existing.merged(profiles).save(path)
    except ProfilesError as error:
        raise InputError(str(error)) from None
    for entry in profiles.entries:
        if (old := existing.find(*entry.key)) and is_from_another_run(old, entry):
            warn_of_replacing(path, describe(old))
