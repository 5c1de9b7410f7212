"""A running command: its output as it comes, and an end to all that it started."""

import os
import selectors
import signal
import subprocess
import sys
import termios
import time
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from tunewright.core.reaper import new_mark, sweep
from tunewright_trainables.command.output import Lines

_POLL_SECONDS = 0.05
# For a `tee` to empty itself after the command has ended, and for a command to obey SIGTERM.
_GRACE_SECONDS = 2.0
_TERMINAL_SIZE = (24, 120)
_PLAIN_OUTPUT = {"PYTHONUNBUFFERED": "1", "TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat"}


class Process:
    """All that it prints is copied to this process's output, which is the trial's log."""

    def __init__(self, line: Sequence[str], variables: Mapping[str, str]) -> None:
        """Raises OSError."""
        self._mark = new_mark()
        # C, Perl and others hold back their output unless it goes to a terminal. Errors have a
        # pipe of their own, so that a progress bar there cannot land in the middle of a result.
        (output, terminal), (errors, pipe) = os.openpty(), os.pipe()
        self._streams = selectors.DefaultSelector()
        for descriptor in (output, errors):
            self._streams.register(descriptor, selectors.EVENT_READ, Lines())
        try:
            tty.setraw(terminal)
            termios.tcsetwinsize(terminal, _TERMINAL_SIZE)
            self._process = subprocess.Popen(
                line,
                stdin=subprocess.DEVNULL,
                stdout=terminal,
                stderr=pipe,
                env={**os.environ, **_PLAIN_OUTPUT, **variables, **self._mark},
                start_new_session=True,
            )
        except BaseException:
            self._close_streams()
            raise
        finally:
            os.close(terminal)
            os.close(pipe)

    def lines(self) -> Iterator[str]:
        """Until the command has ended. What it left running then ends too."""
        while self._streams.get_map() and self._process.poll() is None:
            yield from self._read()
        self._process.wait()
        yield from self._read_on()
        sweep(self._mark, self._process.pid)
        yield from self._read_on()
        for key in self._streams.get_map().values():
            yield from key.data.feed(b"")

    @property
    def status(self) -> int:
        """Below zero for a signal."""
        return self._process.wait()

    def close(self) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGTERM)
            for _ in self._read_on():
                pass
        sweep(self._mark, self._process.pid)
        self._process.wait()
        self._close_streams()

    def _read(self) -> Iterator[str]:
        for key, _ in self._streams.select(_POLL_SECONDS):
            chunk = b""
            with suppress(OSError):  # which is how a terminal ends
                chunk = os.read(key.fd, 1 << 16)
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
            if not chunk:
                self._streams.unregister(key.fd)
                os.close(key.fd)
            yield from key.data.feed(chunk)

    def _read_on(self) -> Iterator[str]:
        """To the end of the output or of the grace. The time that the caller takes does not count."""
        left = _GRACE_SECONDS
        while self._streams.get_map() and left > 0:
            began = time.monotonic()
            lines = list(self._read())
            left -= time.monotonic() - began
            yield from lines

    def _close_streams(self) -> None:
        for key in self._streams.get_map().values():
            os.close(key.fd)
        self._streams.close()
