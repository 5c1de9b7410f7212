"""A run's results, read from its folder."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.objective import comparison_groups
from tunewright.core.trial import Trial, describe
from tunewright.driver.model_export import export_model
from tunewright.export import MODEL_FORMAT, Results, export, find_format
from tunewright.ledger import Ledger, is_running
from tunewright.ledger.metadata import Change, RunMetadata
from tunewright.profiles.entries import selectors_of
from tunewright.profiles.evaluation import report

if TYPE_CHECKING:
    import pandas as pd

    from tunewright.report import Source

PROFILES_NAME = "profiles.json"
# Of a larger ledger, the logs are read only when they are asked for.
_READ_WHOLE_BYTES = 32 * 2**20


class Run:
    """What the folder held when this was made. The search may still be running."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        with Ledger.open(self.folder) as ledger:
            self.facts = ledger.facts()
            whole = ledger.path.stat().st_size <= _READ_WHOLE_BYTES
            self._logs_in = None if whole else ledger.path.parent
            recorded = sorted(ledger.trials(logs=whole), key=lambda trial: trial.number)
        if ledger.damage:
            logging.getLogger(__name__).warning("warning: %s", ledger.damage)
        self.metadata = RunMetadata.of(self.facts)
        self.name, self.objective = self.metadata.name, self.metadata.goals
        self._trials = list(map(self.objective.marked, recorded))

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {self.trial_count} trials)"

    @property
    def trial_count(self) -> int:
        return len(self._trials)

    @property
    def trials_without_logs(self) -> list[Trial]:
        """Quicker than `trials` on a large run, as it may leave their logs out."""
        return self._trials

    @cached_property
    def trials(self) -> list[Trial]:
        return self._with_logs(self._trials)

    def _with_logs(self, trials: list[Trial]) -> list[Trial]:
        if self._logs_in is None:
            return trials
        with Ledger.open(self._logs_in) as ledger:
            return ledger.with_logs(trials)

    @property
    def changes(self) -> list[Change]:
        """How the run was mended, oldest first: each has `kind`, `what`, `at` and `from_trial`."""
        return self.metadata.changes

    def history(self, trial: Trial) -> dict[str, Any]:
        """Where they apply: `replaces`, `replaced_by`, `taken_from` and `before_change`."""
        metadata, number = self.metadata, trial.number
        origin = metadata.taken_over.get(number)
        facts = {
            "replaces": metadata.retries.get(number),
            "replaced_by": metadata.replaced.get(number),
            "taken_from": origin and {"run": origin.run, "number": origin.number},
            "before_change": bool(metadata.edits_after(number)) or None,
        }
        return {name: fact for name, fact in facts.items() if fact is not None}

    def record(self, trial: Trial) -> dict[str, Any]:
        """The JSON form that commands print."""
        return trial.record() | self.history(trial)

    @property
    def is_campaign(self) -> bool:
        return self.metadata.is_campaign

    @cached_property
    def winners(self) -> list[Trial]:
        """The best trial of each shape and kind of device. Raises TunewrightError if there is none."""
        groups = comparison_groups(self._trials).values()
        winners = [ranked[0] for group in groups if (ranked := self.objective.rank(group))]
        if not winners:
            raise TunewrightError(self._why_no_winner())
        return self._with_logs(winners)

    @property
    def best(self) -> Trial:
        """With several goals: the member of the front that is best in the first."""
        if len(self.winners) > 1:
            raise InputError("has a best trial for each shape; use `winners`", file=str(self.folder))
        return self.winners[0]

    @cached_property
    def front(self) -> list[Trial]:
        """The Pareto front, starting with `best`. Raises TunewrightError if it is empty."""
        if self.is_campaign:
            raise InputError("has a best trial for each shape, and no front", file=str(self.folder))
        if not (front := self.objective.front(self._trials)):
            raise TunewrightError(self._why_no_winner())
        return self._with_logs(front)

    def _why_no_winner(self) -> str:
        if misses := [trial for trial in self._trials if trial.missed]:
            nearest = min(misses, key=lambda trial: self.objective.gap(trial.metrics, trial.params))
            return (
                f"no trial in {self.folder} meets `require`; the nearest is trial {nearest.number} "
                f"({describe(nearest.params)}), which misses `{'` and `'.join(nearest.missed)}` "
                f"with {describe(nearest.metrics)}. Loosen `require`, or search further"
            )
        standing = [trial for trial in self._trials if trial.number not in self.metadata.replaced]
        errors = Counter(trial.error for trial in standing if trial.error).most_common(1)
        cause = "".join(f"; {count} of {len(standing)} ended with: {error}" for error, count in errors)
        return f"no trial succeeded in {self.folder}{cause}"

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each trial, with the columns of the CSV export. What a trial lacks is missing."""
        from tunewright.export.tables import to_dataframe

        return to_dataframe(Results(self.folder, self.facts, self._trials, []))

    def importance(self) -> dict[str, float]:
        """Each parameter's share, largest first, as the report has it. Empty where that shows no ranking."""
        from tunewright.report.sections.importance import importance

        if self.is_campaign:
            raise InputError("is a campaign, whose shapes' times do not compare", file=str(self.folder))
        found = importance(self.report_source())
        return found.shares if found else {}

    def selector_reports(self) -> list[dict[str, Any]]:
        """For each device, operation and type: the forest's cross-validated accuracy, shape by shape too."""
        return [report(selector) for selector in selectors_of([(self.facts, self._trials)])]

    def report(self, to: str | Path, beside: "Iterable[Run | str | Path] | Run | str | Path" = ()) -> None:
        """Writes one HTML page that works offline. The runs `beside` this one are compared with it."""
        from tunewright.report import write_report  # with Jinja2 and matplotlib, which few commands need

        others = [beside] if isinstance(beside, Run | str | Path) else beside
        runs = [self, *(other if isinstance(other, Run) else Run(other) for other in others)]
        distinct = {run.folder.resolve(): run for run in runs}
        write_report([run.report_source() for run in distinct.values()], Path(to))

    def report_source(self) -> "Source":
        from tunewright.report import Source

        running = is_running(self.folder)
        return Source(self.folder, self.facts, self.objective, self._trials, self._with_logs, running)

    def export(self, format: str, to: str | Path, device: str | None = None) -> None:
        """Raises TunewrightError if no trial succeeded, though CSV, T4 and TensorBoard are written first."""
        if format.lower() == MODEL_FORMAT:
            export_model(self.folder, self.facts, lambda: self.best, Path(to))
            return
        if not find_format(format).needs_winner and not self.objective.rank(self._trials):
            export(Results(self.folder, self.facts, self._trials, []), format, Path(to))
        trials, winners = (
            [trial for trial in group if (device or "").lower() in (trial.device_kind or "").lower()]
            for group in (self._trials, self.winners)
        )
        if not winners:
            kinds = ", ".join(each["kind"] for each in self.metadata.devices) or "none"
            raise InputError(f"has no result on `{device}`; its devices are {kinds}", file=str(self.folder))
        export(Results(self.folder, self.facts, trials, winners), format, Path(to))
