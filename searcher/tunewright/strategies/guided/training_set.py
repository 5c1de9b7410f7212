"""The results that a model learns from. There is a limit to them, so a long search does not slow down."""

import math
import statistics

from tunewright.core.score import Score
from tunewright.core.space import Point
from tunewright.strategies.ranking import Result, best_first

# When it is full, it keeps the best and an even sample of the others.
_CAPACITY, _KEPT_BEST, _KEPT_OTHERS = 240, 90, 70
# Lessons come often while they are cheap and each result still changes them.
_EARLY_RESULTS, _EARLY_GROWTH, _LATER_GROWTH, _MAX_LESSON_GAP = 60, 1.1, 1.3, 100
# A smaller step, as a share of the best cost and of its lead on the median, is only a ripple on a plateau.
_GAIN = 0.02


class Memory:
    def __init__(self) -> None:
        self.results: list[Result] = []
        # The results as they stood at the last of a few set counts. What is slow to learn is learnt
        # from these, so that a resumed search learns the same.
        self.lesson: list[Result] = []
        self.told = self.objectives = self.without_gain = 0
        self._next_lesson_at = 0
        self._best: Score | None = None

    def add(self, point: Point, score: Score | None) -> None:
        self.results.append(Result(point, score))
        self.told += 1
        self.without_gain += 1
        if score and (self._best is None or score < self._best):
            if self._is_gain(score):
                self.without_gain = 0
            self._best, self.objectives = score, len(score.costs)
        if len(self.results) > _CAPACITY:
            ranked = best_first(self.results)
            stride = (_CAPACITY - _KEPT_BEST) / (_KEPT_OTHERS - 1)
            others = [ranked[_KEPT_BEST + round(step * stride)] for step in range(_KEPT_OTHERS)]
            self.results = ranked[:_KEPT_BEST] + others
        if self.told >= self._next_lesson_at:
            growth = _EARLY_GROWTH if self.told < _EARLY_RESULTS else _LATER_GROWTH
            self._next_lesson_at = min(math.ceil(self.told * growth), self.told + _MAX_LESSON_GAP)
            self.lesson = list(self.results)

    def _is_gain(self, score: Score) -> bool:
        if self._best is None or score.shortfall < self._best.shortfall:
            return True
        old, new = self._best.costs[0], score.costs[0]
        median = statistics.median_low(each.score.costs[0] for each in self.results if each.score)
        return old - new > _GAIN * min(abs(new), median - new)

    def has_differences(self) -> bool:
        return any(result.score != self.results[0].score for result in self.results)
