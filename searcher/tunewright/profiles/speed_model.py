"""One model over shape and profile, which predicts a profile's fraction of the best speed.

It sees how each profile's tiles fit a shape, so what it learns of one profile carries over to others.
It is too slow to ship, and teaches the forest that is.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from tunewright.core.parameters import is_number
from tunewright.core.values import canonical
from tunewright.profiles.tiles import Cut, parameter_tiles
from tunewright.profiles.timings import TimingTable

# Hears of each further share of a training that is done.
Step = Callable[[float], None]

_TREES = 32
# From this many timings on, boosting on histograms is both quicker and better than a forest.
_MANY_TIMINGS = 10_000
_MAX_PAIRS_OF_SIZES = 16
_MAX_PARAMETER_FITS = 32
_MAX_CODED_VALUES = 8
_MAX_CATEGORIES = 255
_ROWS_AT_ONCE = 200_000
# A first choice that does not apply costs a second try, and a slow one costs every call.
# So the chance of applying counts for less than the speed, and for less again after the first choice.
_CAUTION_OF_FIRST, _CAUTION_OF_OTHERS = 0.6, 0.1
_NO_CHANCE = 0.01


def parameter_columns(profiles: list[dict[str, Any]]) -> np.ndarray:
    """A row of numbers for each profile: its parameters that differ from another's."""
    columns = []
    for name in dict.fromkeys(name for params in profiles for name in params):
        values = [params.get(name) for params in profiles]
        texts = [canonical({name: value}) for value in values]
        if len(distinct := list(dict.fromkeys(texts))) < 2:
            continue
        if all(value is None or (is_number(value) and 0 <= value < np.inf) for value in values):
            columns.append([-1 if value is None else np.log2(1.0 + value) for value in values])
        elif len(distinct) <= _MAX_CODED_VALUES:
            columns += [[float(text == one) for text in texts] for one in distinct[len(distinct) == 2 :]]
    return np.array(columns, float).reshape(len(columns), len(profiles)).T


def _with_rivals(used: np.ndarray) -> list[np.ndarray]:
    """The used share of a tile, and that over the best of any profile, since speeds are relative too."""
    return [used, used / used.max(axis=1, keepdims=True)]


class SpeedModel:
    def __init__(
        self, table: TimingTable, step: Step = lambda _: None, *, for_opinions: bool = False
    ) -> None:
        """Some profile must have worked on each of the table's shapes. `opinions` need a plain forest."""
        self._seed, self._launch_tiles = table.seed, table.tiles
        sizes, fractions = table.sizes, table.fractions
        self._varying = np.flatnonzero(np.ptp(sizes, axis=0))
        # Two sizes by position, and 1 for their product or -1 for their ratio.
        self.pairs = self._telling_pairs(sizes, fractions)
        self._parameter_fits = self._fits_to_try(table)
        timed = fractions > 0 if table.has_telling_gaps else ~np.isnan(fractions)
        usual = np.nansum(fractions, axis=0) / np.maximum(timed.sum(axis=0), 1)
        self._usual = usual
        self._traits = np.column_stack([parameter_columns(table.profiles), usual, np.arange(len(usual))])
        rows = self._rows(sizes)
        known = timed.ravel()
        self._speed = self._regressor(known.sum(), rows.shape[1], for_opinions)
        self._speed.fit(rows[known], fractions.ravel()[known])
        step(0.3)
        self._screen = self._applies = None
        if table.has_telling_gaps and not known.all():
            self._screen = self._small_forest().fit(self._of_shape(sizes), timed)
            doubtful = known | (self._rough_chance(sizes) > _NO_CHANCE).ravel()
            self._applies = self._classifier(len(rows), rows.shape[1]).fit(rows[doubtful], known[doubtful])
        step(0.7)

    @property
    def cuts(self) -> list[tuple[Cut, ...]]:
        """The tiles whose fit it can see: each alone, and those of one profile's launches together."""
        found = [(Cut(at, int(tile)),) for at, tiles in self._parameter_fits for tile in tiles]
        for tiles in self._launch_tiles if self._launch_tiles is not None else ():
            finest = [Cut(int(at), int(tiles[at, 0])) for at in self._varying if tiles[at, 0] > 1]
            found += [*((cut,) for cut in finest), tuple(finest)]  # type: ignore[list-item]
        return [cuts for cuts in dict.fromkeys(found) if cuts and all(cut.tile > 1 for cut in cuts)]

    def scores(self, sizes: np.ndarray) -> np.ndarray:
        """By shape and profile, from 0 to 1. A profile that may not apply scores below its speed."""
        parts = np.array_split(sizes, 1 + len(sizes) * len(self._traits) // _ROWS_AT_ONCE)
        return np.vstack([self._scores(part) for part in parts if len(part)])

    def opinions(self, sizes: np.ndarray) -> np.ndarray:
        """By tree, shape and profile."""
        rows, trees = self._rows(sizes), self._speed.estimators_
        return np.array([tree.predict(rows) for tree in trees]).reshape(len(trees), len(sizes), -1)

    def _scores(self, sizes: np.ndarray) -> np.ndarray:
        rows = self._rows(sizes)
        if self._applies is None:
            return self._speed.predict(rows).reshape(len(sizes), -1).clip(1e-3, 1)
        speed, chance = np.tile(self._usual, (len(sizes), 1)), self._rough_chance(sizes)
        if (possible := chance > _NO_CHANCE).any():
            rows = rows[possible.ravel()]
            speed[possible] = self._speed.predict(rows).clip(1e-3, 1)
            chance[possible] = self._applies.predict_proba(rows)[:, -1]
        chance = chance.clip(_NO_CHANCE**2)
        is_first = np.eye(speed.shape[1], dtype=bool)[(speed * chance**_CAUTION_OF_FIRST).argmax(axis=1)]
        others = np.where(is_first, 0, speed * chance**_CAUTION_OF_OTHERS)
        return np.where(is_first, 1, 0.6 * others / others.max(axis=1, keepdims=True).clip(1e-9))

    def _rough_chance(self, sizes: np.ndarray) -> np.ndarray:
        """That each profile applies. Most are out of the question, and cost no more time."""
        assert self._screen
        return self._screen.predict(self._of_shape(sizes))

    def _of_shape(self, sizes: np.ndarray) -> np.ndarray:
        logs, sides = np.log2(sizes), sizes[:, self._varying]
        return np.column_stack(
            [
                np.log2(sides),
                logs.sum(axis=1),
                np.log2(sides & -sides).clip(max=7),  # how round each size is
                *(logs[:, one] + sign * logs[:, other] for one, other, sign in self.pairs),
            ]
        )

    def _rows(self, sizes: np.ndarray) -> np.ndarray:
        """The features of each shape with each profile. The last says which profile it is."""
        sides, blocks = sizes[:, self._varying], [self._of_shape(sizes)[:, None, :]]
        if self._launch_tiles is not None:
            tiles = self._launch_tiles[None, :, self._varying]
            pieces = np.ceil(sides[:, None, :, None] / tiles)
            filled = sides[:, None, :, None] / tiles
            used = (filled / pieces)[..., 0]
            blocks += [used, *_with_rivals(used.prod(axis=2, keepdims=True)), np.log2(pieces).sum(axis=2)]
            blocks += [np.log2(each[..., grain]) for each in (filled, tiles) for grain in (0, 1)]
        for position, tile in self._parameter_fits:
            filled = (sizes[:, [position]] / tile)[..., None]
            blocks += [*_with_rivals(filled / np.ceil(filled)), np.log2(filled)]
        blocks.append(self._traits[None])
        shape = len(sizes), len(self._traits)
        whole = [np.broadcast_to(block.astype(np.float32), (*shape, block.shape[2])) for block in blocks]
        return np.concatenate(whole, axis=2).reshape(shape[0] * shape[1], -1)

    def _fits_to_try(self, table: TimingTable) -> list[tuple[int, np.ndarray]]:
        """Where the launches do not say what cuts a size, any parameter may."""
        uncut = [int(at) for at in self._varying if table.tiles is None or (table.tiles[:, at] == 1).all()]
        fits = [(at, tiles) for at in uncut for tiles in parameter_tiles(table.profiles).T]

        def bearing(fit: tuple[int, np.ndarray]) -> float:
            filled = table.sizes[:, [fit[0]]] / fit[1]
            used, speed = filled / np.ceil(filled), table.fractions
            used -= used.mean(axis=0)
            return float(np.nansum(used * (speed - np.nanmean(speed))) / (np.linalg.norm(used) + 1e-9))

        return sorted(fits, key=bearing, reverse=True)[:_MAX_PARAMETER_FITS]

    def _telling_pairs(self, sizes: np.ndarray, fractions: np.ndarray) -> list[tuple[int, int, int]]:
        pairs = [(*pair, sign) for pair in combinations(self._varying.tolist(), 2) for sign in (1, -1)]
        if len(pairs) <= _MAX_PAIRS_OF_SIZES:
            return pairs
        logs = np.log2(sizes)
        values = np.column_stack(
            [*(logs[:, one] + sign * logs[:, other] for one, other, sign in pairs), logs]
        )
        worth = self._small_forest().fit(values, np.nan_to_num(fractions)).feature_importances_[: len(pairs)]
        return [pairs[at] for at in sorted(np.argsort(-worth)[:_MAX_PAIRS_OF_SIZES])]

    def _small_forest(self) -> Any:
        from sklearn.ensemble import ExtraTreesRegressor

        return ExtraTreesRegressor(10, max_features=0.3, min_samples_leaf=5, random_state=self._seed)

    def _regressor(self, timings: int, width: int, for_opinions: bool) -> Any:
        from sklearn.ensemble import (
            ExtraTreesRegressor,
            GradientBoostingRegressor,
            HistGradientBoostingRegressor,
            VotingRegressor,
        )

        forest = ExtraTreesRegressor(_TREES, max_features=0.5, min_samples_leaf=2, random_state=self._seed)
        if for_opinions:
            return forest
        if timings < _MANY_TIMINGS:
            boosted = GradientBoostingRegressor(
                max_depth=5, min_samples_leaf=5, max_features=0.25, subsample=0.7, random_state=self._seed
            )
            return VotingRegressor([("forest", forest), ("boosted", boosted)])
        return HistGradientBoostingRegressor(
            max_iter=100, learning_rate=0.15, max_leaf_nodes=63, **self._boosting(width)
        )

    def _classifier(self, cells: int, width: int) -> Any:
        from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

        if cells < _MANY_TIMINGS:
            return ExtraTreesClassifier(_TREES, max_features=0.5, min_samples_leaf=2, random_state=self._seed)
        return HistGradientBoostingClassifier(
            max_iter=80, learning_rate=0.2, max_leaf_nodes=127, l2_regularization=1, **self._boosting(width)
        )

    def _boosting(self, width: int) -> dict[str, Any]:
        which_profile = [width - 1] if len(self._traits) <= _MAX_CATEGORIES else None
        return {"categorical_features": which_profile, "early_stopping": False, "random_state": self._seed}
