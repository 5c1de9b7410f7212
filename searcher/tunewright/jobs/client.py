"""Searches that run on a cluster's head through Ray's Jobs API, so that this machine may go away."""

import base64
import io
import os
import re
import secrets
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tunewright.core.errors import InputError, TunewrightError
from tunewright.executors.pool import WAIT_VARIABLE, chosen_wait
from tunewright.executors.ray.cluster import importing_ray
from tunewright.jobs.bundle import pack, relocate

if TYPE_CHECKING:
    from tunewright.executors.ray.jobs import JobServer

# Jobs return nothing but their output, so a run folder comes back as a line of it.
ARCHIVE_MARK = "tunewright-archive:"
_ON_HEAD = "exec python -m tunewright.cli.on_head"
_POLL_SECONDS = 0.3
_FETCH_SECONDS = 600
_STOP_SECONDS = 30


class Jobs:
    """`address` is the dashboard's."""

    def __init__(self, address: str | None = None) -> None:
        self._address = address

    @cached_property
    def _server(self) -> "JobServer":
        with importing_ray():
            from tunewright.executors.ray.jobs import JobServer

        return JobServer(self._address)

    def submit(self, source: Path, overrides: Mapping[str, Any], profile: bool) -> str:
        """Starts the search in a file, or goes on with the run in a folder. Returns the job's name."""
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS)}
        if chosen_wait():
            variables[WAIT_VARIABLE] = os.environ[WAIT_VARIABLE]
        with tempfile.TemporaryDirectory(prefix="tunewright-") as scratch:
            archive = Path(scratch, "job.zip")
            search = pack(source, overrides, profile, archive)
            name = re.sub(r"[^A-Za-z0-9]+", "-", search)[:40].strip("-")
            job = f"{name or 'search'}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
            self._server.start(job, f"{_ON_HEAD} start {job}", archive, variables, search)
        return job

    def states(self) -> dict[str, str]:
        states = self._server.states().items()
        return {job: state for job, (command, state) in states if command.startswith(f"{_ON_HEAD} start")}

    def follow(self, job: str, show: Callable[[str], object]) -> tuple[str, int | None]:
        """Shows the job's output from its start to its end. Returns its state and exit status."""
        self._require_known(job)
        self._server.follow(job, show)
        if not (ending := self._ending_within(job, _STOP_SECONDS)):
            raise TunewrightError(f"the connection broke, and {job} goes on; follow it again")
        state, status, message = ending
        if state == "failed" and status is None:
            show(f"{message}\n")
        return state, status

    def stop(self, job: str) -> str:
        """Returns its state once it has ended."""
        self._require_known(job)
        self._server.stop(job)
        if not (ending := self._ending_within(job, 2 * _STOP_SECONDS)):
            raise TunewrightError(f"{job} was told to stop, and still runs; see `tunewright job list`")
        return ending[0]

    def fetch(self, job: str, out: Path) -> None:
        """Copies the run folder as it is now. It needs only the head's disk, not Ray's memory of the job."""
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*", job):
            raise InputError(f"`{job}` is no job's name; see `tunewright job list`")
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError("already holds files; choose another folder with --out", file=str(out))
        with zipfile.ZipFile(io.BytesIO(self._archive(job))) as packed:
            files_on_head = packed.comment.decode()
            try:
                packed.extractall(out)
            except OSError as error:
                message = f"cannot be written ({error.strerror}); choose another folder"
                raise InputError(message, file=str(out)) from None
        relocate(out, lambda path: path.removeprefix(files_on_head) or "/")

    def _archive(self, job: str) -> bytes:
        courier = f"fetch-{job}-{secrets.token_hex(4)}"
        self._server.start(courier, f"{_ON_HEAD} send {job}")
        if not (ending := self._ending_within(courier, _FETCH_SECONDS)):
            self._server.stop(courier)
            raise TunewrightError(f"the head did not send the run of {job} within {_FETCH_SECONDS} s")
        output = self._server.output(courier).strip()
        self._server.forget(courier)
        if ending[0] != "succeeded":
            raise TunewrightError((output or ending[2]).splitlines()[-1].removeprefix("error: "))
        return base64.b64decode(output.partition(ARCHIVE_MARK)[2].partition("\n")[0])

    def _require_known(self, job: str) -> None:
        if job not in self.states():
            raise InputError(
                f"the cluster knows no job `{job}`; see `tunewright job list`. "
                "A restarted head forgets its jobs, but `tunewright job fetch` still finds their runs"
            )

    def _ending_within(self, job: str, seconds: float) -> tuple[str, int | None, str] | None:
        deadline = time.monotonic() + seconds
        while not (ending := self._server.ending(job)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return ending
