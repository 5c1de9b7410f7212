"""Names a mistake in a kernel's description before the search starts."""

import itertools
from collections import Counter
from collections.abc import Iterator, Set
from random import Random

from tunewright.core.errors import InputError
from tunewright.core.rehearsal import (
    MISTAKE_OF_ALL,
    MISTAKE_OF_ONE,
    SCALAR,
    SOUND,
    DescribedKernel,
    Rehearsal,
)
from tunewright.core.sampling import Sampler
from tunewright.core.space import Point, Space
from tunewright.core.trial import Outcome, Params, Problem, Status, describe
from tunewright.core.workers import Task
from tunewright.study.session import Session

_DRAWS = 400
# Configurations that are tried in any case, and at most, before a mistake counts as that of all.
_AT_LEAST, _AT_MOST = 16, 48
# After this many that do not build or fit, or that hang, the search is left to report that.
_INCONCLUSIVE, _HANGS = 8, 2


def rehearse(
    session: Session, kernel: DescribedKernel, device_kind: str, problem: Problem, space: Space
) -> None:
    """Raises InputError if a configuration shows a mistake, and none is found without one."""
    mistakes: list[tuple[Params, str]] = []
    blamed: set[tuple[int, int]] = set()
    hangs = 0
    for count, point in enumerate(_unlike_points(space, blamed), 1):
        params = space.decode(point)
        outcome = _outcome(session, Rehearsal(params, session.seed, problem), device_kind)
        if outcome.status is MISTAKE_OF_ALL:
            raise InputError(str(outcome.error))
        if outcome.status is MISTAKE_OF_ONE:
            mistakes.append((params, str(outcome.error)))
            blamed.update(enumerate(point))
            continue
        if scalars := [name.removeprefix(SCALAR) for name in outcome.metrics if name.startswith(SCALAR)]:
            kernel.note_scalars(scalars)
        if SOUND in outcome.metrics or (not mistakes and count >= _INCONCLUSIVE):
            return
        if (hangs := hangs + (outcome.status is Status.TIMED_OUT)) >= _HANGS:
            return
    if mistakes:
        params, message = mistakes[0]
        differ = len({text for _, text in mistakes}) > 1
        raise InputError(f"{message} (with {describe(params)})" if differ else message)


def _outcome(session: Session, job: Rehearsal, device_kind: str) -> Outcome:
    outcomes: list[Outcome] = []
    tasks = iter([Task("check of the description", [job], lambda done, _: outcomes.extend(done))])
    session.workers.run(lambda: next(tasks, None), device_kind)
    return outcomes[0]


def _unlike_points(space: Space, blamed: Set[tuple[int, int]]) -> Iterator[Point]:
    """The space's first, and then those with the values that were tried least.

    It ends once every value is among the `blamed`, which are positions with indices, and grow meanwhile.
    """
    if (first := space.settle([0] * len(space.domains))) is not None:
        yield first
    sampler, rng = Sampler(space), Random(0)
    drawn = itertools.takewhile(lambda point: point is not None, (sampler.draw(rng) for _ in range(_DRAWS)))
    points = sorted({point for point in drawn if point is not None and point != first})
    tries = Counter(enumerate(first or ()))

    def novelty(point: Point) -> float:
        return sum(1 / (1 + tries[value]) for value in enumerate(point) if value not in blamed)

    for count in range(min(len(points), _AT_MOST)):
        point = max(points, key=novelty)
        if count >= _AT_LEAST and not novelty(point):
            return
        points.remove(point)
        tries.update(enumerate(point))
        yield point
