"""Draws the shapes that a campaign's users may ask for: between the tuned ones, beyond them, and odd."""

import itertools

import numpy as np

# In doublings. Small sizes are cheap to time and change the winner most, so the range reaches further down.
_BELOW, _ABOVE = 4.0, 2.0
# The product of all sizes, and of any two, stands for the work and the memory that a shape takes.
_LESS_WORK, _MORE_WORK = 3.0, 1.0
_SHARE_ON_A_LINE, _SHARE_BEYOND = 0.2, 0.4


def nearby_shapes(tuned: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` rows. A size that is the same in all tuned shapes keeps its value."""
    logs = np.log2(tuned)
    low, high = logs.min(axis=0), logs.max(axis=0)
    size = 8 * count, tuned.shape[1]
    beyond = rng.uniform(np.maximum(low - _BELOW, -1), high + _ABOVE, size)
    drawn = np.where(rng.random(size) < _SHARE_BEYOND, beyond, rng.uniform(low, high, size))
    # A line through two tuned shapes keeps what they share, such as being square.
    start, end = logs[rng.integers(len(logs), size=(2, size[0]))]
    on_a_line = rng.random((size[0], 1)) < _SHARE_ON_A_LINE
    drawn = np.where(on_a_line, start + (end - start) * rng.uniform(-0.3, 1.3, (size[0], 1)), drawn)
    shapes = np.where(low < high, rounded(2**drawn, np.gcd.reduce(tuned), rng), tuned[0])
    work, tuned_work = np.log2(shapes).sum(axis=1), logs.sum(axis=1)
    fits = (work >= tuned_work.min() - _LESS_WORK) & (work <= tuned_work.max() + _MORE_WORK)
    fits &= _largest_pair(np.log2(shapes)) <= _largest_pair(logs).max() + _MORE_WORK
    return shapes[fits][:count]


def rounded(sizes: np.ndarray, steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Half of the rows are of any whole numbers. The others are round, or multiples of the `steps`."""
    power = 2 ** np.floor(np.log2(sizes))
    kinds = rng.choice(4, (len(sizes), 1), p=(0.5, 0.25, 0.15, 0.1))
    step = np.maximum(np.select([kinds == 1, kinds == 2, kinds == 3], [power / 4, power, steps], 1), 1)
    return (np.maximum(np.rint(sizes / step), 1) * step).astype(np.int64)


def _largest_pair(logs: np.ndarray) -> np.ndarray:
    pairs = [one + other for one, other in itertools.combinations(logs.T, 2)]
    return np.max(pairs or logs.T, axis=0)
