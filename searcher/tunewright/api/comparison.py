"""Runs strategies over recorded spaces, many seeds each, to show which needs the fewest trials."""

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.score import Prior, Score
from tunewright.core.space import Point, Space
from tunewright.core.validation import validate
from tunewright.driver.warm_start import Priors
from tunewright.formats.recorded import read_recorded
from tunewright.strategies import STRATEGIES, Strategy
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Convergence:
    """How one strategy did on one table."""

    table: str
    strategy: str
    # For each seed, the optimum divided by the best value after 1, 2, ... trials; 0 while all have failed.
    curves: list[list[float]]

    def mean(self, trials: int) -> float:
        return statistics.fmean(curve[trials - 1] for curve in self.curves)

    def error(self, trials: int) -> float | None:
        """The standard error of the mean; None with one seed."""
        return standard_error([curve[trials - 1] for curve in self.curves])


def compare(
    tables: Paths,
    strategies: str | type[Strategy] | Sequence[str | type[Strategy]] | None = None,
    *,
    seeds: int = 10,
    budget: int = 100,
    in_flight: int = 1,
    prior: Paths = (),
    plot: str | Path | None = None,
    notice: Callable[[str], None] | None = None,
) -> list[Convergence]:
    """Each strategy on each recorded table, with the seeds 0 to `seeds` - 1.

    A strategy is a built-in's name, FILE.py:CLASS or a class; the default is every built-in but the grid.
    `in_flight` trials are proposed before the oldest one's result is known. `prior` is as in a
    search file. `plot` names a picture of the convergence to write.
    """
    for key, count in (("seeds", seeds), ("budget", budget), ("in_flight", in_flight)):
        if not isinstance(count, int) or count < 1:
            raise InputError(f"should be a whole number from 1 up, not {count!r}", key)
    if strategies is None:
        strategies = [name for name, strategy in STRATEGIES.items() if not strategy.exhaustive]
    names = [strategies] if isinstance(strategies, str | type) else strategies
    chosen = [validate(SearchOptions, {"strategy": name, "budget": budget}) for name in names]
    for options in chosen:
        options.load_strategy(Path())
    paths = list(dict.fromkeys(map(Path, _listed(tables))))
    if not chosen or not paths:
        raise InputError("there is nothing to compare; name at least one table and one strategy")
    if plot is not None:
        # matplotlib takes half a second to import, which no other command should pay.
        from tunewright.export import convergence

        convergence.check_plot_path(Path(plot))
    recordings = [Recording(path) for path in paths]
    known = Priors([Path(name) for name in _listed(prior)])
    known.warn_of_useless({name for each in recordings for name in each.recorded.space().names})
    priors = known.about()
    results = []
    for label, recording in zip(_labels(paths), recordings, strict=True):
        for options in {each.strategy: each for each in chosen}.values():
            if notice:
                notice(f"{label}: {options.strategy}")
            seeded = (options.model_copy(update={"seed": seed}) for seed in range(seeds))
            curves = [recording.curve(each, in_flight, priors) for each in seeded]
            results.append(Convergence(label, options.strategy, curves))
    if plot is not None:
        panels: dict[str, dict[str, list[list[float]]]] = {}
        for result in (*results, *averaged(results)):
            panels.setdefault(result.table, {})[result.strategy] = result.curves
        convergence.plot_convergence(panels, Path(plot))
    return results


def averaged(results: Sequence[Convergence]) -> list[Convergence]:
    """Each strategy's mean over the tables, seed by seed; nothing for a single table."""
    by_strategy: dict[str, list[list[list[float]]]] = {}
    for result in results:
        by_strategy.setdefault(result.strategy, []).append(result.curves)
    return [
        Convergence(f"mean of {len(tables)} tables", strategy, np.mean(tables, axis=0).tolist())
        for strategy, tables in by_strategy.items()
        if len(tables) > 1
    ]


class Recording:
    """A recorded space that strategies are scored on."""

    def __init__(self, path: Path) -> None:
        self.recorded = recorded = read_recorded(path)
        self._sign = 1 if recorded.direction == "minimize" else -1
        measured = [value for value in recorded.values if value is not None]
        if not measured:
            raise InputError("has no successful row, so there is no optimum to find", file=str(path))
        if min(measured) < 0:
            raise InputError(
                f"a fraction of the optimum needs values from 0 up, not {min(measured)}; shift them",
                file=str(path),
            )
        self._lowest_cost = min(self._sign * value for value in measured)

    def curve(self, options: SearchOptions, in_flight: int = 1, priors: Sequence[Prior] = ()) -> list[float]:
        costs = simulate(self.recorded.space(), self._cost_at, options, in_flight, priors)
        return self.fractions(costs, options.trial_limit or len(self.recorded))

    def fractions(self, costs: Iterable[float | None], budget: int) -> list[float]:
        """The fraction of the optimum after 1 to `budget` trials."""
        return [self._fraction(best) for best in best_so_far(costs, budget, self._lowest_cost)]

    def _fraction(self, cost: float) -> float:
        if cost in (self._lowest_cost, math.inf):
            return float(cost == self._lowest_cost)
        return self._lowest_cost / cost if self._sign > 0 else cost / self._lowest_cost

    def _cost_at(self, point: Point) -> float | None:
        value = self.recorded.value_at(point)
        return None if value is None else self._sign * value


def simulate(
    space: Space,
    cost_at: Callable[[Point], float | None],
    options: SearchOptions,
    in_flight: int = 1,
    priors: Sequence[Prior] = (),
) -> Iterator[float | None]:
    """The costs of a search's trials as they finish, oldest first; None for a failure."""
    proposer = Proposer(space, options, priors=priors)
    running: deque[Point] = deque()
    while True:
        while len(running) < in_flight and (proposal := proposer.ask()):
            running.append(proposal.point)
        if not running:
            return
        cost = cost_at(point := running.popleft())
        proposer.tell(point, None if cost is None else Score.of(cost))
        yield cost


def best_so_far(values: Iterable[float | None], budget: int, optimum: float | None = None) -> list[float]:
    """The best value after 1 to `budget` trials. It reads no further than the optimum."""
    best, curve = math.inf, []
    for value in values:
        best = best if value is None else min(best, value)
        curve.append(best)
        if best == optimum:
            break
    return curve + [best] * (budget - len(curve))


def standard_error(samples: Sequence[float]) -> float | None:
    return statistics.stdev(samples) / math.sqrt(len(samples)) if len(samples) > 1 else None


def _listed(given: Paths) -> list[str]:
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given)]


def _labels(paths: Sequence[Path]) -> list[str]:
    """The files' names without their endings, where that tells them apart."""
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))
