"""Notices a search whose trials all fail in the same way, whatever their parameters."""

from collections.abc import Set
from random import Random

from tunewright.core.errors import TunewrightError
from tunewright.core.sampling import Sampler
from tunewright.core.space import ABSENT, Point, Space
from tunewright.core.trial import Status, Trial

_PROBE_AFTER, _STOP_AFTER = 5, 10
# A space this small is run whole.
SMALL_SPACE = 20
_DRAWS = 200
_REGIONS = 12
# Up to this many values, each end of a parameter is a region of its own.
_FEW_VALUES = 64
_SHOWN_LOG_LINES = 20
# These say nothing against the trainable.
_BLAMELESS = (Status.OK, Status.PRUNED, Status.INVALID, Status.LOST)


class FalseStart:
    """A grid's first trials are all in one corner, so trials all over the space have to fail too."""

    def __init__(self, space: Space, seen: Set[Point], seed: int) -> None:
        self._space, self._seen, self._seed = space, seen, seed
        self._first: Trial | None = None
        self._count = 0
        self._cleared = self._probed = False

    def learn(self, trial: Trial) -> None:
        first = self._first = self._first or trial
        self._count += 1
        self._cleared |= trial.status in _BLAMELESS or (trial.status, trial.error) != (
            first.status,
            first.error,
        )

    def probe(self, number: int) -> Point | None:
        """While all have failed alike: the point that is most unlike those tried, if one is new at all."""
        if self._cleared or self._count < _PROBE_AFTER:
            return None
        rng, sampler = Random(f"{self._seed}:probe:{number}"), Sampler(self._space)
        tried = set().union(*map(self._regions, self._seen))
        best, most = None, 0
        for _ in range(_DRAWS):
            if (point := sampler.draw(rng, self._seen)) is None:
                break
            if (new := len(self._regions(point) - tried)) > most:
                best, most = point, new
        self._probed = best is None
        return best

    @property
    def certain(self) -> bool:
        return self._probed and not self._cleared and self._count >= _STOP_AFTER

    def error(self, log: str, resume: str) -> TunewrightError:
        assert self._first
        lines = [
            f"no trial succeeded: the first {self._count}, from all over the space, "
            f"ended as `{self._first.status}` with: {self._first.error}",
            *log.splitlines()[-_SHOWN_LOG_LINES:],
            f"Fix that and start a new run, or go on regardless with: {resume}",
        ]
        return TunewrightError("\n".join(lines))

    def _regions(self, point: Point) -> set[tuple[int, int]]:
        counts = (domain.count for domain in self._space.domains)
        return set(enumerate(map(_region, point, counts)))


def _region(index: int, count: int) -> int:
    if index == ABSENT:
        return ABSENT
    if count > _FEW_VALUES:
        return index * _REGIONS // count
    return index and 1 + (index - 1) * (_REGIONS - 2) // max(count - 2, 1)
