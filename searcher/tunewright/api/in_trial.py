"""Tunes and times a built-in kernel in the calling process, such as a trial of the user's function."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.options import SearchOptions
from tunewright.core.space import Point, Space
from tunewright.core.trainable import KernelTrainable, Placement
from tunewright.core.trial import Job, Metrics, Params, Status, TrialFailure, canonical
from tunewright.core.validation import validate
from tunewright.strategies import STRATEGIES
from tunewright_trainables.registry import load_trainable, template_names

_FINALISTS = 3
_tuned: dict[str, Metrics] = {}


def time_kernel(name: str, params: Mapping[str, Any] | None = None, **settings: Any) -> Metrics:
    """Checks and times one configuration, by default the untuned one. Gives its metrics and `params`."""
    bench = _Bench(name, settings)
    with bench.turn():
        return bench.fastest([bench.spec.starts[0] if params is None else dict(params)])


def tune_kernel(name: str, *, budget: int = 10, seed: int = 0, **settings: Any) -> Metrics:
    """The same for the fastest of `budget` configurations. A process remembers each answer."""
    options = validate(SearchOptions, {"budget": budget, "seed": seed})
    key = canonical([name, budget, seed, {setting: str(value) for setting, value in settings.items()}])
    if key not in _tuned:
        bench = _Bench(name, settings)
        with bench.turn():
            _tuned[key] = bench.fastest(bench.search(options)[:_FINALISTS])
    return copy.deepcopy(_tuned[key])


class _Bench:
    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        # Imported here, so that the commands that need no kernel do not load them.
        from tunewright_trainables.kernels.exclusive import exclusive_use

        if name not in (names := template_names()):
            raise InputError(f"`{name}` is no built-in kernel; {suggest(name, names)}")
        kernel = load_trainable(name, settings, Path.cwd())
        assert isinstance(kernel, KernelTrainable)
        self._problem = kernel.problem()
        self._evaluator = kernel.open(Placement(cpus=1))
        self.spec = kernel.device_space(self._evaluator.device, self._problem)
        self.turn = lambda: exclusive_use(self._evaluator.device)

    def search(self, options: SearchOptions) -> list[Params]:
        """Those that gave the right result, fastest first."""
        space = Space(self.spec.parameters, self.spec.constraints, self._problem.sizes)
        seen: set[Point] = set()
        strategy = STRATEGIES[options.strategy](space, seen, options, ())
        starts = filter(None, map(space.find, self.spec.starts))
        times: dict[Point, float] = {}
        failures = []
        for number in range(options.budget or 1):
            if (point := next(starts, None) or strategy.propose(number)) is None:
                break
            seen.add(point)
            try:
                times[point] = self._evaluator.evaluate(self._job(space.decode(point)))["time_ms"]
            except TrialFailure as failure:
                if failure.restart:
                    raise
                failures.append(failure)
            strategy.tell(point, times.get(point))
        if not times:
            raise TrialFailure(Status.FAILED, f"no configuration of {self._problem} ran: {failures[0]}")
        return [space.decode(point) for point in sorted(times, key=times.__getitem__)]

    def fastest(self, candidates: list[Params]) -> Metrics:
        """Timed afresh, since the lowest of many timings is biased low."""
        results = self._evaluator.compare([self._job(params) for params in candidates])
        timed: list[Metrics] = []
        for params, result in zip(candidates, results, strict=True):
            if isinstance(result, TrialFailure):
                raise result
            timed.append(result | {"params": params})
        return min(timed, key=lambda metrics: metrics["time_ms"])

    def _job(self, params: Params) -> Job:
        return Job(params, problem=self._problem)
