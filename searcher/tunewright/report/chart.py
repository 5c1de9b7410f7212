"""A chart as marks placed in percent of its frame, so that it fits any width with no script."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tunewright.core.trial import Trial
from tunewright.report.axes import Axis
from tunewright.report.results import outcome_of
from tunewright.report.wording import number

_SERIES_COLOURS = 8
# In pixels: a map's frame on a narrow phone, and the room that a mark with and without text needs.
_SMALLEST_MAP, _LABELLED_MARK, _PLAIN_MARK = np.array([240, 230]), 23, 12
_MOST_LABELLED_MARKS = 40


class Dot(NamedTuple):
    x: float
    y: float
    look: str
    hint: str
    trial: int | None = None
    text: str = ""
    # Its true place, if it had to make way for another.
    anchor: tuple[float, float] | None = None


class Line(NamedTuple):
    points: str
    look: str
    hint: str
    trial: int | None


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    look: str
    hint: str
    trial: int | None
    opacity: float


@dataclass
class Chart:
    """A `look` is a class of the style sheet. A mark with a `trial` opens it on a click."""

    x: Axis
    y: Axis
    boxes: list[Box] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    # Drawn over the lines, where `dots` lie under them.
    highlights: list[Dot] = field(default_factory=list)

    @property
    def looks(self) -> set[str]:
        return {mark.look for marks in (self.boxes, self.lines, self.dots, self.highlights) for mark in marks}

    def place(self, xs: ArrayLike, ys: ArrayLike) -> list[tuple[float, float]]:
        across, down = 100 * self.x.place(xs), 100 * (1 - self.y.place(ys))
        return list(zip(across.round(2).tolist(), down.round(2).tolist(), strict=True))

    def add_trials(
        self, trials: Sequence[Trial], xs: ArrayLike, ys: np.ndarray, landmarks: Mapping[int, str]
    ) -> None:
        for trial, value, (x, y) in zip(trials, ys.tolist(), self.place(xs, ys), strict=True):
            look = landmarks.get(trial.number)
            dot = Dot(x, y, look or outcome_of(trial), f"Trial {trial.number}: {number(value)}", trial.number)
            (self.highlights if look else self.dots).append(dot)
        self.highlights.sort(key=lambda dot: dot.look == "best")

    def add_apart(self, marks: Sequence[Dot]) -> None:
        """Each goes to the nearest place where it covers no other. Many are drawn small, without text."""
        is_crowded = len(marks) > _MOST_LABELLED_MARKS
        room = 100 * (_PLAIN_MARK if is_crowded else _LABELLED_MARK) / _SMALLEST_MAP
        taken = np.empty((0, 2))
        free = np.mgrid[0:100.01:1, 0:100.01:1].reshape(2, -1).T
        for mark in marks:
            own = np.array([mark.x, mark.y])
            if len(free) and (np.hypot(*((taken - own) / room).T) < 1).any():
                x, y = free[np.hypot(*((free - own) / room).T).argmin()].tolist()
                mark = mark._replace(x=x, y=y, anchor=(mark.x, mark.y))
            taken = np.vstack([taken, [mark.x, mark.y]])
            free = free[np.hypot(*((free - taken[-1]) / room).T) >= 1]
            self.highlights.append(mark._replace(text="") if is_crowded else mark)

    def add_line(
        self, xs: ArrayLike, ys: ArrayLike, look: str, hint: str = "", trial: int | None = None
    ) -> None:
        self.lines.append(Line(" ".join(f"{x:g},{y:g}" for x, y in self.place(xs, ys)), look, hint, trial))

    def add_steps(self, xs: ArrayLike, ys: ArrayLike, look: str) -> None:
        """Each value holds until the next x."""
        self.add_line(np.repeat(xs, 2)[1:], np.repeat(ys, 2)[:-1], look)

    def add_rule(self, x: float, look: str, hint: str) -> None:
        at = 100 * float(self.x.place(x))
        self.lines.append(Line(f"{at:.2f},0 {at:.2f},100", look, hint, None))

    def add_box(
        self,
        xs: tuple[float, float],
        ys: tuple[float, float],
        look: str,
        hint: str,
        trial: int | None = None,
        opacity: float = 1,
    ) -> None:
        (left, bottom), (right, top) = self.place(xs, ys)
        # The quickest trial still gets a hairline.
        width, height = round(max(right - left, 0.1), 2), round(bottom - top, 2)
        self.boxes.append(Box(left, top, width, height, look, hint, trial, round(opacity, 2)))


def series_look(index: int) -> str:
    """For one of several runs or profiles."""
    return f"series-{index % _SERIES_COLOURS}"
