"""One dimension of a space: its values by index, and how a search file spells it."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from decimal import Decimal
from random import Random
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.values import canonical, exact_text, fits_json

MAX_POINTS = 100_000
# Decimal arithmetic is exact to 28 digits.
MAX_STEPS = 10**24


class Domain(ABC):
    count: int
    continuous = False
    # Whether neighbouring indices hold similar values.
    ordered = True

    @abstractmethod
    def value(self, index: int) -> Any: ...

    @abstractmethod
    def index(self, value: Any) -> int | None:
        """None for a value outside the domain."""

    @property
    def is_real_range(self) -> bool:
        """Whether a draw hits any given value almost never."""
        return self.continuous

    def approximate(self, indices: Any) -> Any:
        """The numbers at a NumPy array of indices, quickly and up to rounding."""
        return [self.value(int(index)) for index in indices.tolist()]

    def draw(self, rng: Random) -> int:
        """A random index."""
        return rng.randrange(self.count)

    def examples(self) -> Sequence[Any]:
        """All choices, or the ends of a range."""
        return [self.value(0), self.value(self.count - 1)]


class Choices(Domain):
    def __init__(self, values: Sequence[Any]) -> None:
        distinct = {exact_text(value): value for value in values}
        self._values = list(distinct.values())
        self._indices = {key: index for index, key in enumerate(distinct)}
        # A table, or a ledger of format 1, has a list for a tuple and text for every key.
        for index, value in enumerate(self._values):
            if not fits_json(value):
                self._indices.setdefault(canonical(value), index)
        self.count = len(distinct)
        self.ordered = all(map(is_number, self._values)) and self._values in (
            sorted(self._values),
            sorted(self._values, reverse=True),
        )

    def value(self, index: int) -> Any:
        return self._values[index]

    def index(self, value: Any) -> int | None:
        index = self._indices.get(exact_text(value))
        if index is None and not fits_json(value):
            index = self._indices.get(canonical(value))
        if index is None and is_number(value):
            return next((i for i, own in enumerate(self._values) if is_number(own) and own == value), None)
        return index

    def examples(self) -> Sequence[Any]:
        return self._values


class Steps(Domain):
    """Evenly spaced numbers, in decimal arithmetic so that 0.8 + 0.1 is 0.9."""

    def __init__(self, low: float, high: float, step: float, number_type: type) -> None:
        self._low, self._step = Decimal(str(low)), Decimal(str(step))
        self._number_type = number_type
        steps = (Decimal(str(high)) - self._low) / self._step
        if steps > MAX_STEPS:
            raise InputError(f"has over {MAX_STEPS:.0e} steps; narrow the range, or take a larger `step`")
        self.count = int(steps) + 1
        if steps != int(steps):
            raise InputError(
                f"steps of {step} from {low} miss the end, {high}; "
                f"end the range at {self.value(self.count - 1)} or {self.value(self.count)}"
            )

    def value(self, index: int) -> Any:
        return self._number_type(self._low + index * self._step)

    def approximate(self, indices: Any) -> Any:
        # Dividing whole numbers gives the nearest float, and an exact zero.
        scale = self._low.as_integer_ratio()[1] * self._step.as_integer_ratio()[1]
        return (float(self._low * scale) + indices * float(self._step * scale)) / float(Decimal(scale))

    def index(self, value: Any) -> int | None:
        if not is_number(value):
            return None
        index = round((Decimal(str(value)) - self._low) / self._step)
        return index if 0 <= index < self.count and self.value(index) == value else None


class LogSteps(Steps):
    """Whole numbers on a logarithmic scale. Each has one index, so that none can run twice.

    Strategies work with places on the scale, from 0 to 1. A number has the stretch up to the next one.
    """

    def __init__(self, low: int, high: int, step: int) -> None:
        super().__init__(low, high, step, int)
        self._origin = low / step
        self._length = math.log1p(self.count / self._origin)

    def draw(self, rng: Random) -> int:
        return self.index_at(rng.random())

    def index_at(self, place: float) -> int:
        return min(int(self._origin * math.expm1(place * self._length)), self.count - 1)

    def indices_at(self, places: Any) -> Any:
        """The same for a NumPy array, as floats."""
        import numpy as np  # which a trial's process may never need

        return np.clip(np.floor(self._origin * np.expm1(places * self._length)), 0, float(self.count - 1))

    def places(self, indices: Any) -> Any:
        """The middle of the stretch of an index, or of each in a NumPy array."""
        import numpy as np

        return np.log1p((np.maximum(indices, 0) + 0.5) / self._origin) / self._length

    def likelihoods(self, indices: Any) -> Any:
        """In proportion to how often each is drawn."""
        return 1 / (self._origin + indices + 0.5)


class Interval(Domain):
    """Real numbers, on a lattice too fine to be used up, so that strategies see only indices."""

    count = 2**40
    continuous = True

    def __init__(self, low: float, high: float, *, log: bool) -> None:
        self._low, self._high, self._log = float(low), float(high), log
        self._start = self._scale(low)
        self._length = self._scale(high) - self._start
        if not 0 < self._length <= sys.float_info.max:
            raise InputError(f"floating point cannot divide the range from {low} to {high}; move its ends")

    def _scale(self, value: float) -> float:
        return math.log(value) if self._log else value

    def at(self, fraction: float) -> float:
        if fraction in (0, 1):
            return self._high if fraction else self._low
        scaled = self._start + fraction * self._length
        return min(max(math.exp(scaled) if self._log else scaled, self._low), self._high)

    def value(self, index: int) -> float:
        return self.at(index / (self.count - 1))

    def approximate(self, indices: Any) -> Any:
        scaled = self._start + indices / (self.count - 1) * self._length
        return math.e**scaled if self._log else scaled

    def index(self, value: Any) -> int | None:
        if not is_number(value) or not self._low <= value <= self._high:
            return None
        return round((self._scale(value) - self._start) / self._length * (self.count - 1))


def is_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


# The kinds of entry under `space`, and the keys that go with each besides `when`.
ENTRY_KINDS = {"choices": (), "pow2": (), "int": ("step",), "uniform": ("step", "points"), "log": ("points",)}
ENTRY_KEYS = (*ENTRY_KINDS, "step", "points", "when")
# The kinds that take `log: true`.
SCALED_KINDS = ("int", "uniform")


def parse_domain(spec: Any) -> Domain:
    """The domain of one entry under `space`."""
    if isinstance(spec, list):
        spec = {"choices": spec}
    if not isinstance(spec, Mapping):
        raise InputError(
            f"should be a list of choices or a range; write [{spec}] for choices, or move it to `settings`"
        )
    for key in spec:
        if key not in ENTRY_KEYS:
            hint = f" (for a group with the parameter `{key}`, write {key}: {{choices: [...]}})"
            may_be_member = len(spec) == 1 and isinstance(spec[key], list)
            raise InputError(f"unknown key `{key}`; {suggest(key, ENTRY_KEYS)}{hint * may_be_member}")
    kinds = [kind for kind in ENTRY_KINDS if kind in spec]
    if has_switch := "log" in spec and len(kinds) > 1 and not isinstance(spec["log"], list):
        kinds.remove("log")
    if len(kinds) != 1:
        raise InputError(f"give exactly one of: {', '.join(ENTRY_KINDS)}")
    kind = kinds[0]
    if has_switch and kind not in SCALED_KINDS:
        raise InputError(f"`log` does not go with `{kind}`; remove it")
    if has_switch and not isinstance(spec["log"], bool):
        raise InputError(f"beside `{kind}`, `log` should be true or false, not {spec['log']!r}")
    is_log = spec["log"] if has_switch else kind == "log"
    options = {key: spec[key] for key in ("step", "points") if key in spec}
    for key in options:
        if key not in ENTRY_KINDS[kind]:
            raise InputError(f"`{key}` does not go with `{kind}`; remove it")
    if len(options) > 1:
        raise InputError("has both `step` and `points`; keep one")
    if kind == "choices":
        if not isinstance(spec[kind], list) or not spec[kind]:
            raise InputError("has no choices; list at least one, as in [1, 2]")
        return Choices(spec[kind])
    low, high = _ends(kind, spec[kind])
    if kind == "pow2":
        return _powers_of_two(low, high)
    if is_log and low <= 0:
        remedy = "remove `log`" if has_switch else "use `uniform`"
        raise InputError(
            f"a log range must start above zero, not at {low}; to include zero, list choices such as "
            f"{'[0, 1, 10, 100]' if kind == 'int' else '[0, 1e-4, 1e-2, 1]'}, or {remedy}"
        )
    if kind == "int":
        whole = _whole(low), _whole(high), _whole(_step(options.get("step", 1)))
        return LogSteps(*whole) if is_log else Steps(*whole, int)
    if "step" in options:
        if is_log:
            raise InputError("real numbers on a log scale take no `step`; use `points`")
        return Steps(low, high, _step(options["step"]), float)
    if low == high:
        return Choices([float(low)])
    interval = Interval(low, high, log=is_log)
    return _points(interval, options["points"]) if "points" in options else interval


def _ends(kind: str, ends: Any) -> tuple[float, float]:
    if not (isinstance(ends, list) and len(ends) == 2 and all(map(is_number, ends))):
        raise InputError(f"`{kind}` takes two numbers, as in {{{kind}: [1, 8]}}, not {ends!r}")
    low, high = ends
    if low > high:
        raise InputError(f"the range runs backwards; write [{high}, {low}]")
    return low, high


def _whole(number: float) -> int:
    if number != int(number):
        raise InputError(f"{number} is not a whole number; use `uniform` for fractions")
    return int(number)


def _step(step: Any) -> float:
    if not is_number(step) or step <= 0:
        raise InputError(f"`step` should be a number above zero, not {step!r}")
    return step


def _powers_of_two(low: float, high: float) -> Choices:
    for end in (low, high):
        if end < 1 or end != int(end) or int(end).bit_count() != 1:
            raise InputError(f"{end} is not a power of two; give the values themselves, as in [4, 128]")
    return Choices([1 << bits for bits in range(int(low).bit_length() - 1, int(high).bit_length())])


def _points(interval: Interval, points: Any) -> Choices:
    if not isinstance(points, int) or not 2 <= points <= MAX_POINTS:
        raise InputError(f"`points` should be a whole number from 2 to {MAX_POINTS:,}, not {points!r}")
    # Twelve digits drop the rounding error of exp and log: 1e-4 stays 1e-4.
    return Choices([float(f"{interval.at(i / (points - 1)):.12g}") for i in range(points)])
