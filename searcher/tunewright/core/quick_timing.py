"""A job that asks only which of several kernels are the fast ones."""

from tunewright.core.checks import CheckOnly


class QuickTiming(CheckOnly):
    """They are checked, and timed in a few turns. A problem that cannot be set up fails only these jobs."""
