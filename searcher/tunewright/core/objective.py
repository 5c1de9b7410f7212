"""What makes one trial better than another."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.trial import Metrics, Outcome, Status, Trial

_SIGNS = {"minimize": 1, "maximize": -1}


@dataclass(frozen=True)
class Objective:
    metric: str
    direction: str = "minimize"

    @classmethod
    def parse(cls, spec: Any) -> "Objective":
        if not isinstance(spec, Mapping) or not spec:
            raise InputError(f"should look like {{minimize: loss}}, not {spec!r}", "objective")
        goals = []
        for direction, metrics in spec.items():
            if direction not in _SIGNS:
                raise InputError(f"unknown key; {suggest(direction, _SIGNS)}", f"objective.{direction}")
            for metric in metrics if isinstance(metrics, list) else [metrics]:
                if not isinstance(metric, str):
                    raise InputError(f"should name a metric, not {metric!r}", f"objective.{direction}")
                goals.append(cls(metric, direction))
        if len(goals) != 1:
            raise InputError("several objectives are not supported; name one metric", "objective")
        return goals[0]

    def spec(self) -> dict[str, str]:
        return {self.direction: self.metric}

    def cost(self, metrics: Metrics) -> float:
        """Lower is better."""
        return _SIGNS[self.direction] * metrics[self.metric]

    def judge(self, outcome: Outcome) -> Outcome:
        """Fails an outcome that has no usable value of the metric."""
        if outcome.status is not Status.OK or is_number(outcome.metrics.get(self.metric)):
            return outcome
        if self.metric in outcome.metrics:
            value = outcome.metrics[self.metric]
            error = (
                f"the metric `{self.metric}` is {'NaN, infinite or None' if value is None else repr(value)}"
            )
        else:
            reported = ", ".join(f"`{name}`" for name in outcome.metrics) or "nothing"
            error = f"the metric `{self.metric}` is missing; the trial reported {reported}"
        return replace(outcome, status=Status.FAILED, error=error)

    def rank(self, trials: Iterable[Trial]) -> list[Trial]:
        """The successful trials, best first. A finalist outranks a kernel that was timed only once."""
        return sorted(
            (trial for trial in trials if trial.ok),
            key=lambda trial: (not trial.finalist, self.cost(trial.metrics), trial.number),
        )
