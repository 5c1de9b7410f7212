"""Ways to choose the next configuration."""

from tunewright.strategies.base import Strategy
from tunewright.strategies.genetic import Genetic
from tunewright.strategies.guided import Guided
from tunewright.strategies.simple import Grid, RandomSearch

STRATEGIES: dict[str, type[Strategy]] = {
    "grid": Grid,
    "random": RandomSearch,
    "genetic": Genetic,
    "guided": Guided,
}
