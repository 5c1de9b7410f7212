"""A Gaussian process of the merits, which says how much a candidate is expected to improve on the best.

Its covariance is a Matérn kernel over all parameters, plus a linear part for each parameter's separate
effect and each prior's opinion. scikit-learn's knows no groups of columns and no first guess at their
weights, and without those it overfits the few results of a search.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize
from scipy.special import erfcx
from threadpoolctl import ThreadpoolController

from tunewright.strategies.guided.features import Features
from tunewright.strategies.guided.landscape import Landscape
from tunewright.strategies.guided.merits import Merits

_JITTER = 1e-6
_FITTING_STEPS = 12
# How far, as a logarithm, the variances are expected to lie from their first guess.
_EFFECT_SPREAD, _VARIANCE_SPREAD = 1.0, 0.8
# An aspect that matters in the interplay is likely to have an effect of its own.
_EFFECT_FOLLOWS_WEIGHT = 0.5
# The priors together are first trusted this far. Results can raise that, or take it to nothing.
_TRUST, _TRUST_VARIANCE = 0.5, 0.15


class Inputs(NamedTuple):
    """A row for each point."""

    features: np.ndarray
    effects: np.ndarray
    # A column for each prior: the merit that it expects.
    opinions: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        return self.opinions.sum(axis=1) * _TRUST / max(self.opinions.shape[1], 1)


@dataclass(frozen=True)
class Relevance:
    """What matters in this space, as learnt from results."""

    column_weights: np.ndarray
    effect_variances: np.ndarray
    noise: float
    variance: float


def learn_relevance(inputs: Inputs, merits: Merits, features: Features, landscape: Landscape) -> Relevance:
    """The most probable one."""
    columns, effects, target = inputs.features, inputs.effects, merits.values - inputs.expected
    fixed = 1 + _TRUST_VARIANCE * inputs.opinions @ inputs.opinions.T + np.diag(merits.doubts + _JITTER)
    identity, aspects = np.eye(len(target)), len(features.weights)
    shares = features.weights / features.weights.sum()
    # The unknowns, in units of their spread: each aspect's weight and effect, all effects, noise, variance.
    spreads = np.array(
        [landscape.weight_spread] * aspects
        + [_EFFECT_SPREAD] * (aspects + 1)
        + [landscape.noise_spread, _VARIANCE_SPREAD]
    )

    def relevance_at(unknowns: np.ndarray) -> Relevance:
        logs = unknowns * spreads
        weights = features.weights * np.exp(logs[:aspects])
        sizes = shares * np.exp(logs[aspects:-3] + logs[-3] + _EFFECT_FOLLOWS_WEIGHT * logs[:aspects])
        return Relevance(
            weights[features.groups],
            sizes[features.effect_groups] * landscape.effect_variance,
            landscape.noise * np.exp(logs[-2]),
            np.exp(logs[-1]),
        )

    def loss_and_gradient(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        guess = relevance_at(unknowns)
        scaled = columns * np.sqrt(guess.column_weights)
        interplay, slope = _matern(scaled, scaled, smooth=landscape.smooth)
        separate = (effects * guess.effect_variances) @ effects.T
        whitener = _whitener(guess.variance * interplay + separate + fixed + guess.noise * identity)
        inverse = whitener.T @ whitener
        solved = inverse @ target
        sensitivity = inverse - np.outer(solved, solved)
        pull = -guess.variance * sensitivity * slope
        by_column = pull.sum(axis=1) @ scaled**2 - (scaled * (pull @ scaled)).sum(axis=0)
        by_effect = (effects * (sensitivity @ effects)).sum(axis=0) * guess.effect_variances / 2
        by_aspect = np.bincount(features.effect_groups, by_effect, aspects)
        gradient = [
            *np.bincount(features.groups, by_column) + _EFFECT_FOLLOWS_WEIGHT * by_aspect,
            *by_aspect,
            by_aspect.sum(),
            guess.noise * sensitivity.trace() / 2,
            guess.variance * (sensitivity * interplay).sum() / 2,
        ]
        loss = target @ solved / 2 - np.log(whitener.diagonal()).sum() + unknowns @ unknowns / 2
        return loss, gradient * spreads + unknowns

    found = minimize(
        loss_and_gradient,
        np.zeros(len(spreads)),
        jac=True,
        bounds=[(-4, 4)] * len(spreads),
        options={"maxiter": _FITTING_STEPS},
    )
    return relevance_at(found.x)


class _Scaled(NamedTuple):
    stationary: np.ndarray
    linear: np.ndarray


class Posterior:
    """Running trials are taken to turn out as predicted, so that the next one looks elsewhere."""

    def __init__(
        self, relevance: Relevance, landscape: Landscape, known: Inputs, merits: Merits, running: Inputs
    ) -> None:
        self._relevance, self._landscape = relevance, landscape
        self._rows = self._scaled(Inputs(*map(np.vstack, zip(known, running, strict=True))))
        noises = np.pad(merits.doubts, (0, len(running.features))) + relevance.noise + _JITTER
        self._whitener = _whitener(self._covariance(self._rows, self._rows) + np.diag(noises))
        count = len(merits.values)
        white = self._whitener[:count, :count] @ (merits.values - known.expected)
        self._solved = white @ self._whitener[:count]
        believed = self._covariance(self._scaled(running), self._rows) @ self._solved + running.expected
        self._best = believed.max(initial=merits.values.max())

    def promise(self, candidates: Inputs) -> np.ndarray:
        """The logarithm of the expected improvement."""
        _, mean, variance, _ = self._predicted(candidates)
        return self._log_improvement(mean, variance, self._best)

    def in_turn(self, candidates: Inputs) -> Iterator[int]:
        """The most promising one, then the most promising while that one runs, and so on."""
        rows, mean, variance, white = self._predicted(candidates)
        covariance = self._covariance(rows, rows) - white @ white.T
        best, is_taken = self._best, np.zeros(len(mean), bool)
        while not is_taken.all():
            chosen = int(np.where(is_taken, -np.inf, self._log_improvement(mean, variance, best)).argmax())
            yield chosen
            is_taken[chosen], best = True, max(best, mean[chosen])
            shared = covariance[chosen] / np.sqrt(max(variance[chosen], 0) + self._relevance.noise + _JITTER)
            covariance -= np.outer(shared, shared)
            variance = covariance.diagonal()

    def _predicted(self, inputs: Inputs) -> tuple[_Scaled, np.ndarray, np.ndarray, np.ndarray]:
        rows = self._scaled(inputs)
        shared = self._covariance(rows, self._rows)
        white = shared @ self._whitener.T
        variance = self._relevance.variance + 1 + _squares(rows.linear) - _squares(white)
        return rows, shared @ self._solved + inputs.expected, variance, white

    def _log_improvement(self, mean: np.ndarray, variance: np.ndarray, best: float) -> np.ndarray:
        deviation = np.sqrt(np.maximum(variance, 1e-12)) * self._landscape.caution
        # Far ahead, the improvement is the lead itself. `erfcx` keeps the far tail behind from being all 0.
        lead = (mean - best) / deviation
        near = np.clip(lead, -1e4, 10)
        tail = np.log((2 * np.pi) ** -0.5 + near * erfcx(-near / 2**0.5) / 2) - near**2 / 2
        return np.log(deviation) + tail + np.log(np.maximum(lead / 10, 1))

    def _scaled(self, inputs: Inputs) -> _Scaled:
        effects = inputs.effects * np.sqrt(self._relevance.effect_variances)
        return _Scaled(
            inputs.features * np.sqrt(self._relevance.column_weights),
            np.hstack([effects, inputs.opinions * _TRUST_VARIANCE**0.5]),
        )

    def _covariance(self, left: _Scaled, right: _Scaled) -> np.ndarray:
        interplay, _ = _matern(left.stationary, right.stationary, smooth=self._landscape.smooth)
        return self._relevance.variance * interplay + left.linear @ right.linear.T + 1


def one_thread() -> AbstractContextManager[Any]:
    """More threads gain nothing at these sizes, and would spin while a kernel is being timed."""
    return _thread_pools().limit(limits=1)


_thread_pools = cache(ThreadpoolController)


def _matern(left: np.ndarray, right: np.ndarray, *, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Matérn 5/2 or else 3/2 between each two rows, and how fast it falls with the squared distance."""
    order = 5 if smooth else 3
    squares = left @ (-2 * order * right.T)
    squares += order * _squares(left)[:, None]
    squares += order * _squares(right)
    distances = np.sqrt(np.maximum(squares, 0, out=squares))
    decay = np.exp(-distances)
    rough = (1 + distances) * decay
    return (rough + squares * decay / 3, rough * (5 / 6)) if smooth else (rough, decay * 1.5)


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """The inverse of its Cholesky factor."""
    return lapack.dtrtri(cholesky(covariance, lower=True, check_finite=False), lower=True)[0]


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)
