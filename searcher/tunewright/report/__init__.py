"""Turns runs into one HTML page that needs nothing else."""

from tunewright.report.destination import write_report
from tunewright.report.page import render
from tunewright.report.source import Source

__all__ = ["Source", "render", "write_report"]
