"""Failed trials, grouped by their cause."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tunewright.core.objective import competes
from tunewright.core.trial import Params, Status, Trial
from tunewright.report.allowance import Allowance
from tunewright.report.failure_rules import Rule, failure_rules
from tunewright.report.results import ReportedResults, outcome_of
from tunewright.report.wording import excerpt

_EXAMPLES = 3
_NUMBERS = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])-?\d+(\.\d+)?(e[-+]?\d+)?")
# These say nothing about a configuration.
_ACCIDENTS = (Status.LOST, Status.STOPPED)


@dataclass(frozen=True)
class Cause:
    # It and the examples stay as a run goes on, so that a live page does not swap what is being read.
    key: str
    status: Status
    count: int
    # With their logs cut to length.
    examples: list[Trial]
    rules: list[Rule]


@dataclass(frozen=True)
class Failures:
    causes: list[Cause]
    cause_count: int
    # How many trials miss each entry of `require`.
    misses: Counter[str]


def failures(results: ReportedResults, allowance: Allowance) -> Failures | None:
    groups = defaultdict(list)
    for trial in sorted(results.trials, key=lambda trial: trial.finished_at):
        if outcome_of(trial) == "failed":
            message = _NUMBERS.sub("#", (trial.error or "").partition("\n")[0])
            groups[f"{trial.status} {message}"].append(trial)
    misses = Counter(text for trial in results.succeeded for text in trial.missed)
    if not (groups or misses):
        return None
    largest = sorted(groups, key=lambda message: -len(groups[message]))[: allowance.causes]
    return Failures([_cause(results, each, groups[each], allowance) for each in largest], len(groups), misses)


def _cause(results: ReportedResults, message: str, trials: list[Trial], allowance: Allowance) -> Cause:
    key = hashlib.sha256(message.encode(errors="replace")).hexdigest()[:12]
    examples = [
        replace(trial, log=excerpt(trial.log, allowance.log_characters))
        for trial in results.with_logs(trials[:_EXAMPLES])
    ]
    return Cause(key, trials[0].status, len(trials), examples, _rules(results, trials))


def _rules(results: ReportedResults, failed: list[Trial]) -> list[Rule]:
    if failed[0].status in _ACCIDENTS:
        return []
    kernels = set(map(_kernel, failed))
    ran = (trial for trial in results.trials if outcome_of(trial) != "failed" and competes(trial))
    return failure_rules(
        list(map(_values, failed)), [_values(each) for each in ran if _kernel(each) in kernels]
    )


def _kernel(trial: Trial) -> tuple[str | None, ...]:
    return (trial.device_kind, trial.problem.operation, trial.problem.dtype) if trial.problem else ()


def _values(trial: Trial) -> Params:
    return trial.problem.sizes | trial.params if trial.problem else trial.params
