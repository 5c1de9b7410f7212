"""An actor's log in the Ray dashboard: each trial's parameters and what came of it."""

import sys
from collections.abc import Sequence
from typing import Any

import ray
from ray._private import ray_constants

from tunewright.core.objective import Objective
from tunewright.core.trial import Epoch, Job, Outcome, describe

_MAX_LINE_LENGTH = 2_000


class TrialLog:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._jobs: Sequence[Job] = ()
        # Filed under no job, these lines are not echoed to the terminal of a user's own Ray session.
        _write(_line(f"{ray_constants.LOG_PREFIX_JOB_ID}{ray.JobID.nil().hex()}"))
        # Ray then shows each task its own part of the log.
        ray._private.worker.global_worker._enable_record_actor_task_log = True

    def start(self, label: str, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        _write(_line(label))

    def reply(self, reply: Any, *, in_full: bool) -> None:
        """`in_full` adds what the trial printed, which over a flood of trials would fill the disk."""
        if isinstance(reply, Epoch):
            _write(_line(f"  epoch {reply.number}: {describe(reply.metrics)}"))
        elif isinstance(reply, list):
            for job, outcome in zip(self._jobs, reply, strict=True):
                self._outcome(job, self._objective.judge(outcome, job.params), in_full)
        else:
            _write(_line(f"  {reply}"))

    def _outcome(self, job: Job, outcome: Outcome, in_full: bool) -> None:
        printed = outcome.log.splitlines() if in_full else []
        which = f"{describe(job.params)}: " if len(self._jobs) > 1 else ""
        where = f" on {job.problem}" if job.problem else ""
        result = outcome.error or describe(outcome.metrics)
        _write(
            "".join(_line(f"  | {line}") for line in printed)
            + _line(f"  {which}{outcome.status}{where} in {outcome.seconds:.3g} s: {result}")
        )


def _line(text: str) -> str:
    return f"{' '.join(text[:_MAX_LINE_LENGTH].splitlines())}\n"


def _write(text: str) -> None:
    """To standard error, the tab that the dashboard opens on."""
    sys.stderr.write(text)
