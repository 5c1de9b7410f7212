"""The folders in which a head keeps its jobs. They outlast Ray's memory of them."""

import os
import re
from pathlib import Path

from tunewright.core.errors import InputError, TunewrightError
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger import Ledger
from tunewright.ledger.lock import is_running
from tunewright.ledger.metadata import FINISHED

RUN = "run"
_SUBMITTED_NAME = re.compile(r"[A-Za-z0-9-]+-\d{8}-\d{6}-[0-9a-f]{4}")


def jobs_folder() -> Path:
    return Path(os.environ.get("TUNEWRIGHT_JOBS") or Path.home() / "tunewright-jobs").resolve()


def kept_states(folder: Path) -> dict[str, str]:
    """The state of each job that has a run there, as its ledger tells it, oldest first."""
    ledgers = sorted(folder.glob(f"*/{RUN}/{LEDGER_NAME}"), key=lambda path: path.stat().st_mtime)
    return {ledger.parents[1].name: _state(ledger.parent) for ledger in ledgers}


def _state(run: Path) -> str:
    if is_running(run):
        return "running"
    try:
        with Ledger.open(run) as ledger:
            metadata = ledger.metadata()
    except TunewrightError:
        return "failed"
    if not metadata.has("ending"):  # the first release did not record how
        return "ended"
    return {FINISHED: "succeeded", "interrupted": "stopped", None: "lost"}.get(metadata.ending, "failed")


def run_named(given: Path) -> Path:
    """The folder that `resume` means: a run's own, or that of a job which this machine keeps."""
    for folder in (given, given / RUN, jobs_folder() / given / RUN):
        if os.path.isfile(folder / LEDGER_NAME):  # noqa: PTH113
            return folder
    if _SUBMITTED_NAME.fullmatch(str(given)):
        raise InputError(
            f"is a job, whose run is on the cluster's head, by default in ~/tunewright-jobs/{given}/{RUN}; "
            f"get it with `tunewright job fetch {given}`, then `resume` or `submit` the copy",
            file=str(given),
        )
    return given
