"""Reads results that were measured earlier, by Tunewright or by another tuner."""

from tunewright.formats.recorded.results import Recorded, read_recorded

__all__ = ["Recorded", "read_recorded"]
