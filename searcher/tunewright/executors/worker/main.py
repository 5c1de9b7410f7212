"""The program in which trials run: it answers its host's requests, one at a time."""

import faulthandler
import math
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from tunewright.core.errors import TunewrightError
from tunewright.core.metrics import as_metrics
from tunewright.core.trainable import DeviceDescription, Evaluator, Placement, Trainable
from tunewright.core.trial import Epoch, Job, Metrics, Outcome, Status, TrialFailure

_MAX_ERROR_LENGTH = 2_000


class Server:
    """The requests that a child process answers. A `Child` calls them from the other side."""

    evaluator: Evaluator
    damaged = False
    # The least memory that this process has held after a trial.
    _settled_mb = math.inf

    def __init__(self, tell: Callable[[Epoch], None] = lambda _: None) -> None:
        """`tell` gets each epoch at once, so that it outlives this process."""
        self._tell = tell

    def open(self, trainable: bytes, placement: Placement, folder: Path, import_paths: Sequence[str]) -> None:
        os.chdir(placement.path(folder))
        self.evaluator = _unpickle(trainable, import_paths).open(placement)

    def describe(self) -> tuple[DeviceDescription | None, bool]:
        """The evaluator's device, and whether it compiles ahead. Describing a GPU makes a context there."""
        return self.evaluator.describe_device(), self.evaluator.compiles_ahead

    def set_up(self, job: Job) -> None:
        self.evaluator.set_up(job)

    def compilations(self, jobs: Sequence[Job]) -> list[Any]:
        return self.evaluator.compilations(jobs)

    def compile(self, compilation: Any) -> None:
        self.evaluator.compile(compilation)

    def list_devices(self) -> list[Any]:
        from tunewright_kernels.backends.discovery import list_devices

        return list_devices()

    def evaluate(self, job: Job, pausing: bool = False) -> list[Outcome] | None:
        """Runs a trial. With `pausing` it returns None after each epoch, until `go_on` is called."""
        result = self.evaluator.evaluate(job)
        if not isinstance(result, Iterator):
            self._retire_if_grown()
            return [Outcome(Status.OK, as_metrics(result))]
        self._coming, self._pausing = result, pausing
        self._epochs: list[Metrics] = []
        return self.go_on(stop=False)

    def go_on(self, stop: bool) -> list[Outcome] | None:
        paused = False
        try:
            for result in () if stop else self._coming:
                self._epochs.append(as_metrics(result))
                self._tell(Epoch(len(self._epochs), self._epochs[-1]))
                if paused := self._pausing:
                    return None
        finally:
            if not paused:
                if isinstance(self._coming, Generator):
                    self._coming.close()
                self._retire_if_grown()
        epochs = self._epochs
        return [Outcome(Status.PRUNED if stop else Status.OK, epochs[-1] if epochs else {}, epochs=epochs)]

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
            self.failure(result)
            if isinstance(result, TrialFailure)
            else Outcome(Status.OK, as_metrics(result))
            for result in self.evaluator.compare(jobs)
        ]

    def failure(self, error: BaseException) -> Outcome:
        self.damaged |= isinstance(error, TrialFailure) and error.restart
        # What filled the memory may still be held, and would fail the next trial too.
        self.damaged |= isinstance(error, MemoryError)
        return _failure(error)


def _unpickle(trainable: bytes, import_paths: Sequence[str]) -> Trainable:
    """A user's class is found through the driver's import paths."""
    sys.path += [path for path in import_paths if path not in sys.path]
    return pickle.loads(trainable)


def _failure(error: BaseException) -> Outcome:
    def storable(text: str) -> str:
        return text.encode(errors="replace").decode()

    if isinstance(error, TrialFailure):
        return Outcome(error.status, error=storable(str(error)[:_MAX_ERROR_LENGTH]), log=storable(error.log))
    if isinstance(error, TunewrightError):
        return Outcome(Status.FAILED, error=storable(str(error)))
    traceback.print_exception(error)
    if isinstance(error, MemoryError) and not error.args:
        error.args = ("out of memory",)
    return Outcome(Status.FAILED, error=storable(f"{type(error).__name__}: {error}"[:_MAX_ERROR_LENGTH]))


def main() -> None:
    faulthandler.enable()
    connection = Connection(int(sys.argv.pop()))
    os.set_inheritable(connection.fileno(), False)
    server = Server(connection.send)
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply = method(server, *arguments)
        except BaseException as error:
            reply = server.failure(error)
        connection.send((reply, server.damaged))


if __name__ == "__main__":
    main()
