"""Turns a T1 problem file, which other kernel tuners share, into a search file."""

from tunewright.config.t1.translation import import_t1

__all__ = ["import_t1"]
