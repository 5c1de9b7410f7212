"""Keeps a search going when nobody reads its output any more, or the output cannot be written."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

# A closed pipe, a closed socket and a terminal that has hung up.
_READER_LEFT = (errno.EPIPE, errno.ECONNRESET, errno.EIO)


class Output:
    """A text stream that notes a failure to write, and does not raise it."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.reader_left = False
        # Why text that somebody expects is missing.
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        with self._noting():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._noting():
            self._stream.flush()

    def finish(self) -> None:
        """Drops what cannot be written, which Python would try again and complain of as it exits."""
        try:
            self._stream.flush()
        except OSError as error:
            self._note(error)
            self._discard()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note(error)

    def _note(self, error: OSError) -> None:
        # From a file, EIO means a failing disk.
        if error.errno in _READER_LEFT and not os.path.isfile(self._stream.fileno()):  # noqa: PTH113
            self.reader_left = True
            self._discard()
        else:
            self.error = error

    def _discard(self) -> None:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def surviving_hangups() -> Iterator[None]:
    """As under `nohup`, also for processes started meanwhile. A program's own handler is left in place."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGHUP) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
