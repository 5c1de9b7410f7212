"""A search's entry on the dashboard's Overview and Jobs pages: its progress, its failures and how it ended.

Ray shows a driver's job only as running or succeeded. A submitted job has a record with a status, a message
and a log, so a search keeps such a record of its own, or writes its progress into the one that it has.
"""

import json
import os
import secrets
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tunewright.core.objective import Objective, competes
from tunewright.core.reaper import Watchdog
from tunewright.core.tally import Tally
from tunewright.core.trial import Status, Trial, describe, text_of
from tunewright.core.workers import Observer
from tunewright.executors.ray import compat
from tunewright.executors.ray.dashboard import failure_line, job_slug, one_line
from tunewright.ledger.metadata import view_command

JOB_CONFIG_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
SUBMISSION_KEY = "job_submission_id"
_SECONDS_BETWEEN_UPDATES, _SILENT_SECONDS, _CLOSE_SECONDS, _LAST_TRIES = 1.0, 6.0, 8.0, 3
_KILLED = "The search was killed. Its finished trials are recorded, and `tunewright resume` goes on."


class JobPage(Observer):
    """A trial only adds to a count, which a thread passes on to Ray."""

    def __init__(self, search: str) -> None:
        submitted = json.loads(os.environ.get(JOB_CONFIG_VARIABLE, "{}")).get("metadata") or {}
        self._is_submitted = SUBMISSION_KEY in submitted
        self._job: str = submitted.get(SUBMISSION_KEY) or f"{job_slug(search)}-{secrets.token_hex(3)}"
        self._search, self._began_ms = one_line(search), int(time.time() * 1000)
        self._tally: Tally | None = None
        self._is_searching = False
        # A campaign runs trials between its searches too.
        self._latest_aside: Trial | None = None
        self._count, self._any_succeeded, self._view = 0, False, ""
        self._unlogged: deque[str] = deque()

    @property
    def metadata(self) -> dict[str, str]:
        """What ties a new Ray session to the record. Without a record, that would hide its job."""
        link = {SUBMISSION_KEY: self._job} if compat.has_job_records() else {}
        return {"job_name": self._search, **link}

    def follow(self, folder: Path, recorded: Mapping[Status, int]) -> None:
        self._count, self._any_succeeded = sum(recorded.values()), bool(recorded.get(Status.OK))
        self._view = (
            f"For charts and every trial, on {os.uname().nodename}: {view_command(folder.absolute())}"
        )
        self.notice("The bar above counts Ray's tasks, and not trials. Each failed trial is listed here.")
        self.notice(self._view)

    def notice(self, text: str) -> None:
        self._unlogged.append(text)

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        self._tally, self._latest_aside = Tally(title, total, objective, earlier), None
        self._is_searching = True

    def trial(self, trial: Trial) -> None:
        self._count += 1
        self._any_succeeded |= trial.ok and competes(trial)
        if trial.error:
            self.notice(failure_line(trial.number, trial.params, trial.problem, trial.status, trial.error))
        if self._tally and self._is_searching:
            self._tally.add(trial)
        elif trial.problem:
            self._latest_aside = trial

    def end(self) -> None:
        self._is_searching = False
        self.notice(self._headline())

    def revised(self, best: Trial | None) -> None:
        if self._tally:
            self._tally.best = best

    @contextmanager
    def shown(self, *, outlives_us: bool) -> Iterator[None]:
        """Needs a connected session. `outlives_us` says whether its cluster stays if this process dies."""
        import ray

        context, ended = ray.get_runtime_context(), threading.Event()
        self._heard_at = time.monotonic()
        self._address, self._node = context.gcs_address, context.get_node_id()
        self._ending: tuple[str, str] = "SUCCEEDED", ""
        thread = threading.Thread(target=self._publish_until, args=[ended], name="job page", daemon=True)
        with ExitStack() as stack:
            if outlives_us and not self._is_submitted:
                command = [sys.executable, "-P", "-m", __name__, self._address, self._job]
                stack.enter_context(closing(Watchdog(command)))
            thread.start()
            try:
                yield
                if self._view and not self._has_a_winner():
                    self._ending = "FAILED", "No trial succeeded, or none meets `require`."
            except KeyboardInterrupt:
                self._ending = "STOPPED", "Interrupted."
                raise
            except BaseException as error:
                self._ending = "FAILED", text_of(error) or type(error).__name__
                raise
            finally:
                ended.set()
                # With its head lost, Ray soon ends the process, and the search must say why before that.
                thread.join(_CLOSE_SECONDS if time.monotonic() - self._heard_at < _SILENT_SECONDS else 0)

    def _has_a_winner(self) -> bool:
        if self._tally and self._tally.objective.require:
            return self._tally.best is not None
        return self._any_succeeded

    def _publish_until(self, ended: threading.Event) -> None:
        while not ended.is_set():
            if self._publish("RUNNING", "") is not False:
                self._heard_at = time.monotonic()
            ended.wait(_SECONDS_BETWEEN_UPDATES)
        self.notice(self._ending[1])
        # No later update would make up for this one.
        for _ in range(_LAST_TRIES):
            if self._publish(*self._ending) is not False:
                break

    def _publish(self, status: str, cause: str) -> bool | None:
        lines = [self._unlogged.popleft() for _ in range(len(self._unlogged))]
        # The Jobs page has room for the message's first few words.
        parts = [cause, self._progress()]
        if self._tally and (best := self._tally.best) and not self._latest_aside:
            parts.append(f"Best is trial {best.number}: {describe(best.params)}")
        fields: dict[str, object] = {"message": "\n".join(filter(None, [*parts, self._view]))}
        if not self._is_submitted:  # or Ray records the rest, and the search's output is the log
            compat.add_to_job_log(self._job, "".join(f"{line}\n" for line in lines if line))
            fields |= {
                "status": status,
                # This is what the Overview page shows of a job.
                "entrypoint": self._headline(),
                # As its first job is submitted, Ray takes the record for one whose supervisor has died.
                "error_type": None,
                "metadata": {"job_name": self._search},
                "driver_node_id": self._node,
                "start_time": self._began_ms,
                "end_time": None if status == "RUNNING" else int(time.time() * 1000),
            }
        return compat.update_job_record(self._job, fields)

    def _headline(self) -> str:
        return one_line(f"{self._search}: {self._progress()}")

    def _progress(self) -> str:
        if aside := self._latest_aside:
            return f"{self._count} trials done, the latest on {aside.problem}"
        if tally := self._tally:
            which = "" if one_line(tally.title) == self._search else f" on {tally.title}"
            return f"{tally.summary(self._is_searching)}{which}"
        return "no trial yet"


if __name__ == "__main__":
    fields = {"status": "FAILED", "message": _KILLED, "end_time": int(time.time() * 1000)}
    compat.update_job_record(sys.argv[2], fields, address=sys.argv[1])
