"""The valid part of a space, where it is too narrow for blind draws to hit.

A crowd of points closes in on it: those that break the constraints least are kept, and the others are
replaced by random walks from them (subset simulation). The steps are differences between members of
the crowd, so they take the region's own shape, be it a simplex or a band that lies askew.
"""

import copy
from collections.abc import Container, Iterator, Mapping, Sequence
from random import Random

import numpy as np

from tunewright.core.space import ABSENT, Point, Space
from tunewright.core.violation import Rows, Violation

_BLIND_DRAWS = 2_000
# Blind draws serve where this share of them is valid.
_COMMON = 0.02
_CROWD = 256
_KEPT = 0.25
_MAX_STEPS = 15_000
_MAX_STALLS = 4
_MIN_PROGRESS = 1e-4
_SNAPSHOTS = 6
_STEPS_PER_DRAW = 3
_ATTEMPTS_PER_DRAW = 20
_WALKERS_PER_DRAW = 8
# A parameter with no more values than this may choose between a wide part and a narrow one.
_SWITCH_VALUES = 8
_MAX_BRANCHES = 24
# A value that has less than this part of its even share is searched by itself.
_NEGLECTED = 0.1
# A walk that covers less than this part of the crowd's width is stuck in a curved band.
_STUCK = 0.1
_BISECTIONS = 40


class Region:
    """It is the same for the same space, so what a strategy proposes still depends only on its generator."""

    def __init__(self, space: Space) -> None:
        self._space, self._violation = space, Violation(space)
        self._counts = np.array([float(domain.count) for domain in space.domains])
        self._bound = _positions_that_count(space)
        self._reals = [position for position in self._bound if space.domains[position].continuous]
        self._is_curved = False
        rng = np.random.default_rng(0)
        blind = self._anywhere(_BLIND_DRAWS, rng)
        hits = self.inside(blind)
        is_rare = len(hits) < _COMMON * _BLIND_DRAWS
        whole = self._close_in({}, rng) if is_rare else hits
        branches = [(crowd, share) for crowd, share in self._branches(whole, rng) if len(crowd)]
        self.is_narrow = is_rare or bool(branches)
        self._crowds = [whole, *(crowd for crowd, _ in branches)] if len(whole) else []
        self._shares = [1.0, *(share for _, share in branches)]

    @property
    def is_found(self) -> bool:
        return bool(self._crowds)

    def draw(self, rng: Random, seen: Container[Point] = ()) -> Point | None:
        """A valid point outside `seen`, about evenly from all over. None does not prove that none is left."""
        generator = np.random.default_rng(rng.getrandbits(64))
        for crowd in rng.choices(self._crowds, self._shares, k=_ATTEMPTS_PER_DRAW) if self._crowds else ():
            rows = self._with_free_values(generator.choice(crowd, _WALKERS_PER_DRAW), generator)
            if point := self.first_new(self._walk(rows, crowd, 0, _STEPS_PER_DRAW, generator), seen):
                return point
        return None

    def draw_with(self, fixed: Mapping[int, int], rng: Random) -> Point | None:
        """A valid point that has these indices at these positions."""
        generator = np.random.default_rng(rng.getrandbits(64))
        return self.first_new(copy.copy(self)._close_in(fixed, generator), ())

    def offspring(self, parents: Sequence[Point] | Rows, count: int, rng: np.random.Generator) -> Rows:
        """Those of `count` points around `parents` that lie inside. The first parents have the most."""
        if not self._crowds:
            return np.empty((0, len(self._counts)))
        everyone = np.vstack(self._crowds)
        known = np.array(parents, float)
        known = np.where(known == ABSENT, rng.choice(everyone, len(known)), known)

        def pick(mean_rank: int) -> Rows:
            return known[(rng.geometric(1 / mean_rank, count) - 1) % len(known)]

        rows, lengths = pick(2), 10 ** rng.uniform(-1.5, 0, (count, 1))
        # Towards other good points, or anywhere inside. A convex region holds all that lies between.
        mates = np.where(rng.random((count, 1)) < 0.5, pick(6), rng.choice(everyone, count))
        blends = rows + np.sqrt(lengths) * rng.uniform(-0.5, 1, (count, 1)) * (mates - rows)
        moved = rows + np.round(lengths * (self._proposals(rows, rng.choice(everyone, _CROWD), rng) - rows))
        rows = np.clip(np.round(np.where(rng.random((count, 1)) < 0.5, blends, moved)), 0, self._counts - 1)
        if self._is_curved:
            rows = self._projected(rows, rng.choice(self._reals, count))
        return self.inside(rows)

    def inside(self, rows: Rows) -> Rows:
        return rows[self._violation(rows) == 0]

    def first_new(self, rows: Rows, seen: Container[Point]) -> Point | None:
        counts = [domain.count for domain in self._space.domains]
        points = (
            self._space.settle(min(int(index), count - 1) for index, count in zip(row, counts, strict=True))
            for row in rows.tolist()
        )
        return next((point for point in points if point and point not in seen), None)

    def _branches(self, whole: Rows, rng: np.random.Generator) -> Iterator[tuple[Rows, float]]:
        """A crowd for each choice that leaves the real parameters far less room than the others do."""
        if not (self._space.continuous and len(whole)):
            return
        neglected = [
            (position, index, count)
            for position in self._bound
            if (count := self._space.domains[position].count) <= _SWITCH_VALUES
            for index in range(count)
            if np.mean(whole[:, position] == index) < _NEGLECTED / count
        ]
        for position, index, count in neglected[:_MAX_BRANCHES]:
            yield self._close_in({position: index}, rng), 1 / max(count - 1, 1)

    def _close_in(self, fixed: Mapping[int, int], rng: np.random.Generator) -> Rows:
        """Valid points, or none if the crowd stops getting nearer."""
        rows = self._anywhere(_CROWD, rng)
        rows[:, list(fixed)] = list(fixed.values())
        steps, stalls, limit = 10 + len(self._bound) // 2, 0, np.inf
        for _ in range(_MAX_STEPS // steps):
            gaps = self._violation(rows)
            before, limit = limit, np.quantile(gaps, _KEPT, method="lower")
            if limit >= before * (1 - _MIN_PROGRESS):
                # On a plateau, the few that are better lead the way.
                limit, stalls = gaps.min(), stalls + 1
            kept = rows[gaps <= limit]
            rows = self._walk(
                np.resize(kept, rows.shape),
                rows if len(kept) < _KEPT * _CROWD / 2 else kept,
                limit,
                steps,
                rng,
                fixed,
            )
            if limit == 0:
                return self._spread(rows, steps, rng, fixed)
            if stalls > _MAX_STALLS:
                break
        return rows[:0]

    def _spread(self, rows: Rows, steps: int, rng: np.random.Generator, fixed: Mapping[int, int]) -> Rows:
        """The crowd at several moments of a walk within the region."""
        snapshots = [rows := self._walk(rows, rows, 0, steps, rng, fixed) for _ in range(_SNAPSHOTS)]
        reals = [position for position in self._reals if position not in fixed]
        travelled = np.median(np.abs(snapshots[-1] - snapshots[0])[:, reals].sum(axis=1))
        if len(reals) > 1 and travelled < _STUCK * rows[:, reals].std(axis=0).sum():
            self._is_curved = True
            snapshots = [rows := self._slide(rows, reals, rng) for _ in range(3 * _SNAPSHOTS)][-_SNAPSHOTS:]
        return np.vstack(snapshots)

    def _slide(self, rows: Rows, reals: list[int], rng: np.random.Generator) -> Rows:
        """Straight steps leave a curved band, so one parameter jumps and another leads back to it."""
        each, first = np.arange(len(rows)), rng.integers(len(reals), size=len(rows))
        second = (first + rng.integers(1, len(reals), size=len(rows))) % len(reals)
        moved, jumping = rows.copy(), np.take(reals, first)
        moved[each, jumping] = self._anywhere(len(rows), rng)[each, jumping]
        moved = self._projected(moved, np.take(reals, second))
        return np.where((self._violation(moved) == 0)[:, None], moved, rows)

    def _projected(self, rows: Rows, positions: np.ndarray) -> Rows:
        """Each row with its parameter at `positions` moved downhill, by bisection, until it is valid."""
        each, rows = np.arange(len(rows)), rows.copy()
        low, high = np.zeros(len(rows)), self._counts[positions] - 1
        for _ in range(_BISECTIONS):
            ahead, here = rows.copy(), rows[each, positions]
            ahead[each, positions] += np.ceil((high - here) / 1024)
            gaps, gaps_ahead = np.split(self._violation(np.vstack([rows, ahead])), 2)
            falls = gaps_ahead < gaps
            low, high = np.where(falls, here, low), np.where(falls, high, here)
            rows[each, positions] = np.where(gaps == 0, here, np.round((low + high) / 2))
        return rows

    def _walk(
        self,
        rows: Rows,
        crowd: Rows,
        limit: float,
        steps: int,
        rng: np.random.Generator,
        fixed: Mapping[int, int] | None = None,
    ) -> Rows:
        """A step that would leave the region is not taken, which keeps an even crowd even."""
        varied = (
            (crowd != crowd[0]).any(axis=0) if fixed is None else ~np.isin(range(rows.shape[1]), list(fixed))
        )
        for _ in range(steps):
            moved = np.where(varied, self._proposals(rows, crowd, rng), rows)
            moved = np.where(((moved >= 0) & (moved < self._counts)).all(axis=1, keepdims=True), moved, rows)
            is_taken = self._violation(moved) <= limit
            # Metropolis's rule keeps the crowd even on a log scale.
            for at, domain in self._space.log_steps.items():
                odds = domain.likelihoods(moved[:, at]) / domain.likelihoods(rows[:, at])
                is_taken &= rng.random(len(rows)) < odds
            rows = np.where(is_taken[:, None], moved, rows)
        return rows

    def _proposals(self, rows: Rows, crowd: Rows, rng: np.random.Generator) -> Rows:
        """Each row moves along a difference of two members, in one parameter, or from one into another."""
        count, each = len(rows), np.arange(len(rows))
        one, other = rng.integers(len(crowd), size=(2, count))
        apart = crowd[one] - crowd[other]
        first, second = np.array(self._bound)[rng.integers(len(self._bound), size=(2, count))]
        kind, length = rng.integers(3, size=count), rng.random(count)
        # Mostly short, as a long step in many dimensions seldom stays inside.
        steps = apart * ((kind == 0) * (10.0 * len(self._bound)) ** -length)[:, None]
        amount = np.round(apart[each, first] * 1.5 * length)
        amount = np.where(amount == 0, rng.choice([-1, 1], count), amount) * (kind > 0)
        steps[each, first] += amount
        steps[each, second] -= amount * ((kind == 2) & (first != second))
        return rows + np.round(steps)

    def _with_free_values(self, rows: Rows, rng: np.random.Generator) -> Rows:
        fresh = self._anywhere(len(rows), rng)
        fresh[:, self._bound] = rows[:, self._bound]
        return fresh

    def _anywhere(self, count: int, rng: np.random.Generator) -> Rows:
        return random_rows(self._space, count, rng)


def random_rows(space: Space, count: int, rng: np.random.Generator) -> Rows:
    """Blind draws, each parameter on its own scale."""
    places = rng.random((count, len(space.domains)))
    rows = np.floor(places * [float(domain.count) for domain in space.domains])
    for at, domain in space.log_steps.items():
        rows[:, at] = domain.indices_at(places[:, at])
    return rows


def _positions_that_count(space: Space) -> list[int]:
    """Those that a constraint reads, and those that decide whether they are present."""
    positions = {position for rule in space.constraints for position in rule.positions}
    for position, condition in reversed(list(enumerate(space.conditions))):
        if condition and position in positions:
            positions.update(condition.positions)
    return sorted(positions)
