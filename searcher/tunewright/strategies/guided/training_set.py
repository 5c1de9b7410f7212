"""The results that a model learns from. There is a limit to them, so a long search does not slow down."""

import math

from tunewright.core.score import Score
from tunewright.core.space import Point
from tunewright.strategies.ranking import Result, best_first

# When it is full, it keeps the best and an even sample of the others.
_CAPACITY, _KEPT_BEST, _KEPT_OTHERS = 240, 90, 70
_LESSON_GROWTH, _MAX_LESSON_GAP = 1.2, 100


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
            self._best, self.objectives, self.without_gain = score, len(score.costs), 0
        if len(self.results) > _CAPACITY:
            ranked = best_first(self.results)
            stride = (_CAPACITY - _KEPT_BEST) / (_KEPT_OTHERS - 1)
            others = [ranked[_KEPT_BEST + round(step * stride)] for step in range(_KEPT_OTHERS)]
            self.results = ranked[:_KEPT_BEST] + others
        if self.told >= self._next_lesson_at:
            self._next_lesson_at = min(math.ceil(self.told * _LESSON_GROWTH), self.told + _MAX_LESSON_GAP)
            self.lesson = list(self.results)

    def has_differences(self) -> bool:
        return any(result.score != self.results[0].score for result in self.results)
