"""Failed trials, grouped by their cause."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from tunewright.core.objective import competes
from tunewright.core.trial import Params, Status, Trial
from tunewright.report.allowance import Allowance
from tunewright.report.failure_rules import Rule, RuleFinder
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
    misses = Counter(text for trial in results.succeeded for text in trial.missed)
    if not results.outcomes["failed"]:
        return Failures([], 0, misses) if misses else None
    trials = sorted(results.trials, key=lambda trial: trial.finished_at)
    groups, ran = defaultdict(list), defaultdict(list)
    for at, trial in enumerate(trials):
        if outcome_of(trial) == "failed":
            message = _NUMBERS.sub("#", (trial.error or "").partition("\n")[0])
            groups[f"{trial.status} {message}"].append(at)
        elif competes(trial):
            ran[_kernel(trial)].append(at)
    finder, causes = RuleFinder(list(map(_values, trials))), []
    for message in sorted(groups, key=lambda message: -len(groups[message]))[: allowance.causes]:
        failed = [trials[at] for at in groups[message]]
        kernels = () if failed[0].status in _ACCIDENTS else dict.fromkeys(map(_kernel, failed))
        others = np.array([at for kernel in kernels for at in ran[kernel]], int)
        examples = [
            replace(trial, log=excerpt(trial.log, allowance.log_characters))
            for trial in results.with_logs(failed[:_EXAMPLES])
        ]
        key = hashlib.sha256(message.encode(errors="replace")).hexdigest()[:12]
        rules = finder.rules(np.array(groups[message]), others)
        causes.append(Cause(key, failed[0].status, len(failed), examples, rules))
    return Failures(causes, len(groups), misses)


def _kernel(trial: Trial) -> tuple[str | None, ...]:
    return (trial.device_kind, trial.problem.operation, trial.problem.dtype) if trial.problem else ()


def _values(trial: Trial) -> Params:
    return trial.problem.sizes | trial.params if trial.problem else trial.params
