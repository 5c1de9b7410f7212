"""Tune's numeric ranges as entries of a space."""

import math
from dataclasses import dataclass
from decimal import Decimal
from statistics import NormalDist
from typing import Any

from ray.tune.search import sample

from tunewright.core.errors import InputError
from tunewright.core.parameters import Domain, Interval

# A normal distribution is cut off here, which loses one draw in 500 million.
_DEVIATIONS = 6


@dataclass(frozen=True)
class _LogUniform:
    low: float
    high: float

    def cdf(self, value: float) -> float:
        return math.log(value / self.low) / math.log(self.high / self.low)

    def inv_cdf(self, fraction: float) -> float:
        return self.low * (self.high / self.low) ** fraction


@dataclass(frozen=True)
class Range:
    # The values, as a search file would spell them.
    spec: dict[str, Any]
    # How they are spread, where `spec` cannot say it.
    spread: _LogUniform | NormalDist | None = None


class Skewed(Domain):
    """The values of `even`, each taking as many indices as it is likely."""

    count = Interval.count
    continuous = True

    def __init__(self, even: Domain, spread: _LogUniform | NormalDist) -> None:
        self._even, self._spread = even, spread
        self._low, self._high = even.value(0), even.value(even.count - 1)

    @property
    def is_real_range(self) -> bool:
        return self._even.is_real_range

    def value(self, index: int) -> Any:
        number = min(max(self._spread.inv_cdf((index + 0.5) / self.count), self._low), self._high)
        if self._even.continuous:
            return number
        return self._even.value(
            round((number - self._low) / (self._high - self._low) * (self._even.count - 1))
        )

    def index(self, value: Any) -> int | None:
        return None if self._even.index(value) is None else int(self._spread.cdf(value) * self.count)


def split_sampler(domain: sample.Domain) -> tuple[sample.Sampler, Any]:
    """How a range is drawn, and the step that it is then rounded to, or None."""
    sampler = domain.get_sampler()
    return (sampler.get_sampler(), sampler.q) if isinstance(sampler, sample.Quantized) else (sampler, None)


def translate_range(domain: sample.Float | sample.Integer) -> Range:
    sampler, step = split_sampler(domain)
    low, high = domain.lower, domain.upper
    normal = None
    if isinstance(sampler, sample.Normal):
        normal = NormalDist(sampler.mean, sampler.sd)
        low, high = (sampler.mean + side * _DEVIATIONS * sampler.sd for side in (-1, 1))
    elif not isinstance(sampler, sample.Uniform | sample.LogUniform):
        raise InputError(f"the sampler {type(sampler).__name__} is not one of Tune's; use `tune.sample_from`")
    log = isinstance(sampler, sample.LogUniform)
    if isinstance(domain, sample.Integer):
        step = int(step or 1)
        # Tune leaves the upper end out, except with a step above 1.
        first, last = int(-(-low // step)), int(high // step) - (step == 1)
        if last < first:
            raise InputError(f"holds no value from {low} to {high}; widen the range")
        kind, low, high = "int", first * step, last * step
    elif step is None:
        return Range({"log" if log else "uniform": [float(low), float(high)]}, normal)
    else:
        kind, step = "uniform", float(step)
        low, high = (float(round(end / step) * Decimal(str(step))) for end in (low, high))
    spec = {kind: [low, high], "step": step}
    if low == high:
        return Range(spec)
    if log and kind == "int" and step == 1:
        return Range(spec | {"log": True})
    return Range(spec, _LogUniform(low - step / 2, high + step / 2) if log else normal)
