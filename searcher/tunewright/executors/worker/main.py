"""The program in which trials run: it answers its host's requests, one at a time."""

import faulthandler
import math
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from tunewright.core.errors import TunewrightError
from tunewright.core.metrics import History, as_metrics
from tunewright.core.pace import Pace, measure_pace
from tunewright.core.running import Pruned, RunningTrial, running
from tunewright.core.trainable import DeviceDescription, Evaluator, Misdescribed, Placement, Trainable
from tunewright.core.trial import Job, Outcome, Status, TrialFailure, storable
from tunewright.executors.worker.imports import Imports
from tunewright.executors.worker.messages import Failed, Reported
from tunewright.executors.worker.surroundings import Surroundings
from tunewright.formats.disks import full_disk_message


class Server:
    """The requests that a child process answers. A `Child` calls them from the other side."""

    evaluator: Evaluator
    damaged = tidies_later = is_untidy = False
    # The least memory that this process has held after a trial.
    _settled_mb = math.inf

    def __init__(
        self, tell: Callable[[object], None] = lambda _: None, hear: Callable[[], bool] = bool
    ) -> None:
        """`tell` gets each epoch and import at once, so that it outlives this process.

        `hear` waits for the host to say whether a trial stops.
        """
        self._tell, self._hear = tell, hear
        self._process_id = os.getpid()
        self._imports = Imports(tell)

    def open(self, trainable: bytes, placement: Placement, folder: Path, import_paths: Sequence[str]) -> None:
        os.chdir(placement.path(folder))
        self._imports.watch()
        self.evaluator = _unpickle(trainable, import_paths).open(placement)
        self._imports.surroundings = Surroundings()

    def describe(self) -> tuple[DeviceDescription | None, bool]:
        """The evaluator's device, and whether it compiles ahead. Describing a GPU makes a context there."""
        return self.evaluator.describe_device(), self.evaluator.compiles_ahead

    def set_up(self, job: Job) -> None:
        self.evaluator.set_up(job)
        self._imports.surroundings = Surroundings()

    def compilations(self, jobs: Sequence[Job]) -> list[Any]:
        return self.evaluator.compilations(jobs)

    def compile(self, compilation: Any) -> None:
        self.evaluator.compile(compilation)

    def list_devices(self) -> list[Any]:
        from tunewright_kernels.backends.discovery import list_devices

        return list_devices()

    def evaluate(
        self, job: Job, pausing: bool = False, folder: Path | None = None, from_checkpoint: bool = False
    ) -> list[Outcome]:
        """Runs a trial. With `pausing`, each epoch waits for the host's word."""
        if isinstance(job, Pace):
            return [Outcome(Status.OK, measure_pace(**job.params))]
        try:
            outcome = self._outcome_of(job, pausing, folder, from_checkpoint)
        except BaseException:
            self.tidy()
            raise
        # Short trials are quicker if the driver records one while its process is tidied.
        self.is_untidy = self.tidies_later and not job.problem
        if not self.is_untidy:
            self.tidy()
        return [outcome]

    def _outcome_of(self, job: Job, pausing: bool, folder: Path | None, from_checkpoint: bool) -> Outcome:
        history = History()

        def send(result: Any, uses_folder: bool) -> bool:
            history.add(result)
            # A checkpoint must not get ahead of the record, nor change while it is copied.
            waits = pausing or uses_folder
            self._tell(Reported(history.latest, waits))
            return waits and self._hear()

        with running(RunningTrial(job, folder, send)) as trial:
            try:
                returned = self._result_of(job, trial)
            except Pruned:
                return Outcome(Status.PRUNED, history.latest)
            except Exception:
                if not trial.is_pruned:  # else a framework has wrapped the exception
                    raise
            finally:
                self.leave_if_forked(sys.exception())
        if trial.is_pruned:
            return Outcome(Status.PRUNED, history.latest)
        if not (history.epochs or from_checkpoint):
            return Outcome(Status.OK, as_metrics(returned))
        history.finish(returned)
        return Outcome(Status.OK, history.latest)

    def _result_of(self, job: Job, trial: RunningTrial) -> Any:
        """To yield is to report."""
        if not isinstance(result := self.evaluator.evaluate(job), Iterator):
            return result
        try:
            while True:
                try:
                    epoch = next(result)
                except StopIteration as end:
                    return {} if end.value is None else end.value
                self.leave_if_forked()
                trial.report(epoch)
        finally:
            if isinstance(result, Generator):
                result.close()

    def leave_if_forked(self, error: BaseException | None = None) -> None:
        """A helper that a trial forked ends where it leaves the trial's code, and answers for nobody."""
        if os.getpid() == self._process_id:
            return
        status = int(error is not None)
        try:
            if isinstance(error, SystemExit) and isinstance(error.code, int | None):
                status = (error.code or 0) & 0xFF
            elif error is not None:
                traceback.print_exception(error)
        finally:
            os._exit(status)

    def tidy(self) -> None:
        self.is_untidy = False
        self._imports.forget_affected()
        if surroundings := self._imports.surroundings:
            self.damaged |= not surroundings.restore()
        self._retire_if_grown()

    def _retire_if_grown(self) -> None:
        if (limit := self.evaluator.growth_limit_mb) is not None:
            held = psutil.Process().memory_info().rss / 2**20
            self._settled_mb = min(self._settled_mb, held)
            self.damaged |= held > self._settled_mb + limit

    def write_model(
        self, trainable: bytes, import_paths: Sequence[str], *arguments: Any
    ) -> TunewrightError | None:
        try:
            _unpickle(trainable, import_paths).write_model(*arguments)
        except TunewrightError as error:
            return error
        return None

    def compare(self, jobs: Sequence[Job]) -> list[Outcome]:
        return [
            self.failure(result).outcome
            if isinstance(result, TrialFailure)
            else Outcome(Status.OK, as_metrics(result))
            for result in self.evaluator.compare(jobs)
        ]

    def failure(self, error: BaseException) -> Failed:
        if isinstance(error, TrialFailure):
            self.damaged |= error.restart
            is_verdict = not error.restart and (error.status is not Status.FAILED or not error.__context__)
            return Failed(Outcome.of_failure(error), origin=None if is_verdict else error.status)
        if message := full_disk_message(error):
            error = TunewrightError(message)
        if isinstance(error, TunewrightError):
            return Failed(Outcome(Status.FAILED, error=storable(str(error))), origin=None)
        with suppress(OSError, ValueError):  # the trial may have closed the stream
            traceback.print_exception(error)
        if isinstance(error, MemoryError) and not error.args:
            error.args = ("out of memory",)
        lines = {(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)}
        return Failed(Outcome.of_failure(error), origin=f"{type(error).__name__} {sorted(lines)}")


def _unpickle(trainable: bytes, import_paths: Sequence[str]) -> Trainable:
    """A user's class is found through the driver's import paths."""
    sys.path += [path for path in import_paths if path not in sys.path]
    return pickle.loads(trainable)


def main() -> None:
    faulthandler.enable()
    connection = Connection(int(sys.argv.pop()))
    os.set_inheritable(connection.fileno(), False)
    process_id, lock = os.getpid(), threading.Lock()

    def send(message: object) -> None:
        """Any thread may import, and so may a forked helper."""
        if os.getpid() == process_id:
            with lock:
                connection.send(message)

    server = Server(send, connection.recv)
    server.tidies_later = True
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply = method(server, *arguments)
        except BaseException as error:
            server.leave_if_forked(error)
            reply = error if isinstance(error, Misdescribed) else server.failure(error)
        server.leave_if_forked()
        send((reply, server.damaged, server.is_untidy))
        if server.is_untidy:
            server.tidy()
            send(server.damaged)


if __name__ == "__main__":
    main()
