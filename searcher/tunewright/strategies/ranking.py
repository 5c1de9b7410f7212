"""Orders results: by shortfall, then by cost or, with several objectives, as NSGA-II does."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from deap import base, tools

from tunewright.core.score import Score
from tunewright.core.space import Point


@dataclass(frozen=True)
class Result:
    point: Point
    # None for a failure.
    score: Score | None


@dataclass(frozen=True)
class _Individual:
    result: Result
    fitness: base.Fitness


@cache
def _fitness_type(objectives: int) -> type[base.Fitness]:
    return type("Fitness", (base.Fitness,), {"weights": (-1.0,) * objectives})


def best_first(results: Iterable[Result]) -> list[Result]:
    """Equal results keep their order."""
    rivals, scored, failed = [], [], []
    for result in results:
        if result.score is None:
            failed.append(result)
        elif len(costs := result.score.costs) > 1 and not result.score.shortfall:
            rivals.append(_Individual(result, _fitness_type(len(costs))(costs)))
        else:
            scored.append((result.score, result))
    ranked = []
    for front in tools.sortNondominated(rivals, len(rivals)):
        ranked += [each.result for each in tools.selNSGA2(front, len(front))]  # the least crowded first
    return [*ranked, *(result for _, result in sorted(scored, key=lambda pair: pair[0])), *failed]
