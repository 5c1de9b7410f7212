"""A job that asks only whether a kernel is right."""

from tunewright.core.trial import Job


class CheckOnly(Job):
    """It is not timed, and a problem that cannot be set up fails this job rather than the run."""
