"""A child process that can be killed, with everything it started, and that never outlives its parent."""

import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from tunewright.core.trial import Epoch, Metrics, Outcome, Status, TrialFailure
from tunewright.executors.worker.reaper import Reaper, new_mark

LOG_TAIL_BYTES = 8_000
_LIVENESS_CHECK_SECONDS = 0.5


class Child:
    def __init__(self, environment: Mapping[str, str | None]) -> None:
        """A variable that is None in `environment` is unset."""
        self._connection, childs_end = Pipe()
        mark = new_mark()
        variables = {**os.environ, **environment, **mark}
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-m", "tunewright.executors.worker.main", str(childs_end.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[childs_end.fileno()],
            env={name: value for name, value in variables.items() if value is not None},
            start_new_session=True,
        )
        childs_end.close()
        self._killing = threading.Lock()
        self._reaper = Reaper(mark, group=self._process.pid)
        assert self._process.stdout
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)
        self._poller.register(self._output, select.POLLIN)
        self._log = b""
        # Those that arrived during the latest call.
        self.epochs: list[Metrics] = []

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: Any, timeout: float | None, spent: float = 0) -> Any:
        """Raises TrialFailure if the call fails. If the child died or ran out of time, it is gone.

        `spent` is the part of the time-out that earlier calls have used.
        """
        deadline = time.monotonic() + (timeout or math.inf) - spent
        self.epochs = []
        with suppress(EOFError, ConnectionError):
            self._connection.send((method, arguments))
            while (seconds_left := deadline - time.monotonic()) > 0:
                ready = dict(self._poller.poll(1000 * min(seconds_left, _LIVENESS_CHECK_SECONDS)))
                if self._output.fileno() in ready:
                    self._read_output()
                if self._connection.fileno() in ready:
                    if not isinstance(message := self._connection.recv(), Epoch):
                        return self._unpack(*message)
                    self.epochs.append(message.metrics)
                # A process that the trial forked can hold the connection open after the child's death.
                elif not self.alive:
                    raise EOFError
            self.kill()
            raise TrialFailure(Status.TIMED_OUT, f"no result within {timeout:g} s (`trial.timeout`)")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        self.kill()
        raise TrialFailure(Status.CRASHED, _describe_exit(self._process.returncode))

    def _unpack(self, reply: Any, restart: bool) -> Any:
        if restart:
            self.kill()
        if isinstance(reply, Outcome):
            raise TrialFailure(reply.status, reply.error or "", reply.log)
        return reply

    def take_log(self) -> str:
        """The end of what was printed since the last call."""
        self._read_output()
        log, self._log = self._log, b""
        return log.decode(errors="replace")

    def _read_output(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if chunk := os.read(self._output.fileno(), 1 << 20):
                self._log = (self._log + chunk[-LOG_TAIL_BYTES:])[-LOG_TAIL_BYTES:]
            else:
                self._poller.unregister(self._output)

    def kill(self) -> None:
        """May be called from another thread, to end a running call."""
        with self._killing:
            self._reaper.close()
            self._process.wait()

    def close(self) -> None:
        self.kill()
        for stream in (self._connection, self._output):
            stream.close()


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"the trial's process exited with status {code}"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    hint = "out of memory?" if -code == signal.SIGKILL else signal.strsignal(-code)
    return f"the trial's process was killed by {name} ({hint})"
