"""Tunewright's strategies for a `tune.Tuner` of your own."""

from tunewright.tune.searcher import Searcher

__all__ = ["Searcher"]
