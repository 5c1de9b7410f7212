"""What a strategy is told of a trial, and of earlier searches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tunewright.core.trial import Params


@dataclass(frozen=True, order=True)
class Score:
    """Lower is better. A larger shortfall loses to a smaller one, whatever the costs."""

    # Above 0 for a trial that missed a requirement or was stopped early; the further off, the larger.
    shortfall: float
    # One for each objective.
    costs: tuple[float, ...]
    # For a trial that was stopped early: the score that it would probably have ended with.
    forecast: "Score | None" = field(default=None, compare=False)
    # For a forecast: how far off each cost may be, as a standard deviation.
    doubts: tuple[float, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, cost: "float | Score") -> "Score":
        return cost if isinstance(cost, Score) else cls(0.0, (float(cost),))


@dataclass(frozen=True)
class Prior:
    """The results of one earlier search. Its parameters need not be those of the space at hand."""

    params: Sequence[Params]
    # Lower is better, on any scale; None for a failure.
    costs: Sequence[float | None]
