"""Translates one of a sweep's parameters into an entry under `space`."""

import math
from decimal import Decimal
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number

# The keys of each distribution, by its name without `q_`.
_KEYS = {
    **dict.fromkeys(("int_uniform", "uniform", "log_uniform", "log_uniform_values"), ("min", "max")),
    **dict.fromkeys(("inv_log_uniform", "inv_log_uniform_values"), ("min", "max")),
    **dict.fromkeys(("normal", "log_normal"), ("mu", "sigma")),
    "beta": ("a", "b"),
}
_QUANTIZED = ("uniform", "log_uniform", "log_uniform_values", "normal", "log_normal", "beta")
_NAMES = [*_KEYS, *(f"q_{name}" for name in _QUANTIZED), "categorical", "constant"]
_DEFAULTS = {"mu": 0, "sigma": 1, "q": 1}
_SIGMAS = 2
_LOG_CHOICES = 40


def space_entry(spec: dict[str, Any], notes: list[str]) -> Any:
    """Each note says what differs from the sweep. Raises InputError."""
    if "values" in spec:
        entry, used = spec["values"], ["values"]
        if not isinstance(entry, list) or not entry:
            raise InputError("`values` should list at least one value")
        if isinstance(weights := spec.get("probabilities"), list) and len(weights) == len(entry):
            entry = [value for value, weight in zip(entry, weights, strict=True) if weight]
    else:
        name = _distribution(spec)
        kind = name.removeprefix("q_")
        used = [*_KEYS[kind], *(["q"] if kind != name else [])]
        try:
            low, high = _ends(kind, spec, notes)
            if kind != name:
                entry = _multiples(low, high, _number(spec, "q"), "log" in kind, notes)
            else:
                scale = "log" if "log" in kind else "int" if kind == "int_uniform" else "uniform"
                entry = {scale: [low, high]}
        except OverflowError:
            remedy = "for the values themselves, use `log_uniform_values`"
            raise InputError(f"its range is too large, as `{name}` takes logarithms; {remedy}") from None
    notes += [f"left out `{key}`" for key in spec if key not in (*used, "distribution")]
    return entry


def _distribution(spec: dict[str, Any]) -> str:
    if (name := spec.get("distribution")) is None:
        if not {"min", "max"} <= spec.keys():
            raise InputError("needs `value`, `values`, `min` and `max`, a `distribution`, or `parameters`")
        return "int_uniform" if all(isinstance(spec[end], int) for end in ("min", "max")) else "uniform"
    if name in ("categorical", "constant"):
        raise InputError(f"`{name}` needs `{'value' if name == 'constant' else 'values'}`")
    if name not in _NAMES:
        raise InputError(f"unknown distribution `{name}`; {suggest(name, _NAMES)}")
    return name


def _number(spec: dict[str, Any], key: str) -> float:
    value: Any = spec.get(key, _DEFAULTS.get(key))
    if not is_number(value):
        raise InputError(f"`{key}` should be a number, not {value!r}")
    if key in ("q", "sigma") and value <= 0:
        raise InputError(f"`{key}` should be above zero, not {value}")
    return value


def _ends(kind: str, spec: dict[str, Any], notes: list[str]) -> tuple[float, float]:
    if kind == "beta":
        notes.append("there is no beta distribution; an even range from 0 to 1 takes its place")
        return 0, 1
    low, high = (_number(spec, key) for key in _KEYS[kind])
    if kind.endswith("normal"):
        notes.append(
            f"there is no normal distribution; an even range of mu ± {_SIGMAS} sigma takes its place"
        )
        low, high = _rounded(low - _SIGMAS * high), _rounded(low + _SIGMAS * high)
    if low > high:
        raise InputError("`min` is above `max`; swap them")
    if kind == "inv_log_uniform":
        low, high = -high, -low
    if "log" in kind and not kind.endswith("_values"):
        low, high = _rounded(math.exp(low)), _rounded(math.exp(high))
    if "log" in kind and low <= 0:
        raise InputError(f"a log range must start above zero, not at {low}")
    return low, high


def _rounded(number: float) -> float:
    return float(f"{number:.12g}")


def _multiples(low: float, high: float, step: float, is_log: bool, notes: list[str]) -> Any:
    """W&B rounds a draw to a multiple of the step, which may lie outside the range."""

    def nearest(value: float) -> float:
        multiple = round(value / step) * Decimal(str(step))
        return int(multiple) if isinstance(step, int) else float(multiple)

    ends = [nearest(low), nearest(high)]
    if ends[0] == ends[1]:
        return ends[:1]
    if not is_log:
        return {"int" if isinstance(step, int) else "uniform": ends, "step": step}
    if step == 1 and isinstance(step, int) and ends[0]:
        return {"int": ends, "log": True}
    choices = sorted({nearest(low * (high / low) ** (at / _LOG_CHOICES)) for at in range(_LOG_CHOICES + 1)})
    notes.append(f"a log range has no step; {len(choices)} equally likely multiples of {step} take its place")
    return choices
