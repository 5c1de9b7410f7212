"""What ends a search before its budget: its time, target or patience, or trials that all fail alike."""

import threading
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager
from random import Random

from tunewright.core.errors import TunewrightError
from tunewright.core.objective import no_worse
from tunewright.core.sampling import Sampler
from tunewright.core.score import Score
from tunewright.core.space import ABSENT, Point, Space
from tunewright.core.trial import Scope, Status, Trial, describe
from tunewright.ledger.metadata import ScopeProgress
from tunewright.strategies.options import SearchOptions
from tunewright.study.session import Session

_PROBE_AFTER, _STOP_AFTER = 5, 10
# A space this small is run whole.
SMALL_SPACE = 20
_DRAWS = 200
_REGIONS = 12
# Up to this many values, each end of a parameter is a region of its own.
_FEW_VALUES = 64
_SHOWN_LOG_LINES = 20
# These say nothing against the trainable.
_BLAMELESS = (Status.OK, Status.PRUNED, Status.INVALID, Status.LOST, Status.STOPPED)


class FailFast:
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
            f"Fix that and resume with `--accept-changes --retry failed`, or go on regardless with: {resume}",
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


NOTICEABLE_GAIN = 0.02
_SECONDS_BETWEEN_SAVES = 1.0
# A beat that comes this late was held up: by Ctrl-Z, or because the machine slept.
_BEAT_SECONDS, _LATE_BEAT_SECONDS = 0.25, 2.0


class Clock:
    """A search's running time over all its sessions. Starting the workers is no part of it."""

    def __init__(self, session: Session, scope: Scope) -> None:
        self._ledger, self._scope = session.ledger, scope
        self._before = self._saved = self._ledger.metadata().progress(scope).seconds
        self._since: float | None = None
        # Wall time less CPU time at the latest beat, since code that holds the GIL delays a beat too.
        self._unused: float | None = None
        self._suspended, self._lock = 0.0, threading.Lock()

    @property
    def seconds(self) -> float:
        return self._before + (0 if self._since is None else self._now() - self._since)

    @contextmanager
    def without_suspensions(self) -> Iterator[None]:
        """The search may wait for hours on a trial, so only a thread can tell that from a suspension."""
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_BEAT_SECONDS):
                self._now()

        self._unused = time.monotonic() - time.process_time()
        (thread := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._now()
            self._unused = None

    def _now(self) -> float:
        with self._lock:
            now = time.monotonic()
            if self._unused is not None:
                unused = now - time.process_time()
                if (gap := unused - self._unused) > _LATE_BEAT_SECONDS:
                    self._suspended += gap - _BEAT_SECONDS
                self._unused = unused
            return now - self._suspended

    def note(self, trial: Trial) -> None:
        if self._since is None:
            self._since = self._now() - trial.seconds
        if self.seconds - self._saved >= _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        self._saved = self.seconds
        self._ledger.record_progress(self._scope, ScopeProgress(seconds=self._saved))


class StoppingCriteria:
    def __init__(self, session: Session, scope: Scope, options: SearchOptions, patience: int | None) -> None:
        self._objective, self._options = session.objective, options
        self._patience = options.patience or patience
        # Timings are noisy, so the last percent is no improvement.
        self._margin = NOTICEABLE_GAIN if scope.problem else 0.0
        self._leaders: list[Score] = []
        self._on_target: Trial | None = None
        self.clock = Clock(session, scope)
        self.trials_without_gain = 0

    def learn(self, trial: Trial, score: Score | None) -> None:
        self.trials_without_gain += 1
        if score is None:
            return
        if self._patience and self._improves(score):
            self.trials_without_gain = 0
        objective, target = self._objective, self._options.target
        judged = not score.shortfall and self._on_target is None
        if judged and target is not None and objective.reaches(trial.metrics, target):
            self._on_target = trial

    def reason(self, running: int = 0) -> str | None:
        """Why no further trial should start, if so. Running trials count against the patience."""
        if trial := self._on_target:
            value = describe({self._objective.metric: trial.metrics[self._objective.metric]})
            return f"trial {trial.number} reached `search.target` ({self._options.target:g}) with {value}"
        if self._is_out_of_time():
            return f"`search.time` ({self._options.time:g} s) is used up"
        if self._patience and self.trials_without_gain + running >= self._patience:
            source = " (`search.patience`)" if self._options.patience else ""
            return f"no improvement in the last {self.trials_without_gain} of its trials{source}"
        return None

    def is_final(self) -> bool:
        """Whether it has ended in a way that no further result can undo."""
        return self._on_target is not None or self._is_out_of_time()

    def _is_out_of_time(self) -> bool:
        return self._options.time is not None and self.clock.seconds >= self._options.time

    def _improves(self, score: Score) -> bool:
        """Whether it comes nearer to the requirements, or extends the front."""
        if any(_covers(leader, score) for leader in self._leaders):
            return False
        handicapped = Score(score.shortfall, tuple(cost + self._margin * abs(cost) for cost in score.costs))
        noticeable = not any(_covers(leader, handicapped) for leader in self._leaders)
        self._leaders = [score, *(leader for leader in self._leaders if not _covers(score, leader))]
        return noticeable


def _covers(one: Score, other: Score) -> bool:
    if one.shortfall != other.shortfall:
        return one.shortfall < other.shortfall
    return no_worse(one.costs, other.costs)
