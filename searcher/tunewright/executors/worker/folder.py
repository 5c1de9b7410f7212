"""A running trial's folder on its worker: the run's own, or a copy whose changes go to the driver."""

import os
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tunewright.core.trial_files import LOG_NAME, Parcel, remove_written_files, written_files

_Version = tuple[int, int]


class TrialFolder:
    """It comes to exist only when the trial prints or asks for it, as most short trials do neither."""

    def __init__(self, path: Path, limit_mb: float) -> None:
        self.path, self._limit_mb = path, limit_mb
        self._log: BinaryIO | None = None
        self._logged = 0

    @property
    def has_files(self) -> bool:
        return self.path.exists() and any(written_files(self.path))

    def log(self, printed: bytes) -> None:
        if (room := int(self._limit_mb * 1e6) - self._logged) < 0:
            return
        self._logged += len(printed)
        if len(printed) > room:
            printed = printed[:room] + f"\n(cut at `trial.max_size_mb`, {self._limit_mb:g})\n".encode()
        self._append(printed)

    def _append(self, printed: bytes) -> None:
        # A full disk is for the ledger to report, and the trial may have deleted its folder.
        with suppress(OSError):
            if not self._log:
                self.path.mkdir(parents=True, exist_ok=True)
                self._log = (self.path / LOG_NAME).open("ab", buffering=0)
            self._log.write(printed)

    def empty(self) -> None:
        remove_written_files(self.path)

    def changes(self, *, at_rest: bool) -> Parcel | None:
        """What the driver lacks. `at_rest` says that the trial is not in the middle of writing."""
        return None

    def close(self) -> None:
        if self._log:
            self._log.close()
        elif self.path.exists():
            with suppress(OSError):
                (self.path / LOG_NAME).touch()


class CopiedFolder(TrialFolder):
    """On a machine that cannot see the run's folder."""

    def __init__(self, path: Path, limit_mb: float, earlier: Parcel | None) -> None:
        super().__init__(path, limit_mb)
        if earlier and earlier.files:
            earlier.unpack(path)
        self._sent = self._seen = self._versions()
        self._unsent_log = bytearray()
        self._is_too_large = False

    def _append(self, printed: bytes) -> None:
        self._unsent_log += printed

    def changes(self, *, at_rest: bool) -> Parcel | None:
        now, files = self._versions(), dict[str, bytes | None]()
        # Files that make one checkpoint go together, once none of them has changed for a while.
        if at_rest or now == self._seen:
            fitting = self._within_limit(now)
            with suppress(OSError):
                changed = {
                    name: (self.path / name).read_bytes()
                    for name, version in fitting.items()
                    if self._sent.get(name) != version
                }
                if not changed or self._versions() == now:
                    files = dict.fromkeys(self._sent.keys() - fitting.keys()) | changed
                    self._sent = fitting
        self._seen = now
        log, self._unsent_log = bytes(self._unsent_log), bytearray()
        was_too_large, self._is_too_large = self._is_too_large, len(self._within_limit(now)) < len(now)
        warning = self._warning() if self._is_too_large and not was_too_large else None
        return Parcel(files, log, warning) if files or log or warning else None

    def _versions(self) -> dict[str, _Version]:
        return {name: (status.st_size, status.st_mtime_ns) for name, status in written_files(self.path)}

    def _within_limit(self, versions: dict[str, _Version]) -> dict[str, _Version]:
        """The smallest files first."""
        fitting, room = {}, self._limit_mb * 1e6
        for name in sorted(versions, key=lambda name: (versions[name][0], name)):
            if (room := room - versions[name][0]) < 0:
                break
            fitting[name] = versions[name]
        return fitting

    def _warning(self) -> str:
        return (
            f"its files are larger than `trial.max_size_mb` ({self._limit_mb:g}), so the largest stay in "
            f"{self.path} on {socket.gethostname()}"
        )

    def close(self) -> None:
        if not self._is_too_large:
            shutil.rmtree(self.path, ignore_errors=True)
            with suppress(OSError):
                os.rmdir(self.path.parent)  # noqa: PTH106
