"""Names a mistake in a kernel's description before the search starts."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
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

_DRAWS = 200
# A mistake counts as that of all after this many, unless its message shows that the parameters matter.
_ENOUGH = 49
# After this many that do not build or fit, or that hang, the search is left to report that.
_INCONCLUSIVE, _HANGS = 8, 2


def rehearse(
    session: Session,
    kernel: DescribedKernel,
    device_kind: str,
    problem: Problem,
    space: Space,
    likely: Sequence[Params] = (),
) -> None:
    """Raises InputError if a configuration shows a mistake, and none is found without one.

    The `likely` ones are tried first.
    """
    mistakes: list[tuple[Params, str]] = []
    blamed: set[tuple[int, int]] = set()
    hangs, points = 0, _unlike_points(space, likely, blamed)
    for count, point in enumerate(points, 1):
        params = space.decode(point)
        outcome = _outcome(session, Rehearsal(params, session.seed, problem), device_kind)
        if outcome.status is MISTAKE_OF_ALL:
            raise InputError(str(outcome.error))
        if outcome.status is MISTAKE_OF_ONE:
            mistakes.append((params, str(outcome.error)))
            blamed.update(enumerate(point))
        if scalars := [name.removeprefix(SCALAR) for name in outcome.metrics if name.startswith(SCALAR)]:
            kernel.note_scalars(scalars)
        if SOUND in outcome.metrics or (not mistakes and count >= _INCONCLUSIVE):
            return
        if (hangs := hangs + (outcome.status is Status.TIMED_OUT)) >= _HANGS:
            return
        if count >= _ENOUGH and len({text for _, text in mistakes}) == 1:
            break
    if mistakes:
        params, message = mistakes[0]
        differ = len({text for _, text in mistakes}) > 1
        message += f" (with {describe(params)})" * differ
        if count > _DRAWS or next(points, None) is not None:
            message += (
                f". None of the {count} configurations tried was free of mistakes; "
                "if you know one that is, give it as `search.start`"
            )
        raise InputError(message)


def _outcome(session: Session, job: Rehearsal, device_kind: str) -> Outcome:
    outcomes: list[Outcome] = []
    tasks = iter([Task("check of the description", [job], lambda done, _: outcomes.extend(done))])
    session.workers.run(lambda: next(tasks, None), device_kind)
    return outcomes[0]


def _unlike_points(space: Space, likely: Sequence[Params], blamed: Set[tuple[int, int]]) -> Iterator[Point]:
    """The `likely` ones, the space's first, and then those with the values that were tried least.

    Values among the `blamed`, which are positions with indices and grow meanwhile, count least of all.
    """
    given = [*map(space.find, likely), space.settle([0] * len(space.domains))]
    firsts = dict.fromkeys(point for point in given if point is not None)
    yield from firsts
    sampler, rng, seen = Sampler(space), Random(0), set(firsts)
    while len(seen) <= _DRAWS and (drawn := sampler.draw(rng, seen)) is not None:
        seen.add(drawn)
    points = sorted(seen.difference(firsts))
    tries = Counter(value for point in firsts for value in enumerate(point))

    def novelty(point: Point) -> tuple[float, float]:
        shares = {value: 1 / (1 + tries[value]) for value in enumerate(point)}
        return sum(shares[value] for value in shares if value not in blamed), sum(shares.values())

    while points:
        point = max(points, key=novelty)
        points.remove(point)
        tries.update(enumerate(point))
        yield point
