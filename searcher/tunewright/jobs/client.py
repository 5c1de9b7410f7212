"""Searches that run on a cluster's head through Ray's Jobs API, so that this machine may go away."""

import logging
import os
import re
import secrets
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from tunewright.core.errors import InputError, TunewrightError
from tunewright.executors.pool import WAIT_VARIABLE, chosen_wait
from tunewright.executors.ray.cluster import importing_ray
from tunewright.executors.ray.dashboard import job_slug
from tunewright.jobs.bundle import Repairs, pack, relocate
from tunewright.jobs.homes import RUN
from tunewright.jobs.transfer import MAX_FETCH_BYTES, Answered, Receiver

if TYPE_CHECKING:
    from tunewright.executors.ray.jobs import JobServer

# Ray's dashboard takes 100 MB in one upload, so a larger archive goes in pieces of this name.
PIECE, PIECE_BYTES = "piece", 90_000_000
_ON_HEAD = "exec python -m tunewright.cli.on_head"
_POLL_SECONDS = 0.3
_STOP_SECONDS = 30


@dataclass(frozen=True)
class Listed:
    state: str
    # Its run's folder on the head, if Ray has forgotten the job.
    kept_in: str | None = None


class Jobs:
    """`address` is the dashboard's."""

    def __init__(self, address: str | None = None) -> None:
        self._address = address

    @cached_property
    def _server(self) -> "JobServer":
        with importing_ray():
            from tunewright.executors.ray.jobs import JobServer

        return JobServer(self._address)

    def submit(
        self, source: Path, overrides: Mapping[str, Any], profile: bool, repairs: Repairs | None = None
    ) -> str:
        """Starts the search in a file, or goes on with the run in a folder. Returns the job's name."""
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS)}
        if chosen_wait():
            variables[WAIT_VARIABLE] = os.environ[WAIT_VARIABLE]
        with tempfile.TemporaryDirectory(prefix="tunewright-") as scratch:
            archive = Path(scratch, "job.zip")
            search = pack(source, overrides, profile, archive, repairs)
            job = f"{job_slug(search)}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
            with archive.open("rb") as whole:
                # The last piece goes with the job itself.
                while archive.stat().st_size - whole.tell() > PIECE_BYTES:
                    self._ask("receive", job, upload=_next_piece(whole, archive))
                upload = _next_piece(whole, archive) if whole.tell() else archive
            self._server.start(job, f"{_ON_HEAD} start {job}", upload, variables, search)
        return job

    def listing(self) -> dict[str, Listed]:
        """The jobs that only the head's disk remembers, and then Ray's own."""
        known = {job: Listed(state) for job, state in self.states().items()}
        try:
            kept = self._kept()
        except TunewrightError as error:
            logging.getLogger(__name__).warning(
                "warning: jobs from before a restart are not listed: %s", error
            )
            kept = {}
        return {job: listed for job, listed in kept.items() if job not in known} | known

    def _kept(self) -> dict[str, Listed]:
        answer = self._ask("list", "all")
        return {
            job: Listed(state, f"{answer['folder']}/{job}/{RUN}") for job, state in answer["states"].items()
        }

    def states(self) -> dict[str, str]:
        states = self._server.states().items()
        return {job: state for job, (command, state) in states if command.startswith(f"{_ON_HEAD} start")}

    def follow(self, job: str, show: Callable[[str], object]) -> tuple[str, int | None]:
        """Shows the job's output from its start to its end. Returns its state and exit status."""
        if kept := self._forgotten(job):
            show(f"Ray lost the job's output in a restart. Its run is in {kept.kept_in} on the head.\n")
            return kept.state, None
        self._server.follow(job, show)
        if not (ending := self._ending_within(job, _STOP_SECONDS)):
            raise TunewrightError(f"the connection broke, and {job} goes on; follow it again")
        state, status, message = ending
        if state == "failed" and status is None:
            show(f"{message}\n")
        return state, status

    def stop(self, job: str) -> str:
        """Returns its state once it has ended."""
        if kept := self._forgotten(job):
            if kept.state == "running":
                raise TunewrightError(f"Ray does not run {job}; end the search in {kept.kept_in} on the head")
            return kept.state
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
        try:
            out.absolute().parent.mkdir(parents=True, exist_ok=True)
            # Beside the run, since a temporary folder may be kept in memory.
            with tempfile.TemporaryFile(dir=out if out.is_dir() else out.absolute().parent) as archive:
                answer = self._ask("send", job, archive=archive)
                with zipfile.ZipFile(archive) as packed:
                    # The ledger last, so that a copy which breaks off does not pass for a run.
                    packed.extractall(out, reversed(packed.namelist()))
        except OSError as error:
            message = f"cannot be written ({error.strerror}); choose another folder"
            raise InputError(message, file=str(out)) from None
        relocate(out, lambda path: path.removeprefix(answer["files"]) or "/")
        if left := answer["left"]:
            logging.getLogger(__name__).warning(
                "warning: %d of the files, such as %a, stay in %s on the head; a fetch brings at most %d GB.",
                *(len(left), left[-1], answer["run"], MAX_FETCH_BYTES // 10**9),
            )

    def _ask(
        self, action: str, job: str, upload: Path | None = None, archive: IO[bytes] | None = None
    ) -> dict[str, Any]:
        """Runs a short job on the head for its answer. A run that it sends is written to `archive`."""
        courier, receiver = f"{action}-{job}-{secrets.token_hex(4)}", Receiver(archive)
        self._server.start(courier, f"{_ON_HEAD} {action} {job}", upload)
        try:
            self._server.follow(courier, receiver.take)
        except Answered as answered:
            return dict(answered.args[0])
        else:
            ending = self._ending_within(courier, _POLL_SECONDS)
            cause = (receiver.last_remark or ending[2]) if ending else "the connection broke; try again"
            raise TunewrightError(cause.removeprefix("error: "))
        finally:
            with suppress(TunewrightError):
                self._server.stop(courier)
                if self._ending_within(courier, _STOP_SECONDS):
                    self._server.forget(courier)

    def _forgotten(self, job: str) -> Listed | None:
        """None for a job that Ray knows."""
        if job in self.states():
            return None
        if not (kept := self._kept().get(job)):
            raise InputError(f"the cluster knows no job `{job}`; see `tunewright job list`")
        return kept

    def _ending_within(self, job: str, seconds: float) -> tuple[str, int | None, str] | None:
        deadline = time.monotonic() + seconds
        while not (ending := self._server.ending(job)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return ending


def _next_piece(whole: IO[bytes], archive: Path) -> Path:
    with zipfile.ZipFile(upload := archive.with_name("piece.zip"), "w") as packed:
        packed.writestr(PIECE, whole.read(PIECE_BYTES))
    return upload
