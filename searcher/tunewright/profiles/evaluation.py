"""How good a selector is, with our own kernels alone and on shapes that it did not train on."""

from typing import Any

import numpy as np

from tunewright.profiles.entries import Selector
from tunewright.profiles.selector import Accuracy
from tunewright_kernels.vendors import is_vendor


def report(selector: Selector) -> dict[str, Any]:
    """Its accuracy as plain JSON. The oracle is the fastest of all our candidates, kept or not."""
    table, candidates = selector.own, selector.candidates
    vendors = [at for at, params in enumerate(candidates.profiles) if is_vendor(params)]
    with np.errstate(invalid="ignore"):
        kept = np.fmin.reduce(np.delete(candidates.times, vendors, 1), 1) / np.fmin.reduce(table.times, 1)
    validation = table.cross_validate()
    unseen, single = _judged(validation, kept), _judged(validation and validation.best_single, kept)
    shapes = []
    for row, shape in enumerate(table.shapes):
        best, vendor = _fastest(table.times[row]), _fastest(candidates.times[row, vendors])
        shapes.append(
            {
                "sizes": dict(zip(table.size_names, shape, strict=True)),
                "weight": float(table.weights[row]),
                "profile": best,
                "time": None if best is None else float(table.times[row, best]),
                "unseen": None if np.isnan(unseen[row]) else float(unseen[row]),
                "best_single": None if np.isnan(single[row]) else float(single[row]),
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
        "pruning_loss": selector.subset[1],
        "forest": _summary(unseen, table.weights),
        "best_single": _summary(single, table.weights),
        "shapes": shapes,
        "size_checks": [
            {
                "profile": table.profiles.index(check.params),
                **check.model_dump(include={"right", "wrong", "unchecked", "rules"}),
            }
            for check in selector.size_checks
            if check.params in table.profiles
        ],
        "faults": [
            {
                "profile": table.profiles.index(trial.params),
                "problem": str(trial.problem),
                "status": trial.status.value,
            }
            for trial in selector.faults
            if trial.params in table.profiles
        ],
    }


def _fastest(times: np.ndarray) -> int | None:
    return int(np.nanargmin(times)) if np.isfinite(times).any() else None


def _judged(accuracy: Accuracy | None, kept: np.ndarray) -> np.ndarray:
    """Each shape's fraction of the oracle; NaN where the pick has no time there to be judged by."""
    if accuracy is None:
        return np.full(len(kept), np.nan)
    return np.where(accuracy.gave_way, np.nan, kept * accuracy.fractions)


def _summary(fractions: np.ndarray, weights: np.ndarray) -> dict[str, float] | None:
    known = ~np.isnan(fractions)
    if not known.any():
        return None
    fractions, weights = fractions[known], weights[known]
    return {
        "mean": float(np.exp(np.average(np.log(fractions), weights=weights))),
        "worst": float(fractions.min()),
        "nrmse": float(np.sqrt(np.average((1 - fractions) ** 2, weights=weights))),
        "judged": int(known.sum()),
    }
