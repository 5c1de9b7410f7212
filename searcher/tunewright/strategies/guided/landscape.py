"""What `guided` expects of a space before any result says otherwise."""

from dataclasses import dataclass

from tunewright.core.space import Space

# In a longer range only a value's place counts; longer lists of choices share their columns.
LONG_RANGE = 64


@dataclass(frozen=True)
class Landscape:
    # Whether results change gradually. Their sizes then say more than their order.
    smooth: bool
    opening_trials: int
    # How much the distance between two values is expected to matter, in a short and in a long range.
    place_weight: float
    range_weight: float
    # The variances of the parameters' separate effects together, and of noise. Their interplay has 1.
    effect_variance: float
    noise: float
    # How far, as a logarithm, a weight and the noise are expected to lie from their first guess.
    weight_spread: float
    noise_spread: float
    # A model that is fitted to few results is too sure of itself, so its deviations are widened by this.
    caution: float
    # How many children are bred from the best results, and how often the most promising are bred again.
    children: int
    refinements: int
    # After this many trials without gain, every other one looks outside the best result's region.
    stalled_trials: int


# Rates and penalties, whose best values often lie at the end of a range.
SMOOTH = Landscape(
    smooth=True,
    opening_trials=5,
    place_weight=1.0,
    range_weight=1.0,
    effect_variance=2.5,
    noise=0.003,
    weight_spread=1.5,
    noise_spread=2.0,
    caution=1.25,
    children=200,
    refinements=2,
    stalled_trials=12,
)
# Lists of sizes and switches, in which neighbours can differ by a cliff.
RUGGED = Landscape(
    smooth=False,
    opening_trials=10,
    place_weight=0.5,
    range_weight=4.0,
    effect_variance=0.0,
    noise=0.02,
    weight_spread=0.8,
    noise_spread=0.8,
    caution=1.0,
    children=400,
    refinements=0,
    stalled_trials=6,
)


def landscape_of(space: Space) -> Landscape:
    long_ranges = (domain for domain in space.domains if domain.ordered and domain.count > LONG_RANGE)
    return SMOOTH if any(isinstance(domain.value(1), float) for domain in long_ranges) else RUGGED
