"""Stands in for the part of CuPy that Tunewright uses, on the simulated GPU. It has no arrays."""

from . import cuda

__all__ = ["cuda"]
