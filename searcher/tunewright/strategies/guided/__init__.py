"""The default strategy: a model of the results so far chooses what to try."""

from tunewright.strategies.guided.strategy import Guided

__all__ = ["Guided"]
