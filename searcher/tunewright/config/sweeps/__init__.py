"""Turns a Weights & Biases sweep file into a search file."""

from tunewright.config.sweeps.translation import import_sweep, is_sweep

__all__ = ["import_sweep", "is_sweep"]
