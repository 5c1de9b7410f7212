"""An actor's log in the Ray dashboard: each trial's parameters and what came of it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

import ray
from ray._private import ray_constants

from tunewright.core.objective import Objective
from tunewright.core.trial import Epoch, Job, Outcome, describe

_SECONDS_PER_NAME = 0.5
_NAMES_IN_A_BURST = 100
_MAX_LENGTH = 200


def one_line(text: str) -> str:
    """Fit for a name in Ray, which takes only valid UTF-8 and reads its logs line by line."""
    shown = "".join(each if each.isprintable() else " " for each in text[: _MAX_LENGTH + 1])
    return shown if len(shown) <= _MAX_LENGTH else f"{shown[: _MAX_LENGTH - 1]}…"


class TaskNames:
    """Ray keeps counters for each task name for ever, so in a flood most trials share one."""

    def __init__(self, search: str, device: str) -> None:
        self._prefix = f"{search} [{device}]"
        self.shared = one_line(f"{self._prefix} trials")
        self._allowance, self._counted_at = float(_NAMES_IN_A_BURST), monotonic()
        self._label = ""
        self._name: str | None = None

    def of(self, label: str) -> str | None:
        """None for the shared name. The epochs of a trial come with the same label, and keep its name."""
        if label != self._label:
            now = monotonic()
            earned = (now - self._counted_at) / _SECONDS_PER_NAME
            self._allowance, self._counted_at = min(self._allowance + earned, _NAMES_IN_A_BURST), now
            self._label, self._name = label, None
            if self._allowance >= 1:
                self._allowance -= 1
                self._name = one_line(f"{self._prefix} {label}")
        return self._name


_MAX_LINE_LENGTH = 2_000


class TrialLog:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._jobs: Sequence[Job] = ()
        self._unlisted = 0
        # Filed under no job, these lines are not echoed to the terminal of a user's own Ray session.
        _write(f"{ray_constants.LOG_PREFIX_JOB_ID}{ray.JobID.nil().hex()}")

    def skip(self) -> None:
        """Ray relays every line to its head, which would slow a flood of trials."""
        self._unlisted += 1

    def count_skipped(self) -> None:
        if self._unlisted:
            _write(f"({self._unlisted} more came too fast to list; `tunewright trials` has them all)")
            self._unlisted = 0

    def start(self, label: str, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        _write(label)

    def reply(self, reply: Any) -> None:
        if isinstance(reply, Epoch):
            _write(f"  epoch {reply.number}: {describe(reply.metrics)}")
        elif isinstance(reply, list):
            for job, outcome in zip(self._jobs, reply, strict=True):
                self._outcome(job, self._objective.judge(outcome, job.params))
        else:
            _write(f"  {reply}")

    def _outcome(self, job: Job, outcome: Outcome) -> None:
        which = f"{describe(job.params)}: " if len(self._jobs) > 1 else ""
        where = f" on {job.problem}" if job.problem else ""
        result = outcome.error or describe(outcome.metrics)
        printed = (f"  | {line}" for line in outcome.log.splitlines())
        _write(*printed, f"  {which}{outcome.status}{where} in {outcome.seconds:.3g} s: {result}")


@contextmanager
def as_the_tasks_log() -> Iterator[None]:
    """Shows on the running task's page what is written meanwhile. Ray's own switch charges every task."""
    worker = ray._private.worker.global_worker
    before, worker._enable_record_actor_task_log = worker._enable_record_actor_task_log, True
    worker.record_task_log_start(worker.current_task_id, attempt_number=0)
    try:
        yield
    finally:
        worker.record_task_log_end(worker.current_task_id, attempt_number=0)
        worker._enable_record_actor_task_log = before


def _write(*lines: str) -> None:
    """To standard error, the tab that the dashboard opens on."""
    sys.stderr.write("".join(f"{' '.join(line[:_MAX_LINE_LENGTH].splitlines())}\n" for line in lines))
