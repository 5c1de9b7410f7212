"""Times a campaign's profiles on many shapes that it did not tune, which is what the selector learns from.

First come auditions, in which other configurations may join the profiles. Then random shapes take
turns with those on which the model's trees disagree.
"""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tunewright.core.checks import CheckOnly
from tunewright.core.errors import InputError
from tunewright.core.quick_timing import QuickTiming
from tunewright.core.trainable import TIME
from tunewright.core.trial import Job, Outcome, Params, Problem, Status, Trial
from tunewright.core.workers import Task
from tunewright.profiles.entries import Selector
from tunewright.profiles.nearby_shapes import nearby_shapes
from tunewright.profiles.roster import least_served, revised, runners_up
from tunewright.profiles.samples import Purpose, Sample, SampleRecord
from tunewright.profiles.size_rules import separating_rules
from tunewright.profiles.spaces import Spaces, neighbours
from tunewright.profiles.speed_model import SpeedModel
from tunewright.study.session import Session
from tunewright_kernels.expressions import ExpressionError, satisfies
from tunewright_kernels.vendors import is_vendor

# Of the searches' time. The rest is left for checking the further profiles, and for training.
_SHARE_OF_TUNING = 0.8
_AUDITIONS_SHARE_OF_TIME, _AUDITIONS_SHARE_OF_SHAPES = 0.5, 0.15
_FIRST_PROFILES = 10
_SUGGESTIONS, _NEIGHBOURS, _RUNNERS_UP = 2, 3, 3
# In each batch, so many random shapes come before so many disputed ones.
_RANDOM, _DISPUTED = 10, 20
_DRAWS_TO_CHOOSE_FROM = 80
_PROMISING = 8
# It gives up when nothing could be timed on so many shapes in a row.
_MAX_FRUITLESS = 12
_NOTICE_SECONDS = 30
# These say something about one profile. Any other status ends a comparison as a whole.
_VERDICTS = (Status.OK, Status.WRONG_RESULT, Status.INVALID, Status.BUILD_FAILED)


@dataclass(frozen=True)
class Limits:
    shapes: int
    seconds: float | None


class Sampler:
    """Each shape is recorded when it is timed, and all decisions follow from that record."""

    def __init__(
        self, session: Session, selector: Selector, trials: Sequence[Trial], spaces: Spaces, limits: Limits
    ) -> None:
        """`selector` is what the searches gave, and `trials` are theirs."""
        self._session, self._selector, self._spaces, self._limits = session, selector, spaces, limits
        self._kind, self._tuned, self._free = selector.device["kind"], selector.problems, selector.free_sizes
        self._trials = trials
        self._record = SampleRecord.of(session.ledger.metadata(), self._kind, self._tuned[0])
        self._allowed_seconds = min(
            _SHARE_OF_TUNING * self._record.tuning_seconds, limits.seconds or math.inf
        )
        self._rules: dict[int, list[str]] = {}
        self._clock = self._noticed_at = time.monotonic()

    def run(self) -> None:
        if not (self._allowed_seconds and self._limits.shapes and len(self._tuned) > 1):
            return
        self._enlist()
        before = len(self._record.samples)
        if self._has_room() and (len(self._record.roster) > 1 or self._runners_up):
            self._audition()
            while self._has_room() and len(self._record.roster) > 1 and self._time_batch():
                pass
        if len(self._record.samples) > before:
            worked = sum(bool(sample.worked) for sample in self._record.samples)
            self._session.observer.notice(
                f"Timed {len(self._record.roster)} profiles on {worked} sampled shapes."
            )

    def _enlist(self) -> None:
        """The searches' profiles, and runners-up that are unlike them."""
        record = self._record
        edits = sum(change.kind == "edit" for change in self._session.ledger.metadata().changes)
        if edits != record.edits:
            self._record = record = SampleRecord(tuning_seconds=record.tuning_seconds, edits=edits)
        vendors = [each for each in self._spaces.vendors(self._tuned[0]) if each not in record.profiles]
        wanted = [*self._selector.own.profiles, *vendors]
        if not record.profiles:
            wanted += self._runners_up[: max(0, _FIRST_PROFILES - len(self._selector.own.profiles))]
        if new := [at for at in map(self._place, wanted) if at not in record.roster]:
            record.roster += dict.fromkeys(new)
            record.outdated = len(record.samples)

    @cached_property
    def _runners_up(self) -> list[Params]:
        faulty = [trial.params for trial in self._selector.faults]
        return runners_up(self._trials, self._selector.own.profiles, faulty)

    def _audition(self) -> None:
        """A profile that suits narrow shapes, say, is found only if one of those is tried."""
        seconds = _AUDITIONS_SHARE_OF_TIME * self._seconds_left(self._record.outdated)

        def is_due() -> bool:
            return (
                self._has_room()
                and all(sample.purpose == "audition" for sample in self._latest)
                and len(self._latest) < _AUDITIONS_SHARE_OF_SHAPES * self._limits.shapes
                and sum(sample.seconds for sample in self._latest) < seconds
            )

        suggested = {each: self._suggestions(each) for each in (self._draws() if is_due() else ())}
        while suggested and is_due():
            problem = least_served(self._record, suggested)
            self._hear(problem, suggested.pop(problem))

    def _suggestions(self, problem: Problem) -> list[Params]:
        space, starts = self._spaces.space(problem)
        return [start for start in starts if space.find(start) is not None][:_SUGGESTIONS]

    def _hear(self, problem: Problem, suggested: Sequence[Params]) -> None:
        record = self._record
        enlisted = [record.profiles[at] for at in record.roster]
        rivals = [params for params in suggested if params not in enlisted]
        if not rivals and (leader := self._leader_near(problem)):
            around = neighbours(self._spaces.space(problem)[0], leader) or []
            around = [params for params in around if params not in enlisted]
            rivals = [around[at] for at in self._rng().permutation(len(around))[:_NEIGHBOURS]]
        # One that is new to this run may have to be compiled, as the searches' slower trials were.
        compiling = np.quantile([trial.seconds for trial in self._trials if trial.ok], 0.9)
        rivals = rivals[: int(_AUDITIONS_SHARE_OF_TIME * self._seconds_left() / max(compiling, 1e-3))]
        turn = _RUNNERS_UP * len(self._latest)
        rivals += itertools.islice(itertools.cycle(self._runners_up), turn, turn + _RUNNERS_UP)
        self._add(self._time(problem, "audition", [*record.roster, *map(self._place, rivals)]))

    def _leader_near(self, problem: Problem) -> Params | None:
        """The fastest profile on the most similar shape that was timed."""
        table = self._selector.with_samples(self._record).timed
        distances = np.abs(np.log2(table.sizes / list(problem.sizes.values()))).sum(axis=1)
        is_own = [not is_vendor(params) for params in table.profiles]
        speeds = np.nan_to_num(table.fractions[distances.argmin()]) * is_own
        return table.profiles[int(speeds.argmax())] if speeds.any() else None

    def _time_batch(self) -> bool:
        """False if there is no shape left to draw."""
        place = sum(sample.purpose != "audition" for sample in self._latest) % (_RANDOM + _DISPUTED)
        roster, draws = list(self._record.roster), self._draws()
        purpose: Purpose = "random" if place < _RANDOM else "disputed"
        if purpose == "random":
            batch = [(problem, roster) for problem in itertools.islice(draws, _RANDOM - place)]
        else:
            batch = self._disputed(list(draws))[: _RANDOM + _DISPUTED - place]
        for problem, entrants in batch:
            if self._has_room():
                self._add(self._time(problem, purpose, entrants))
        return bool(batch)

    def _disputed(self, problems: Sequence[Problem]) -> list[tuple[Problem, list[int]]]:
        """Each with its promising profiles. First come those on which the trees expect most loss."""
        if not problems:
            return []
        roster, table = self._record.roster, self._selector.with_samples(self._record).timed
        profiles = [self._record.profiles[at] for at in roster]
        model = SpeedModel(
            table.keeping(list(map(table.profiles.index, profiles))).usable(), for_opinions=True
        )
        opinions = model.opinions(np.array([list(problem.sizes.values()) for problem in problems]))
        opinions *= [[self._may_run(problem, at) for at in roster] for problem in problems]
        own = opinions[..., [not is_vendor(params) for params in profiles]]
        doubt = own.max(axis=2).mean(axis=0) - own.mean(axis=0).max(axis=1)
        hopes = opinions.mean(axis=0) + 1.5 * opinions.std(axis=0) + list(map(is_vendor, profiles))
        count = _PROMISING + sum(map(is_vendor, profiles))
        return [
            (problems[row], [roster[at] for at in np.argsort(-hopes[row])[:count]])
            for row in np.argsort(-doubt, kind="stable")
        ]

    def _draws(self) -> Iterator[Problem]:
        """New shapes that the kernel's description, the device and some profile allow."""
        tuned = np.array([list(self._free.of(problem.sizes).values()) for problem in self._tuned])
        seen = {*self._selector.candidates.shapes, *(tuple(s.sizes.values()) for s in self._record.samples)}
        found = 0
        for shape in nearby_shapes(tuned, 25 * _DRAWS_TO_CHOOSE_FROM, self._rng()).tolist():
            try:
                problem = self._free.problem(dict(zip(self._free.names, shape, strict=True)))
                key = tuple(problem.sizes.values())
                own = (at for at in self._record.roster if not is_vendor(self._record.profiles[at]))
                if key in seen or not any(self._may_run(problem, at) for at in own):
                    continue
                self._spaces.space(problem)
            except (InputError, ExpressionError):
                continue
            seen.add(key)
            yield problem
            if (found := found + 1) == _DRAWS_TO_CHOOSE_FROM:
                return

    def _may_run(self, problem: Problem, at: int) -> bool:
        """A profile that was wrong is kept off the shapes that look alike, as a crash is slow."""
        params = self._record.profiles[at]
        if at not in self._rules:
            right, wrong = self._selector.with_samples(self._record).verdicts(params)
            self._rules[at] = separating_rules(right, [sizes for sizes, _ in wrong])
        return satisfies(self._rules[at], problem.sizes) and self._spaces.allows(problem, params)

    def _time(self, problem: Problem, purpose: Purpose, entrants: Sequence[int]) -> Sample:
        """Checks them, and times them in turns."""
        allowed = [at for at in dict.fromkeys(entrants) if self._may_run(problem, at)]
        outcomes = self._run(QuickTiming, problem, allowed)
        if not any(outcome.status in _VERDICTS for outcome in outcomes.values()):
            outcomes = self._without_the_culprits(problem, allowed)
        sample = Sample(sizes=problem.sizes, purpose=purpose)
        # A shape that is larger than any tuned one may just be slow.
        is_large = math.prod(problem.sizes.values()) > max(math.prod(p.sizes.values()) for p in self._tuned)
        faults = (Status.WRONG_RESULT, Status.CRASHED, *([] if is_large else [Status.TIMED_OUT]))
        for at, outcome in outcomes.items():
            if outcome.status is not Status.LOST:
                sample.times[at] = (
                    float(f"{outcome.metrics[TIME]:.4g}") if outcome.status is Status.OK else None
                )
            if outcome.status in faults and not is_vendor(self._record.profiles[at]):
                sample.faults[at] = outcome.error or outcome.status.value
                self._rules.pop(at, None)
        return sample

    def _without_the_culprits(self, problem: Problem, entrants: Sequence[int]) -> dict[int, Outcome]:
        """A crash or a hang ends the whole comparison, so each profile is first checked alone."""
        checked: dict[int, Outcome] = {}
        for at in entrants:
            if time.monotonic() - self._clock < self._seconds_left():
                checked |= self._run(CheckOnly, problem, [at])
        failed = {at: outcome for at, outcome in checked.items() if outcome.status is not Status.OK}
        timed = self._run(QuickTiming, problem, [at for at in checked if at not in failed])
        return failed | {at: outcome for at, outcome in timed.items() if outcome.status in _VERDICTS}

    def _run(self, kind: type[Job], problem: Problem, entrants: Sequence[int]) -> dict[int, Outcome]:
        outcomes: list[Outcome] = []
        jobs = [kind(self._record.profiles[at], self._session.seed, problem) for at in entrants]
        task = Task(f"sample {problem}", jobs, lambda done, _: outcomes.extend(done), kind is QuickTiming)
        tasks = iter([task] if jobs else [])
        self._session.workers.run(lambda: next(tasks, None), self._kind)
        return dict(zip(entrants, outcomes, strict=True))

    def _add(self, sample: Sample) -> None:
        now = time.monotonic()
        sample.seconds, self._clock = round(now - self._clock, 4), now
        self._record.samples.append(sample)
        self._record.roster = revised(self._record, self._selector.own.profiles)
        self._record.save(self._session.ledger, self._kind, self._tuned[0])
        if now - self._noticed_at > _NOTICE_SECONDS or len(self._latest) == 1:
            self._noticed_at = now
            self._session.observer.notice(
                f"Timing the profiles on sampled shapes: {len(self._latest)} done, "
                f"and at most {max(0, self._seconds_left()):.0f} s to go."
            )

    def _has_room(self) -> bool:
        latest = self._latest
        is_fruitless = len(latest) >= _MAX_FRUITLESS and not any(s.worked for s in latest[-_MAX_FRUITLESS:])
        next_costs = float(np.mean([sample.seconds for sample in latest[-_RANDOM:]] or [0]))
        return len(latest) < self._limits.shapes and not is_fruitless and next_costs < self._seconds_left()

    def _seconds_left(self, samples: int | None = None) -> float:
        """After so many samples, or after all."""
        return self._allowed_seconds - sum(sample.seconds for sample in self._record.samples[:samples])

    @property
    def _latest(self) -> list[Sample]:
        return self._record.samples[self._record.outdated :]

    def _place(self, params: Params) -> int:
        if params not in self._record.profiles:
            self._record.profiles.append(params)
        return self._record.profiles.index(params)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._session.seed, len(self._record.samples)])
