"""A run's results, read from its folder."""

from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.objective import Objective
from tunewright.core.trial import Trial
from tunewright.export import Results, export
from tunewright.ledger import Ledger
from tunewright.profiles.entries import selectors_of
from tunewright.profiles.report import report
from tunewright_kernels.vendors import is_vendor

PROFILES_NAME = "profiles.json"


class Run:
    """What the folder held when this was made. The search may still be running."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        with Ledger.open(self.folder) as ledger:
            self.facts = ledger.facts()
            self.trials: list[Trial] = sorted(ledger.trials(), key=lambda trial: trial.number)
        self.name: str = self.facts["name"]
        self.objective = Objective.parse(self.facts["objective"])

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {len(self.trials)} trials)"

    @property
    def is_campaign(self) -> bool:
        return self.facts["command"] == "profile"

    @cached_property
    def winners(self) -> list[Trial]:
        """The best trial of each shape and kind of device. Raises TunewrightError if there is none."""
        groups = defaultdict(list)
        for trial in self.trials:
            if not (trial.problem and is_vendor(trial.params)):
                groups[trial.device_kind, str(trial.problem)].append(trial)
        winners = [ranked[0] for group in groups.values() if (ranked := self.objective.rank(group))]
        if not winners:
            errors = Counter(trial.error for trial in self.trials).most_common(1)
            cause = "".join(f"; {count} of {len(self.trials)} ended with: {error}" for error, count in errors)
            raise TunewrightError(f"no trial succeeded in {self.folder}{cause}")
        return winners

    @property
    def best(self) -> Trial:
        if len(self.winners) > 1:
            raise InputError("has a best trial for each shape; use `winners`", file=str(self.folder))
        return self.winners[0]

    def selector_reports(self) -> list[dict[str, Any]]:
        """For each device, operation and type: the forest's cross-validated accuracy, shape by shape too."""
        return [report(selector) for selector in selectors_of([(self.facts, self.trials)])]

    def export(self, format: str, to: str | Path, device: str | None = None) -> None:
        """Raises TunewrightError if no trial succeeded, though a CSV of the failures is written first."""
        if format.lower() == "csv" and not any(trial.ok for trial in self.trials):
            export(Results(self.folder, self.facts, self.trials, []), format, Path(to))
        trials, winners = (
            [trial for trial in group if (device or "").lower() in (trial.device_kind or "").lower()]
            for group in (self.trials, self.winners)
        )
        if not winners:
            kinds = ", ".join(each["kind"] for each in self.facts["devices"]) or "none"
            raise InputError(f"has no result on `{device}`; its devices are {kinds}", file=str(self.folder))
        export(Results(self.folder, self.facts, trials, winners), format, Path(to))
