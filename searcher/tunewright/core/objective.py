"""What makes one trial better than another."""

import ast
import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.groups import ungrouped
from tunewright.core.nesting import flattened, inner_values
from tunewright.core.parameters import is_number
from tunewright.core.score import Score
from tunewright.core.trial import Metrics, Outcome, Params, Scope, Status, Trial
from tunewright_kernels.decimals import on_paper
from tunewright_kernels.expressions import Expression, ExpressionError, MissingName, links, parse
from tunewright_kernels.vendors import is_vendor

# For `x < 2` at x = 2, which is a miss by no distance.
_NARROWEST_MISS = 1e-12
_UNGRADED_MISS = 1.0
_GRADED = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq)


def read_requirements(spec: Any) -> tuple[str, ...]:
    texts = [spec] if isinstance(spec, str) else spec or []
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"should look like [latency_ms <= 2], not {spec!r}", "require")
    for text in texts:
        try:
            expression = parse(text)
        except ExpressionError as error:
            raise InputError(str(error), "require") from None
        if not expression.names:
            raise InputError(f"`{text}` names no metric; write it as in latency_ms <= 2", "require")
        if isinstance(expression.tree, ast.BinOp | ast.List | ast.Tuple):
            raise InputError(f"`{text}` compares nothing; write it as in latency_ms <= 2", "require")
    return tuple(dict.fromkeys(texts))


def distance(text: str, values: Mapping[str, Any], parameters: Set[str] = frozenset()) -> float:
    """0 if the condition holds. A missed comparison counts by its gap, as a fraction of its bound.

    As with a constraint, one that depends on an absent one of the `parameters` holds.
    """
    expression = parse(text).among(values).among(parameters)
    try:
        if expression(values):
            return 0.0
        tree, parts = expression.tree, _parts(expression)
        if isinstance(tree, ast.BoolOp):
            gaps = [distance(part.text, values, parameters) for part in parts]
            return sum(gaps) if isinstance(tree.op, ast.And) else min(gaps)
        if isinstance(tree, ast.Compare) and len(tree.ops) > 1:
            return sum(distance(link.text, values, parameters) for link in parts)
        if isinstance(tree, ast.Compare) and isinstance(tree.ops[0], _GRADED):
            left, right = (part(values) for part in parts)
            if is_number(left) and is_number(right):
                bound = right if not parts[1].names else left if not parts[0].names else 1
                return max(abs(left - right) / (abs(bound) or 1), _NARROWEST_MISS)
    except MissingName:
        return 0.0 if expression.names.difference(values) <= parameters else math.inf
    except (ExpressionError, OverflowError):
        return math.inf
    return _UNGRADED_MISS


@functools.lru_cache(maxsize=1024)
def _parts(expression: Expression) -> list[Expression]:
    """The operands of `and` and `or`, the links of a chain of comparisons, or the sides of one."""
    tree = expression.tree
    nodes = tree.values if isinstance(tree, ast.BoolOp) else []
    if isinstance(tree, ast.Compare):
        nodes = links(tree) if len(tree.ops) > 1 else [tree.left, *tree.comparators]
    return [parse(ast.unparse(node)) for node in nodes]


def shortfall_of(gap: float) -> float:
    """A gap to the requirements as a number from 0 to below 1."""
    gap = math.log1p(min(gap, 1e300))
    return gap / (1 + gap)


def competes(trial: Trial) -> bool:
    """A vendor's library is timed beside the kernels, and is no candidate."""
    return not (trial.problem and is_vendor(trial.params))


def comparison_groups(trials: Iterable[Trial]) -> dict[Scope, list[Trial]]:
    """Both the groups and their members keep the order given."""
    groups: dict[Scope, list[Trial]] = defaultdict(list)
    for trial in filter(competes, trials):
        groups[trial.scope].append(trial)
    return dict(groups)


_SIGNS = {"minimize": 1, "maximize": -1}
_MAX_GOALS = 16
# What `at` takes.
MOMENTS = ("last", "best")
# Metrics that are added: the epoch that counts, from 1, and how many of a finalist's repeats ended how.
BEST_EPOCH, REPEATS, FAILED_REPEATS = "best_epoch", "repeats", "failed_repeats"
_SPEEDS = {"time_ms": "minimize", "gflops": "maximize", "gbps": "maximize"}


@dataclass(frozen=True)
class Objective:
    """`metric`, `direction` and `cost` are those of the first goal."""

    metric: str
    direction: str = "minimize"
    further_goals: tuple["Objective", ...] = ()
    require: tuple[str, ...] = ()
    # A requirement may use these, besides metrics and parameters.
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # The names under `space`. A trial may lack one of these, but not a metric.
    parameters: Set[str] = field(default=frozenset(), compare=False, repr=False)
    # Whether a trial's best epoch counts, and not its last.
    at_best: bool = False

    @classmethod
    def parse(
        cls,
        spec: Any,
        require: Any = None,
        settings: Mapping[str, Any] | None = None,
        parameters: Iterable[str] = (),
    ) -> "Objective":
        if not isinstance(spec, Mapping) or not spec:
            raise InputError(f"should look like {{minimize: loss}}, not {spec!r}", "objective")
        goals: dict[str, Objective] = {}
        if (at := str(spec.get("at") or "last").lower()) not in MOMENTS:
            raise InputError(f"should be `best` or `last`, not {spec['at']!r}", "objective.at")
        for direction, metrics in spec.items():
            key = f"objective.{direction}"
            if direction == "at":
                continue
            if direction not in _SIGNS:
                raise InputError(f"unknown key; {suggest(direction, [*_SIGNS, 'at'])}", key)
            for metric in metrics if isinstance(metrics, list) else [metrics]:
                if not isinstance(metric, str):
                    raise InputError(f"should name a metric, not {metric!r}", key)
                if metric in goals:
                    raise InputError(f"`{metric}` is named twice; keep one", key)
                goals[metric] = cls(metric, direction)
        if not 1 <= len(goals) <= _MAX_GOALS:
            raise InputError(f"should name 1 to {_MAX_GOALS} metrics, not {len(goals)}", "objective")
        first, *further = goals.values()
        rules = read_requirements(require)
        names = frozenset(ungrouped(parameters) if isinstance(parameters, Mapping) else parameters)
        return cls(first.metric, first.direction, tuple(further), rules, settings or {}, names, at == "best")

    @cached_property
    def goals(self) -> tuple["Objective", ...]:
        """In the order they were written, each with one metric."""
        return Objective(self.metric, self.direction), *self.further_goals

    @cached_property
    def is_speed(self) -> bool:
        """Whether the fastest kernel is the best in every goal."""
        return all(_SPEEDS.get(goal.metric) == goal.direction for goal in self.goals)

    @property
    def names(self) -> set[str]:
        """All that the goals and the requirements name."""
        return {goal.metric for goal in self.goals}.union(*(parse(text).names for text in self.require))

    def spec(self) -> dict[str, Any]:
        """The goals, as a search file has them."""
        metrics: dict[str, list[str]] = {}
        for goal in self.goals:
            metrics.setdefault(goal.direction, []).append(goal.metric)
        goals = {direction: names if len(names) > 1 else names[0] for direction, names in metrics.items()}
        return goals | {"at": "best"} if self.at_best else goals

    @property
    def sign(self) -> int:
        """A value times this is a cost."""
        return _SIGNS[self.direction]

    def cost(self, metrics: Metrics) -> float:
        """Lower is better."""
        return _SIGNS[self.direction] * metrics[self.metric]

    def costs(self, metrics: Metrics) -> tuple[float, ...]:
        return tuple([goal.cost(metrics) for goal in self.goals])

    def reaches(self, metrics: Metrics, target: float) -> bool:
        """Whether the first goal is that good, in the arithmetic of `require`."""
        return self.sign * on_paper(metrics[self.metric]) <= self.sign * on_paper(target)

    def addressed(self, metrics: Metrics) -> Metrics:
        """With each nested result that a goal names, as `eval/loss` does, under that name too."""
        if not (lacking := [goal.metric for goal in self.goals if goal.metric not in metrics]):
            return metrics
        inner = _nested_results(metrics)
        return metrics | {name: inner[name] for name in lacking if name in inner}

    def score(self, trial: Trial) -> Score | None:
        """None for a failure. A missed requirement falls short by less than 1, and a pruned trial by more."""
        if trial.status is Status.PRUNED:
            return Score(1 + 1 / (1 + len(trial.epochs)), self.costs(trial.metrics))
        if not trial.ok:
            return None
        return Score(shortfall_of(self.gap(trial.metrics, trial.params)), self.costs(trial.metrics))

    def gap(self, metrics: Metrics, params: Params) -> float:
        """How far these results are from meeting the requirements; infinite where one cannot be judged."""
        if not self.require:
            return 0.0
        values = self._values(metrics, params)
        return sum(distance(text, values, self.parameters) for text in self.require)

    def marked(self, trial: Trial) -> Trial:
        """With the requirements that it missed. They follow from its latest metrics, so none is stored."""
        if not (self.require and trial.ok):
            return trial
        values = self._values(trial.metrics, trial.params)
        missed = tuple(text for text in self.require if distance(text, values, self.parameters))
        return replace(trial, missed=missed, finalist=False) if missed else trial

    def judge(self, outcome: Outcome, params: Params | None = None) -> Outcome:
        """Fails an outcome that has no usable value of a metric that a goal or a requirement needs."""
        if outcome.status not in (Status.OK, Status.PRUNED):
            return outcome
        metrics = self.addressed(outcome.metrics)
        outcome = replace(
            outcome, metrics=metrics, epochs=type(outcome.epochs)(map(self.addressed, outcome.epochs))
        )
        if self.at_best:
            outcome = replace(outcome, metrics=(metrics := self._at_best_epoch(outcome, params or {})))
        errors = [_unusable(goal.metric, metrics) for goal in self.goals if not goal._has_value(metrics)]
        if outcome.status is Status.OK:
            errors += filter(None, (self._unjudgeable(text, metrics, params or {}) for text in self.require))
        return replace(outcome, status=Status.FAILED, error=errors[0]) if errors else outcome

    def epoch_standing(self, metrics: Metrics, params: Params) -> tuple[float, tuple[float, ...]] | None:
        """Lower is better: first by the requirements, then by the goals. None where a goal has no value."""
        if not all(goal._has_value(metrics) for goal in self.goals):
            return None
        return self.gap(metrics, params), self.costs(metrics)

    def _at_best_epoch(self, outcome: Outcome, params: Params) -> Metrics:
        """What was reported only at the end, such as a model's size, goes with every epoch."""
        earlier = {name for epoch in outcome.epochs[:-1] for name in epoch}
        closing = {name: value for name, value in outcome.metrics.items() if name not in earlier}
        standings = [
            (standing, at)
            for at, epoch in enumerate(outcome.epochs)
            if self._has_value(epoch) and (standing := self.epoch_standing(closing | epoch, params))
        ]
        if not standings:
            return outcome.metrics
        _, at = min(standings)
        return closing | outcome.epochs[at] | {BEST_EPOCH: at + 1}

    def was_repeated(self, trial: Trial) -> bool:
        """Whether it ran again on fresh seeds, as a finalist."""
        return REPEATS in trial.metrics and f"first_{self.metric}" in trial.metrics

    def _tier(self, trial: Trial) -> tuple[bool, int]:
        """A mean that leaves out failed repeats flatters, so it counts after those that leave out fewer."""
        is_repeated = trial.finalist and self.was_repeated(trial)
        return not trial.finalist, trial.metrics.get(FAILED_REPEATS, 0) if is_repeated else 0

    def rank(self, trials: Iterable[Trial]) -> list[Trial]:
        """The successful trials that meet the requirements, best first; further goals break ties.

        A finalist outranks a trial that was measured only once.
        """
        return sorted(
            (trial for trial in trials if trial.ok and not self.gap(trial.metrics, trial.params)),
            key=lambda trial: (self._tier(trial), self.costs(trial.metrics), trial.number),
        )

    def front(self, trials: Iterable[Trial]) -> list[Trial]:
        """Those of `rank` that no other beats in one goal without losing in another."""
        import moocore  # and NumPy with it, which a trial's process may never need

        ranked = self.rank(trials)
        rivals = [trial for trial in ranked if self._tier(trial) == self._tier(ranked[0])]
        if len(rivals) < 2 or not self.further_goals:
            return [trial for trial in rivals if self.cost(trial.metrics) == self.cost(rivals[0].metrics)]
        kept = moocore.is_nondominated([self.costs(trial.metrics) for trial in rivals], keep_weakly=True)
        return [trial for trial, keep in zip(rivals, kept, strict=True) if keep]

    def _has_value(self, metrics: Metrics) -> bool:
        return is_number(metrics.get(self.metric))

    def _values(self, metrics: Metrics, params: Params) -> dict[str, Any]:
        metrics = _nested_results(metrics) | metrics
        values = {**inner_values(self.settings, "."), **self.settings, **params, **metrics}
        for name, value in metrics.items():
            if value is None or (isinstance(value, float) and not math.isfinite(value)):
                del values[name]
        return values

    def _unjudgeable(self, text: str, metrics: Metrics, params: Params) -> str | None:
        values = self._values(metrics, params)
        reported = _nested_results(metrics) | metrics
        expression = parse(text).among(values).among(self.parameters).among(reported)
        try:
            expression(values)
        except MissingName:
            if lacking := expression.names.difference(values, self.parameters):
                name = min(lacking)
                name = (
                    name
                    if name in reported and not isinstance(reported[name], Mapping)
                    else expression.as_written(name)
                )
                return f"`require` has `{text}`, but {_unusable(name, metrics)}"
        except ExpressionError as error:
            return f"`require`: {error}"
        return None


def _nested_results(metrics: Metrics) -> Metrics:
    return inner_values(metrics, ".") | inner_values(metrics, "/")


def _unusable(name: str, metrics: Metrics) -> str:
    reported = ", ".join(f"`{name}`" for name in flattened(metrics)) or "nothing"
    if name in (metrics := _nested_results(metrics) | metrics):
        value = metrics[name]
        return f"the metric `{name}` is {'NaN, infinite or None' if value is None else repr(value)}"
    return f"the metric `{name}` is missing; the trial reported {reported}"


def no_worse(costs: Iterable[float], than: Iterable[float]) -> bool:
    return all(one <= other for one, other in zip(costs, than, strict=True))
