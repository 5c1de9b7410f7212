"""Failed trials, grouped by their cause."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tunewright.core.trial import Params, Status, Trial
from tunewright.report.allowance import Allowance, evenly
from tunewright.report.results import ReportedResults, outcome_of
from tunewright.report.wording import excerpt

_EXAMPLES = 3
# Fewer trials share values by chance.
_FEWEST_FOR_A_PATTERN = 3
_NUMBERS = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])-?\d+(\.\d+)?(e[-+]?\d+)?")


@dataclass(frozen=True)
class Cause:
    status: Status
    count: int
    # With their logs cut to length.
    examples: list[Trial]
    # The values that all of these trials have, and at most half of the successful ones.
    shared: Params


@dataclass(frozen=True)
class Failures:
    causes: list[Cause]
    cause_count: int
    # How many trials miss each entry of `require`.
    misses: Counter[str]


def failures(results: ReportedResults, allowance: Allowance) -> Failures | None:
    groups = defaultdict(list)
    for trial in results.trials:
        if outcome_of(trial) == "failed":
            groups[trial.status, _NUMBERS.sub("#", (trial.error or "").partition("\n")[0])].append(trial)
    misses = Counter(text for trial in results.succeeded for text in trial.missed)
    if not (groups or misses):
        return None
    largest = sorted(groups.values(), key=len, reverse=True)[: allowance.causes]
    return Failures([_cause(results, group, allowance) for group in largest], len(groups), misses)


def _cause(results: ReportedResults, trials: list[Trial], allowance: Allowance) -> Cause:
    examples = results.with_logs([trials[at] for at in evenly(len(trials), _EXAMPLES)])
    examples = [replace(trial, log=excerpt(trial.log, allowance.log_characters)) for trial in examples]
    return Cause(trials[0].status, len(trials), examples, _shared(trials, results.succeeded))


def _shared(failed: list[Trial], succeeded: list[Trial]) -> Params:
    if len(failed) < _FEWEST_FOR_A_PATTERN or not succeeded:
        return {}
    return {
        name: value
        for name, value in failed[0].params.items()
        if all(trial.params.get(name, ...) == value for trial in failed)
        and 2 * sum(trial.params.get(name, ...) == value for trial in succeeded) <= len(succeeded)
    }
