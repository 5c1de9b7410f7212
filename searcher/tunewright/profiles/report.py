"""How good a selector is, with our own kernels alone and on shapes that it did not train on."""

import math
from typing import Any

import numpy as np

from tunewright.profiles.entries import Selector
from tunewright.profiles.selector import Accuracy
from tunewright_kernels.vendors import is_vendor


def report(selector: Selector) -> dict[str, Any]:
    """Plain JSON. The accuracies are None with fewer than two shapes."""
    table, candidates = selector.own, selector.candidates
    validation = table.cross_validate()
    vendors = [at for at, params in enumerate(candidates.profiles) if is_vendor(params)]
    shapes = []
    for row, shape in enumerate(table.shapes):
        best = _fastest(table.times[row])
        vendor = _fastest(candidates.times[row, vendors])
        shapes.append(
            {
                "sizes": dict(zip(table.size_names, shape, strict=True)),
                "weight": float(table.weights[row]),
                "profile": best,
                "time": None if best is None else float(table.times[row, best]),
                "unseen": _number(validation.fractions[row]) if validation else None,
                "best_single": _number(validation.best_single.fractions[row]) if validation else None,
                "vendor": None if vendor is None else candidates.profiles[vendors[vendor]]["vendor"],
                "vendor_time": None if vendor is None else float(candidates.times[row, vendors[vendor]]),
            }
        )
    return {
        "device": selector.device["kind"],
        "operation": selector.operation,
        "dtype": selector.dtype,
        "candidates": len(candidates.profiles) - len(vendors),
        "profiles": len(table.profiles),
        "pruning_loss": selector.pruning[1],
        "forest": _accuracy(validation) if validation else None,
        "best_single": _accuracy(validation.best_single) if validation else None,
        "shapes": shapes,
    }


def _fastest(times: np.ndarray) -> int | None:
    return int(np.nanargmin(times)) if np.isfinite(times).any() else None


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _accuracy(accuracy: Accuracy) -> dict[str, float]:
    return {
        "mean": accuracy.geometric_mean,
        "worst": accuracy.worst,
        "nrmse": accuracy.nrmse,
        "fallbacks": accuracy.fallbacks,
    }
