"""Turns runs into one HTML page that needs nothing else."""

from tunewright.report.page import render, write_report
from tunewright.report.results import ReportedResults

__all__ = ["ReportedResults", "Source", "render", "write_report"]

Source = ReportedResults  # its released name
