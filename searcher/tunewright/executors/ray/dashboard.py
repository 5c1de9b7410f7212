"""What the Ray dashboard shows of a search: the names of its tasks, and each actor's log of its trials."""

import re
import sys
from collections.abc import Sequence
from time import monotonic

from tunewright.core.objective import Objective
from tunewright.core.trial import Job, Outcome, Params, Problem, Status, describe
from tunewright.executors.ray import compat
from tunewright.executors.worker.host import News, Reply

_SECONDS_PER_NAME = 0.5
_NAMES_IN_A_BURST = 100
_MAX_LENGTH = 200
_MAX_LINE_LENGTH = 2_000


def one_line(text: str) -> str:
    """Fit for a name in Ray, which takes only valid UTF-8 and reads its logs line by line."""
    shown = "".join(each if each.isprintable() else " " for each in text[: _MAX_LENGTH + 1])
    return shown if len(shown) <= _MAX_LENGTH else f"{shown[: _MAX_LENGTH - 1]}…"


def job_slug(search: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", search)[:40].strip("-") or "search"


def failure_line(number: int, params: Params, problem: Problem | None, status: Status, error: str) -> str:
    where = f" on {problem}" if problem else ""
    return " ".join(f"trial {number} {status}{where} ({describe(params)}): {error}".splitlines())


class TrialFailed(Exception):
    """Has Ray show a task as failed. The driver goes on with the reply."""

    reply: Reply


class TaskNames:
    """Names each trial's task. Ray keeps counters for each name for ever, so in a flood most share one."""

    def __init__(self, search: str, device: str) -> None:
        self._prefix = f"{search} [{device}]"
        self.shared = one_line(f"{self._prefix} trials")
        self._allowance, self._counted_at = float(_NAMES_IN_A_BURST), monotonic()
        self._label = ""
        self._name: str | None = None

    def of(self, label: str) -> str | None:
        """The task's own name, or None for the shared one. A trial's epochs have its label and its name."""
        if label != self._label:
            now = monotonic()
            earned = (now - self._counted_at) / _SECONDS_PER_NAME
            self._allowance, self._counted_at = min(self._allowance + earned, _NAMES_IN_A_BURST), now
            self._label, self._name = label, None
            if self._allowance >= 1:
                self._allowance -= 1
                self._name = one_line(f"{self._prefix} {label}")
        return self._name


_writes_the_log = compat.optional("The dashboard's log of trials is incomplete")


class TrialLog:
    """Writes each trial's parameters and outcome to the actor's log."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._jobs: Sequence[Job] = ()
        self._unlisted = 0
        # Filed under no job, these lines are not echoed to the terminal of a user's own Ray session.
        if marker := compat.no_job_marker():
            _write(marker)

    def skip(self, jobs: Sequence[Job]) -> None:
        """Only counts a trial. Ray relays every line to its head, which would slow a flood of them."""
        self._jobs = jobs
        self._unlisted += 1

    def count_skipped(self) -> None:
        if self._unlisted:
            _write(f"({self._unlisted} more came too fast to list; `tunewright trials` has them all)")
            self._unlisted = 0

    def start(self, label: str, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        _write(label)

    def failure(self, reply: Reply) -> str | None:
        """Writes and returns the line of a trial that has failed, in a flood too."""
        outcomes = reply.outcomes if isinstance(reply, News) else reply
        if not isinstance(outcomes, list) or (job := self._jobs[0]).number is None:
            return None
        if not (error := (outcome := self._objective.judge(outcomes[0], job.params)).error):
            return None
        _write(line := failure_line(job.number, job.params, job.problem, outcome.status, error))
        return line

    @_writes_the_log
    def reply(self, reply: Reply) -> None:
        if isinstance(reply, News):
            if epochs := reply.epochs:
                _write(f"  epoch {epochs.first + len(epochs.metrics)}: {describe(epochs.metrics[-1])}")
            if reply.outcomes:
                self.reply(reply.outcomes)
        elif isinstance(reply, list):
            for job, outcome in zip(self._jobs, reply, strict=True):
                self._outcome(job, self._objective.judge(outcome, job.params))
        else:
            _write(f"  {reply}")

    def _outcome(self, job: Job, outcome: Outcome) -> None:
        which = f"{describe(job.params)}: " if len(self._jobs) > 1 else ""
        where = f" on {job.problem}" if job.problem else ""
        _write(*(f"  | {line}" for line in outcome.log.splitlines()))
        if job.number is None or not outcome.error:  # or `failure` tells of it
            result = outcome.error or describe(outcome.metrics)
            _write(f"  {which}{outcome.status}{where} in {outcome.seconds:.3g} s: {result}")


@_writes_the_log
def _write(*lines: str) -> None:
    """To standard error, the tab that the dashboard opens on."""
    sys.stderr.write("".join(f"{' '.join(line[:_MAX_LINE_LENGTH].splitlines())}\n" for line in lines))
