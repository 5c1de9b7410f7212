"""A strategy behind Tune's `Searcher` interface."""

import json
import logging
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from ray.tune import search
from ray.tune.result import DEFAULT_METRIC, TRAINING_ITERATION

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.sampling import Sampler, narrow_region, require_a_valid_point
from tunewright.core.score import Score
from tunewright.core.space import Point
from tunewright.core.trial import Params, Status, Trial
from tunewright.core.validation import validate
from tunewright.strategies import Strategy
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer
from tunewright.study.forecasts import Forecaster
from tunewright.tune import stored_space
from tunewright.tune.param_space import ParamSpace

_SIGNS = {"min": 1, "max": -1}
_REPEATS_BEFORE_DRAWING = 20
_DRAWS_TO_COMPLETE_A_POINT = 1_000
# How often equal parameters must have come with equal draws, and never with others, to rule out chance.
_AGREEMENTS = 3
# Every checkpoint holds all curves, so an iteration is kept only if it is this many times the last kept.
_CURVE_SPACING = 1.1
_log = logging.getLogger(__name__)


@dataclass
class _Trial:
    params: Params
    # None until the trial ends; empty if it failed.
    metrics: dict[str, float] | None = None
    shortfall: float = 0.0
    # The last iteration after which Tune let it go on.
    passed: int | None = None
    # What Tune made of the space's `sample_from`, as text, once a result has shown it.
    drawn: str | None = None
    # Some of its iterations, each with its costs.
    curve: list[tuple[int, tuple[float, ...]]] = field(default_factory=list)


class Searcher(search.Searcher):
    """Runs a Tunewright strategy over a Tuner's `param_space`: `TuneConfig(search_alg=Searcher())`.

    `strategy` is a built-in's name, FILE.py:CLASS or a class.
    `metric` and `mode` default to those of the TuneConfig; lists of them search for the Pareto front.
    `constraints` are expressions as in a search file. `points_to_evaluate` are tried first.
    """

    def __init__(
        self,
        strategy: str | type[Strategy] | None = None,
        *,
        metric: str | Sequence[str] | None = None,
        mode: str | Sequence[str] | None = None,
        constraints: str | Sequence[str] = (),
        seed: int = 0,
        points_to_evaluate: Sequence[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__()
        self._metric: Any = metric if metric is None or isinstance(metric, str) else list(metric)
        self._mode: Any = mode
        chosen = {} if strategy is None else {"strategy": strategy}
        self._options = validate(SearchOptions, {"seed": seed, **chosen})
        self._options.load_strategy(Path())
        self._constraints = _listed(constraints)
        self._first_configs = list(points_to_evaluate or ())
        if not all(isinstance(config, dict) for config in self._first_configs):
            raise InputError('should be a list of configurations, as in [{"x": 1}]', "points_to_evaluate")
        self._params: ParamSpace | None = None
        self._properties: list[Any] | None = None
        # Ended trials stand in the order in which the strategy heard of them.
        self._trials: dict[str, _Trial] = {}
        self._best_passing: dict[int, float] = {}
        self._warned = False

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        self._mode = self._mode or mode
        self._metric = self._metric or metric or (DEFAULT_METRIC if self._mode else None)
        self._signs = _signs(self._metric, self._mode, self._options.strategy_class)
        self._params = params = ParamSpace(config, self._constraints)
        grid = self._options.strategy_class.exhaustive
        if grid and params.even.continuous:
            raise InputError("a grid cannot cover real numbers; use `tune.quniform` or another strategy")
        self._even, self._space = params.even, params.even if grid else params.skewed
        self._starts = [self._complete(params.params(config)) for config in self._first_configs]
        self._relearn()
        self._properties = None
        with suppress(TypeError):
            self._properties = [self._metric, self._mode, stored_space.store(config)]
        return True

    def suggest(self, trial_id: str) -> Any:
        if self._params is None:
            raise InputError("is missing; give it to the Tuner", "param_space")
        unseen_starts = (start for start in self._starts if self._even.find(start) not in self._tried)
        params = next(unseen_starts, None) or self._ask() or self._repeat(self._params)
        if params is None:
            if not self._trials:
                if self._even.continuous:
                    require_a_valid_point(self._even)
                raise InputError("no configuration meets them all; loosen one", "constraints")
            return self.FINISHED
        self._trials[trial_id] = _Trial(params)
        self._note(params)
        return self._params.config(params)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        trial, iteration = self._trials.get(trial_id), result.get(TRAINING_ITERATION)
        if trial and iteration and (costs := self._costs(result)):
            trial.passed = iteration
            if not trial.curve or iteration >= trial.curve[-1][0] * _CURVE_SPACING:
                trial.curve.append((iteration, costs))
            self._best_passing[iteration] = min(costs[0], self._best_passing.get(iteration, math.inf))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        trial = self._trials.get(trial_id)
        if trial is None or trial.metrics:
            return
        trial.metrics = {}
        if result and (keys := self._params and self._params.drawn_keys) and result.keys() >= set(keys):
            trial.drawn = repr([result[key] for key in keys])
        if result and not error and (costs := self._costs(result)):
            trial.metrics = {name: float(result[name]) for name in self._signs}
            # Tune does not say that a scheduler stopped a trial. The sign is that it was not let
            # past an iteration that a better one passed.
            iteration = result.get(TRAINING_ITERATION, 0)
            if trial.passed != iteration and self._best_passing.get(iteration, math.inf) < costs[0]:
                trial.shortfall = 1 / iteration
            if iteration and self._best_passing:
                trial.curve.append((iteration, costs))
        elif (
            result and not self._warned and (missing := [name for name in self._signs if name not in result])
        ):
            self._warned = True
            _log.warning("Trial %s did not report `%s`. Such trials count as failed.", trial_id, missing[0])
        self._trials[trial_id] = self._trials.pop(trial_id)
        self._tell(trial)

    def save(self, checkpoint_path: str) -> None:
        trials = {trial_id: vars(trial) for trial_id, trial in self._trials.items()}
        state = {
            "trials": trials,
            "best_passing": list(self._best_passing.items()),
            "properties": self._properties,
        }
        Path(checkpoint_path).write_text(json.dumps(state))

    def restore(self, checkpoint_path: str) -> None:
        try:
            state = json.loads(Path(checkpoint_path).read_bytes())
            trials = {trial_id: _Trial(**trial) for trial_id, trial in state["trials"].items()}
            self._trials, self._best_passing = trials, dict(state["best_passing"])
            properties = state["properties"]
        except (ValueError, KeyError, TypeError):
            raise InputError("was not saved by Tunewright's Searcher", file=str(checkpoint_path)) from None
        if self._params is not None:
            self._relearn()
        elif properties:
            metric, mode, space = properties
            self.set_search_properties(metric, mode, stored_space.load(space))

    def _relearn(self) -> None:
        self._tried: set[Point] = set()
        self._proposer = Proposer(self._space, self._options)
        names = list(self._signs) or [DEFAULT_METRIC]
        self._forecaster = Forecaster(Objective(names[0], further_goals=tuple(map(Objective, names[1:]))))
        for trial in self._trials.values():
            self._note(trial.params)
            if trial.metrics is not None:
                self._tell(trial)

    def _note(self, params: Params) -> None:
        if (point := self._even.find(params)) is not None and point not in self._tried:
            self._tried.add(point)
            self._proposer.begin(self._space.encode(params))

    def _tell(self, trial: _Trial) -> None:
        if (point := self._space.find(trial.params)) is not None:
            costs = self._costs(trial.metrics or {})
            self._proposer.tell(
                point, Score(trial.shortfall, costs, self._forecast(trial)) if costs else None
            )

    def _forecast(self, trial: _Trial) -> Score | None:
        """Learns from an ended trial's curve, and says where it led if a scheduler stopped it."""
        if not trial.curve:
            return None
        known = {iteration: dict(zip(self._signs, costs, strict=True)) for iteration, costs in trial.curve}
        epochs = [known.get(iteration, {}) for iteration in range(1, trial.curve[-1][0] + 1)]
        status = Status.PRUNED if trial.shortfall else Status.OK
        ended = Trial(0, trial.params, status, epochs[-1], epochs=epochs)
        score = self._forecaster.score(ended)
        self._forecaster.learn(ended)
        return score.forecast if score else None

    def _costs(self, result: dict[str, Any]) -> tuple[float, ...] | None:
        try:
            costs = tuple(sign * float(result[name]) for name, sign in self._signs.items())
        except (KeyError, TypeError, ValueError):
            return None
        return costs if all(map(math.isfinite, costs)) else None

    def _ask(self) -> Params | None:
        number = len(self._trials)
        # On a skewed range many points round to one value, so a new point can be an old configuration.
        for suggestion in islice(self._proposer.suggestions(number), _REPEATS_BEFORE_DRAWING):
            if self._even.find(params := self._space.decode(suggestion)) not in self._tried:
                return params
        point = Sampler(self._even).draw(Random(f"{self._options.seed}:{number}"), self._tried)
        return None if point is None else self._even.decode(point)

    def _repeat(self, space: ParamSpace) -> Params | None:
        """Once all have been tried: the least tried of those that `sample_from` makes new each time."""
        varying = [trial.params for trial in self._trials.values() if space.varies_by_itself(trial.params)]
        if self._draws_follow_the_parameters():
            return None
        uses = Counter(filter(None, map(self._even.find, varying)))
        return self._even.decode(min(uses, key=uses.__getitem__)) if uses else None

    def _draws_follow_the_parameters(self) -> bool:
        """Tune hides a `sample_from`'s function, so only its values show that it draws nothing at random."""
        known = [trial for trial in self._trials.values() if trial.drawn is not None]
        for names in (*([name] for name in self._even.names), self._even.names):
            pairs = {(repr([trial.params.get(name) for name in names]), trial.drawn) for trial in known}
            if len(pairs) == len(dict(pairs)) <= len(known) - _AGREEMENTS:
                return True
        return False

    def _complete(self, given: Params) -> Params:
        """`given`, with random values for the parameters that it leaves out."""
        rng, space = Random(f"{self._options.seed}:{given}"), self._space
        for _ in range(_DRAWS_TO_COMPLETE_A_POINT):
            drawn = space.decode(tuple(domain.draw(rng) for domain in space.domains))
            try:
                return self._even.snap(drawn | given)
            except InputError as error:
                cause = error.message
        fixed = {
            at: space.domains[at].index(given[name]) for at, name in enumerate(space.names) if name in given
        }
        known = {at: index for at, index in fixed.items() if index is not None}
        if (region := narrow_region(space)) and (point := region.draw_with(known, rng)):
            with suppress(InputError):
                return self._even.snap(space.decode(point) | given)
        raise InputError(cause, "points_to_evaluate")


def _listed(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _signs(
    metric: str | list[str] | None, mode: str | Sequence[str] | None, strategy: type[Strategy]
) -> dict[str, int]:
    """For each metric, the factor that makes it a cost."""
    metrics, modes = _listed(metric), _listed(mode)
    if not modes and not strategy.learns:
        return {}
    if not modes:
        raise InputError('say what to optimise, as in TuneConfig(metric="loss", mode="min")')
    if isinstance(mode, str):
        modes *= len(metrics)
    if len(modes) != len(metrics) or not set(modes) <= set(_SIGNS):
        raise InputError(f'should be "min" or "max" for each of {metrics}, not {mode!r}', "mode")
    return {name: _SIGNS[each] for name, each in zip(metrics, modes, strict=True)}
