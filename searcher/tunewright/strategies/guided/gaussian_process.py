"""A Gaussian process that says how much each candidate is expected to improve on the best so far."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Kernel
from threadpoolctl import ThreadpoolController

from tunewright.core.score import Score

# Results in about the worst third count as equally bad: how bad is not worth modelling.
_FLOOR = -0.5
_EXPECTED_NOISE = 0.02
_JITTER = 1e-4
# How far, as a logarithm, a weight is expected to lie from its first guess.
_WEIGHT_SPREAD = 0.8
_FITTING_STEPS = 12
# The priors together are first trusted this far. Results can raise that, or take it to nothing.
_TRUST, _TRUST_VARIANCE = 0.5, 0.15


@dataclass(frozen=True)
class Inputs:
    features: np.ndarray
    # A column for each prior: the merit that it expects.
    opinions: np.ndarray

    @property
    def expected(self) -> np.ndarray:
        return self.opinions.sum(axis=1) * _TRUST / max(self.opinions.shape[1], 1)


@dataclass(frozen=True)
class Relevance:
    """What matters in this space, as learnt from results."""

    column_weights: np.ndarray
    noise: float
    variance: float


def merits(costs: Sequence[float] | np.ndarray) -> np.ndarray:
    """Higher is better. Only the order counts, so neither a metric's scale nor its outliers do."""
    return np.maximum(-ndtri((rankdata(costs) - 0.5) / len(costs)), _FLOOR)


def standardised_merits(scores: Sequence[Score | None], emphasis: np.ndarray) -> np.ndarray:
    """`emphasis` has a weight for each objective, and so picks a part of the Pareto front."""
    places = np.full(len(scores), np.inf)
    if known := [index for index, score in enumerate(scores) if score]:
        ranks = rankdata([score.costs for score in scores if score], axis=0) * emphasis
        combined = ranks.max(axis=1) + 0.05 * ranks.sum(axis=1)
        shortfalls = rankdata([score.shortfall for score in scores if score], "dense")
        places[known] = shortfalls + combined / (combined.max() + 1)
    merit = merits(places)
    return (merit - merit.mean()) / (merit.std() + 1e-12)


def learn_relevance(inputs: Inputs, merit: np.ndarray, groups: np.ndarray, guess: np.ndarray) -> Relevance:
    """The most probable weight of each group of columns.

    scikit-learn's own fitting knows no groups and no first guess, and without those it overfits
    the few results of a search.
    """
    columns, target = inputs.features, merit - inputs.expected
    linear = _linear_part(inputs.opinions, inputs.opinions)
    start = np.log([*guess, _EXPECTED_NOISE, 1])
    identity = np.eye(len(target))

    def loss_and_gradient(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights, (noise, variance) = np.exp(logs[:-2])[groups], np.exp(logs[-2:])
        scaled = columns * np.sqrt(weights)
        distances = _distances(scaled, scaled)
        decay = variance * np.exp(-distances)
        smooth = (1 + distances) * decay
        factor = cho_factor(smooth + linear + (noise + _JITTER) * identity, check_finite=False)
        inverse = cho_solve(factor, identity, check_finite=False)
        solved = inverse @ target
        sensitivity = inverse - np.outer(solved, solved)
        pull = -1.5 * sensitivity * decay
        by_column = (pull.sum(axis=1) @ columns**2 - (columns * (pull @ columns)).sum(axis=0)) * weights
        gradient = [
            *np.bincount(groups, by_column),
            noise * sensitivity.trace() / 2,
            (sensitivity * smooth).sum() / 2,
        ]
        strayed = (logs - start) / _WEIGHT_SPREAD
        loss = target @ solved / 2 + np.log(factor[0].diagonal()).sum() + strayed @ strayed / 2
        return loss, gradient + strayed / _WEIGHT_SPREAD

    bounds = [(log - 7, log + 7) for log in start]
    options = {"maxiter": _FITTING_STEPS}
    found = np.exp(minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options).x)
    return Relevance(found[:-2][groups], *found[-2:])


@config_context(assume_finite=True, skip_parameter_validation=True)
def expected_improvement(
    relevance: Relevance, known: Inputs, merit: np.ndarray, running: Inputs, candidates: Inputs, slack: float
) -> np.ndarray:
    """Over the best merit less `slack`."""

    def matrix(inputs: Inputs) -> np.ndarray:
        return np.hstack([inputs.opinions, inputs.features * np.sqrt(relevance.column_weights)])

    kernel = _Similarity(relevance.variance, known.opinions.shape[1])
    model = GaussianProcessRegressor(kernel, alpha=relevance.noise + _JITTER, optimizer=None)
    rows, target, best = matrix(known), merit - known.expected, merit.max()
    model.fit(rows, target)
    if len(running.features):
        # Running trials are taken to turn out as predicted, so that the next one looks elsewhere.
        believed = model.predict(matrix(running))
        best = max(best, (believed + running.expected).max())
        model.fit(np.vstack([rows, matrix(running)]), np.concatenate([target, believed]))
    mean, deviation = model.predict(matrix(candidates), return_std=True)
    deviation = np.maximum(deviation, 1e-6)
    lead = (mean + candidates.expected - best + slack) / deviation
    return deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))


def one_thread() -> AbstractContextManager[Any]:
    """More threads gain nothing at these sizes, and would spin while a kernel is being timed."""
    return _thread_pools().limit(limits=1)


_thread_pools = cache(ThreadpoolController)


class _Similarity(Kernel):
    """Matérn 3/2 in the features, plus a linear part in the first columns, which hold the opinions."""

    def __init__(self, variance: float, opinions: int) -> None:
        self.variance, self.opinions = variance, opinions

    def __call__(self, X: np.ndarray, Y: np.ndarray | None = None, eval_gradient: bool = False) -> np.ndarray:
        Y, split = X if Y is None else Y, self.opinions
        distances = _distances(X[:, split:], Y[:, split:])
        return self.variance * (1 + distances) * np.exp(-distances) + _linear_part(X[:, :split], Y[:, :split])

    def diag(self, X: np.ndarray) -> np.ndarray:
        return self.variance + 1 + _TRUST_VARIANCE * (X[:, : self.opinions] ** 2).sum(axis=1)

    def is_stationary(self) -> bool:
        return not self.opinions


def _linear_part(left: np.ndarray, right: np.ndarray) -> np.ndarray | float:
    return 1 + _TRUST_VARIANCE * left @ right.T if left.shape[1] else 1.0


def _distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between each two rows, times the root of 3 that the Matérn kernel wants."""
    squares = left @ (-6 * right.T)
    squares += 3 * (left**2).sum(axis=1)[:, None]
    squares += 3 * (right**2).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
