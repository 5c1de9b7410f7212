"""Looks at a run's trials while they run, and ends one, from any process."""

import codecs
import time
from collections.abc import Iterator
from pathlib import Path

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import Trial
from tunewright.core.trial_files import LOG_NAME, stop_request, trial_folder
from tunewright.ledger import Ledger, is_running

_POLL_SECONDS = 0.2
_CHUNK_BYTES = 1 << 20
_STOP_SECONDS = 60


def logs(folder: str | Path, number: int, *, follow: bool = False) -> Iterator[str]:
    """What a trial has printed, in pieces. With `follow`, it goes on until the trial or the search ends."""
    run = Path(folder)
    if follow:
        while is_running(run) and not _is_known(run, number):
            time.sleep(_POLL_SECONDS)
    _require_known(run, number)
    path, offset = trial_folder(run, number) / LOG_NAME, 0
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    while True:
        # Asked first, as the last lines are written before the trial is recorded.
        goes_on = follow and is_running(run) and number in _unfinished(run)
        if path.is_file():
            with path.open("rb") as file:
                file.seek(offset)
                while chunk := file.read(_CHUNK_BYTES):
                    offset += len(chunk)
                    yield decoder.decode(chunk)
        if not goes_on:
            break
        time.sleep(_POLL_SECONDS)
    # A kernel's log, and any from the first release, is only in the ledger.
    if not offset and (trial := _finished(run, number)):
        yield trial.log


def stop(folder: str | Path, number: int) -> Trial:
    """Ends one running trial, and returns it as recorded. The search goes on."""
    run = Path(folder)
    _require_known(run, number)
    if trial := _finished(run, number):
        raise InputError(f"trial {number} has ended already, as `{trial.status}`", file=str(run))
    if not is_running(run):
        raise InputError(f"trial {number} is not running, as the search has stopped", file=str(run))
    request, deadline = stop_request(run, number), time.monotonic() + _STOP_SECONDS
    request.parent.mkdir(exist_ok=True)
    request.touch()
    while is_running(run) and number in _unfinished(run):
        if time.monotonic() > deadline:
            raise TunewrightError(f"trial {number} has not ended yet; it will once its worker is heard from")
        time.sleep(_POLL_SECONDS)
    request.unlink(missing_ok=True)
    if not (trial := _finished(run, number)):
        raise TunewrightError(f"the search ended before trial {number} did")
    return trial


def _unfinished(run: Path) -> list[int]:
    with Ledger.open(run) as ledger:
        return [trial.number for trial in ledger.started()]


def _finished(run: Path, number: int) -> Trial | None:
    with Ledger.open(run) as ledger:
        return ledger.trial(number)


def _is_known(run: Path, number: int) -> bool:
    return number in _unfinished(run) or _finished(run, number) is not None


def _require_known(run: Path, number: int) -> None:
    if not _is_known(run, number):
        running = ", ".join(map(str, _unfinished(run)))
        hint = f", and these are under way: {running}" if running else ""
        raise InputError(
            f"has no trial {number}; `tunewright trials` lists the finished ones{hint}", file=str(run)
        )
