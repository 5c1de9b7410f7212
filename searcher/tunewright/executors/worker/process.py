"""A child process that can be killed, with everything it started, and that never outlives its parent."""

import math
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from multiprocessing import Pipe
from typing import Any, TypeVar, TypeVarTuple

import psutil

from tunewright.core.reaper import Reaper, new_mark
from tunewright.core.trainable import Misdescribed, Placement
from tunewright.core.trial import Metrics, Outcome, Problem, Status, TrialFailure
from tunewright.executors.package import Package
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.messages import Failed, Imported, Reported
from tunewright.executors.worker.stopwatch import LAP_SECONDS, Stopwatch

Arguments = TypeVarTuple("Arguments")
Reply = TypeVar("Reply")

LOG_TAIL_BYTES = 8_000
UNFINISHED = object()
# Imports, data loading and references do not count towards a trial's time-out.
SET_UP_SECONDS = 900
_TIDYING_SECONDS = 10
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
)
# Idle threads spin: OpenBLAS's for 2**20 cycles with this, and MKL's for 1 ms. The defaults, 0.1 and 0.2 s,
# would slow the kernel timed next.
_SHORT_SPIN = {"OPENBLAS_THREAD_TIMEOUT": "20", "KMP_BLOCKTIME": "1"}


class Child:
    """Calls the methods of a `Server` in a process of its own, which `start` replaces when it has died."""

    def __init__(
        self, environment: Mapping[str, str | None], opens: tuple[Package, Placement] | None = None
    ) -> None:
        """Each process `opens` that trainable first. A variable that is None in `environment` is unset."""
        if opens:
            thread_counts = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(opens[1].cpus))
            environment = {**thread_counts, **_SHORT_SPIN, **opens[0].variables, **environment}
        self._environment, self._opens = environment, opens
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._stopped = self._is_tidying = self._is_suspended = False
        self._printed = b""
        # Of the latest call, however it ended: the end of what it printed, its epochs, how long it
        # ran while nothing was suspended, and the `origin` of its failure.
        self.log = ""
        self.epochs: list[Metrics] = []
        self.seconds = 0.0
        self.origin: str | None = None
        self.is_waiting = False
        # Gets all that the process prints.
        self.on_output: Callable[[bytes], None] | None = None
        # For the owner, who empties the first and keeps the others. A new process has had no trials.
        self.imported: list[Imported] = []
        self.trials = 0
        self.set_up_for: Problem | None = None

    def has_its_files(self) -> bool:
        """Whether a new process would find the same sources and data."""
        return not self._opens or self._opens[0].find_root() == self._opens[1].root

    def start(self) -> None:
        """Does nothing while the process lives. Raises TrialFailure."""
        if self._process:
            if self._is_tidying and not self._has_tidied():
                self._kill()
            if self._process.poll() is None:
                return
            self.close()
            if not self.has_its_files():
                raise TrialFailure(
                    Status.FAILED, "its sources or data changed during the run; undo that and resume"
                )
        with self._lock:
            if self._stopped:
                raise TrialFailure(Status.LOST, "the worker was stopped")
            self._spawn()
            if self._is_suspended:
                self._signal(signal.SIGSTOP)
        if self._opens:
            package, placement = self._opens
            arguments = (package.trainable, placement, package.folder, package.import_paths)
            try:
                self.call(Server.open, *arguments, timeout=SET_UP_SECONDS)
            except TrialFailure:
                self._kill()
                raise

    def _has_tidied(self) -> bool:
        """Waits for the word that follows a trial's reply: whether the process is fit for another."""
        self._is_tidying, poller = False, select.poll()
        with suppress(EOFError, OSError):
            poller.register(self._connection, select.POLLIN)
            while poller.poll(1000 * _TIDYING_SECONDS):
                if not isinstance(message := self._connection.recv(), Imported):
                    return message is False
                self.imported.append(message)
        return False

    def _spawn(self) -> None:
        self.trials = 0
        self._connection, childs_end = Pipe()
        mark = new_mark()
        variables = {**os.environ, **self._environment, **mark}
        interpreter = (self._opens and self._opens[0].interpreter) or sys.executable
        process = subprocess.Popen(
            [interpreter, "-u", "-P", "-m", Server.__module__, str(childs_end.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[childs_end.fileno()],
            env={name: value for name, value in variables.items() if value is not None},
            start_new_session=True,
        )
        childs_end.close()
        self._reaper = Reaper(mark, group=process.pid)
        assert process.stdout
        self._process, self._output = process, process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._poller = select.poll()
        self._poller.register(self._connection, select.POLLIN)
        self._poller.register(self._output, select.POLLIN)

    def call(
        self, method: Callable[[Server, *Arguments], Reply], *arguments: *Arguments, timeout: float | None
    ) -> Reply:
        """Raises TrialFailure if the call fails. If the process died or ran out of time, it is gone."""
        self.begin(method, *arguments)
        reply: Reply = self.wait(timeout)
        return reply

    def begin(self, method: Callable[[Server, *Arguments], Any], *arguments: *Arguments) -> None:
        """The first half of `call`."""
        self.epochs, self.origin, self.is_waiting, self.seconds = [], None, False, 0.0
        self._stopwatch = Stopwatch(self._is_stopped)
        self._send((method, arguments))

    def answer(self, stop: bool) -> None:
        """Tells a trial that `is_waiting` whether to stop."""
        self.is_waiting = False
        self._stopwatch.skip()
        self._send(stop)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `wait` finds out why
            self._connection.send(message)

    def wait(self, timeout: float | None, patience: float = math.inf) -> Any:
        """The second half of `call`. It gives UNFINISHED after `patience` seconds, or if a trial waits."""
        reply = self._receive(timeout, time.monotonic() + patience)
        self.seconds = self._stopwatch.lap()
        self._read_output()
        if reply is UNFINISHED:
            return reply
        self.log, self._printed = self._printed.decode(errors="replace"), b""
        if isinstance(reply, Misdescribed):
            raise reply
        if isinstance(reply, Failed):
            self.origin, outcome = reply.origin, reply.outcome
            raise TrialFailure(outcome.status, outcome.error or "", self.log + outcome.log)
        return reply

    def abort(self) -> str:
        """Ends an unfinished call with its process, and gives its log."""
        self._kill()
        self._read_output()
        log, self._printed = self._printed.decode(errors="replace"), b""
        return log

    def _receive(self, timeout: float | None, until: float) -> Any:
        """The reply, UNFINISHED or a Failed."""
        assert self._process
        with suppress(EOFError, OSError):
            while (seconds_left := (timeout or math.inf) - self._stopwatch.lap()) > 0:
                if time.monotonic() >= until:
                    return UNFINISHED
                ready = dict(self._poller.poll(1000 * min(seconds_left, LAP_SECONDS)))
                if self._output.fileno() in ready:
                    self._read_output()
                if self._connection.fileno() in ready:
                    if isinstance(message := self._connection.recv(), Reported):
                        self.epochs.append(message.metrics)
                        if message.waits:
                            self.is_waiting = True
                            return UNFINISHED
                    elif isinstance(message, Imported):
                        self.imported.append(message)
                    else:
                        reply, damaged, self._is_tidying = message
                        if damaged:
                            self._kill()
                        return reply
                # A process that the trial forked can hold the connection open after the child's death.
                elif self._process.poll() is not None:
                    raise EOFError
            self._kill()
            late = Outcome(Status.TIMED_OUT, error=f"no result within {timeout:g} s (`trial.timeout`)")
            return Failed(late, origin=late.status)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        self._kill()
        crash = Outcome(Status.CRASHED, error=_describe_exit(self._process.returncode))
        return Failed(crash, origin=crash.error)

    def _is_stopped(self) -> bool:
        assert self._process
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
        return False

    def _read_output(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if chunk := os.read(self._output.fileno(), 1 << 20):
                if self.on_output:
                    self.on_output(chunk)
                self._printed = (self._printed + chunk[-LOG_TAIL_BYTES:])[-LOG_TAIL_BYTES:]
            else:
                self._poller.unregister(self._output)

    def _kill(self) -> None:
        with self._lock:
            if self._process:
                self.set_up_for = None
                self._reaper.close()
                self._process.wait()

    def suspend(self) -> None:
        """Holds the process and its group, and any that replaces it. Another thread may call it."""
        with self._lock:
            self._is_suspended = True
            self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        with self._lock:
            self._is_suspended = False
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def stop(self) -> None:
        """Ends the process for good. Another thread may call it, to end a running call."""
        self._stopped = True
        self._kill()

    def close(self) -> None:
        self._kill()
        if self._process:
            self._connection.close()
            self._output.close()


def call_in_a_child(
    method: Callable[[Server, *Arguments], Reply],
    *arguments: *Arguments,
    environment: Mapping[str, str | None] | None = None,
    timeout: float | None = None,
) -> Reply:
    """Makes one call in a new process. Raises TrialFailure."""
    with closing(Child(environment or {})) as child:
        child.start()
        return child.call(method, *arguments, timeout=timeout)


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"the trial's process exited with status {code}"
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    hint = "out of memory?" if -code == signal.SIGKILL else signal.strsignal(-code)
    return f"the trial's process was killed by {name} ({hint})"
