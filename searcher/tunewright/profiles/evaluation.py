"""How good a selector is, with our own kernels alone and on shapes that it did not train on."""

import math
from typing import Any

import numpy as np

from tunewright.core.trial import Params
from tunewright.core.values import canonical
from tunewright.profiles.entries import Selector, own_subset
from tunewright.profiles.selector import Accuracy, CrossValidation, forest_scores, judge
from tunewright.profiles.speed_model import Step
from tunewright.profiles.teaching import forest_of
from tunewright.profiles.timings import TimingTable
from tunewright_kernels.vendors import is_vendor

# What the figures were taken on.
SAMPLED, LEFT_OUT, TUNED = "sampled", "left out", "tuned"
_SAMPLED_FOLDS, _TAUGHT_FOLDS, _PLAIN_FOLDS = 2, 5, 20
# With so many shapes, one fold judges well enough.
_MANY_SHAPES = 500
_MIN_FAMILIES = 50


def report(selector: Selector, step: Step = lambda _: None) -> dict[str, Any]:
    """Its accuracy as plain JSON. The oracle is the fastest of all our candidates, kept or not.

    `step` hears of the progress of each of the `held_out` trainings.
    """
    table, candidates = selector.own, selector.candidates
    vendors = [at for at, params in enumerate(candidates.profiles) if is_vendor(params)]
    ours = _without_vendors(selector.timed)
    judged_on, counts = _judged_shapes(ours)
    validation: CrossValidation | None
    if folds := held_out(selector):
        validation, kept = _validated(selector, ours, folds, step), np.ones(len(ours.shapes))
    else:
        validation = table.cross_validate()
        with np.errstate(invalid="ignore"):
            ours, counts = ours.only(~ours.is_sampled), counts[~ours.is_sampled]
            kept = np.fmin.reduce(ours.times, 1) / np.fmin.reduce(table.times, 1)
    # On a random sample everything was timed that may run, so `Library` would give way there too.
    may_give_way = counts & ours.is_sampled
    unseen = _judged(validation, kept, may_give_way)
    single = _judged(validation and validation.best_single, kept, may_give_way)
    shapes, tuned = [], _without_vendors(candidates)
    for row, shape in enumerate(table.shapes):
        best, vendor = _fastest(table.times[row]), _fastest(candidates.times[row, vendors])
        speedup = spread = None
        if best is not None and vendor is not None:
            speedup = float(candidates.times[row, vendors[vendor]] / table.times[row, best])
            spread = _spread_of(
                speedup, selector, row, table.profiles[best], candidates.profiles[vendors[vendor]]
            )
        shapes.append(
            {
                "sizes": dict(zip(table.size_names, shape, strict=True)),
                "weight": float(table.weights[row]),
                "profile": best,
                "failed": bool(np.isinf(tuned.times[row]).any() and _fastest(tuned.times[row]) is None),
                "time": None if best is None else float(table.times[row, best]),
                "unseen": None if np.isnan(unseen[row]) else float(unseen[row]),
                "best_single": None if np.isnan(single[row]) else float(single[row]),
                "vendor": None if vendor is None else candidates.profiles[vendors[vendor]]["vendor"],
                "vendor_time": None if vendor is None else float(candidates.times[row, vendors[vendor]]),
                "speedup": speedup,
                "speedup_spread": spread,
            }
        )
    return {
        "device": selector.device["kind"],
        "operation": selector.operation,
        "dtype": selector.dtype,
        "candidates": len(ours.profiles),
        "profiles": len(table.profiles),
        "pruning_loss": selector.subset[1],
        "sampled_shapes": int(selector.timed.usable().is_sampled.sum()),
        "judged_on": judged_on,
        "tried": int((counts & ~np.isnan(validation.fractions)).sum()) if validation else 0,
        "forest": _summary(unseen[counts], ours.weights[counts]),
        "best_single": _summary(single[counts], ours.weights[counts]),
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


def _spread_of(speedup: float, selector: Selector, row: int, ours: Params, theirs: Params) -> float | None:
    """None unless the two were timed side by side."""
    one, other = (selector.spreads.get((selector.problems[row], canonical(each))) for each in (ours, theirs))
    # A kernel's `spread` is its interquartile range over its median.
    return None if one is None or other is None else speedup * math.hypot(one, other) / 2


def held_out(selector: Selector) -> list[np.ndarray]:
    """For each training, a mask of the shapes that it goes without. None if a run has no random sample."""
    table = _without_vendors(selector.timed)
    works = np.isfinite(table.times).any(axis=1)
    judged_on, counts = _judged_shapes(table)
    if judged_on == SAMPLED:
        chosen = works & (counts | ~table.is_sampled)
        return [chosen & (np.cumsum(chosen) % _SAMPLED_FOLDS == fold) for fold in range(_SAMPLED_FOLDS)]
    if not table.is_recorded or works.sum() < 2:
        return []
    families = _families(table.sizes[works])
    count = min(_TAUGHT_FOLDS if selector.is_taught else _PLAIN_FOLDS, families.max() + 1)
    folds = np.full(len(works), -1)
    folds[works] = np.random.default_rng(table.seed).permutation(families.max() + 1)[families] % count
    return [folds == fold for fold in range(1 if works.sum() > _MANY_SHAPES else count)]


def _families(sizes: np.ndarray) -> np.ndarray:
    """Numbers the shapes. Those that differ only in one size, such as the batch, are held out together."""
    ways = [
        np.unique(np.delete(sizes, position, axis=1), axis=0, return_inverse=True)[1].ravel()
        for position in range(sizes.shape[1] if sizes.shape[1] > 1 else 0)
    ]
    return min((way for way in ways if way.max() >= _MIN_FAMILIES), key=np.max, default=np.arange(len(sizes)))


def _without_vendors(table: TimingTable) -> TimingTable:
    return table.keeping([at for at, params in enumerate(table.profiles) if not is_vendor(params)])


def _judged_shapes(table: TimingTable) -> tuple[str, np.ndarray]:
    """Profiles were found on tuned shapes and in auditions, and disputed shapes are no fair sample."""
    if table.purposes is not None and (drawn := table.purposes == "random").any():
        drawn &= np.isfinite(table.times).any(axis=1)
        if drawn.any():
            return SAMPLED, drawn
    return LEFT_OUT if table.is_recorded else TUNED, ~table.is_sampled


def _validated(
    selector: Selector, table: TimingTable, folds: list[np.ndarray], step: Step
) -> CrossValidation:
    """Both the profiles that are kept and the forest come from the other shapes alone."""
    scores = np.full(table.times.shape, -1.0)
    for unseen in folds:
        seen = table.only(~unseen)
        kept = own_subset(seen, selector.max_profiles)[0] if np.isfinite(seen.times).any() else [0]
        forest = forest_of(seen.keeping(kept), selector.is_taught, step)
        scores[np.ix_(unseen, np.array(kept))] = forest_scores(forest, table.sizes[unseen]) if forest else 1
    return judge(scores, np.where(np.any(folds, axis=0)[:, None], table.fractions, np.nan), table.weights)


def _fastest(times: np.ndarray) -> int | None:
    return int(np.nanargmin(times)) if np.isfinite(times).any() else None


def _judged(accuracy: Accuracy | None, kept: np.ndarray, may_give_way: np.ndarray) -> np.ndarray:
    """Each shape's fraction of the oracle; NaN where the pick has no time there to be judged by."""
    if accuracy is None:
        return np.full(len(kept), np.nan)
    return np.where(np.array(accuracy.gave_way) & ~may_give_way, np.nan, kept * accuracy.fractions)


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
