"""The driver's side of the workers: who is idle, who runs what, and what to do when one is lost."""

import math
import os
import queue
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.options import EarlyStopping
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Epoch, Job, Outcome, Status
from tunewright.core.workers import Observer, Scheduler, Task
from tunewright.executors.host import Opened
from tunewright.executors.package import Package
from tunewright.executors.ray_cluster import importing_ray

_WAIT_NOTICE_SECONDS = 20
_WAIT_LIMIT_SECONDS = 600
WAIT_VARIABLE = "TUNEWRIGHT_WAIT_SECONDS"


def chosen_wait() -> float | None:
    """How long the user would wait for a worker, if they have said."""
    if not (text := os.environ.get(WAIT_VARIABLE)):
        return None
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"should be a number of seconds above 0, not `{text}`", WAIT_VARIABLE)
    return seconds


class Worker(ABC):
    """A handle on a Host, wherever it is."""

    name: str
    opened: Opened | None = None

    @abstractmethod
    def call(self, label: str, method: str, *arguments: Any) -> Future[Any]:
        """The future fails only if the worker itself is gone."""

    def ping(self) -> Future[Any] | None:
        """A future that fails if the worker is gone. None for one that cannot vanish."""
        return None

    def discard(self) -> None:  # noqa: B027
        """Frees the device of a worker that is given up for lost."""

    @property
    def hardware(self) -> str:
        return self.opened.hardware if self.opened else ""

    @property
    def batch_size(self) -> int:
        return self.opened.batch_size if self.opened else 1

    @property
    def device_kind(self) -> str | None:
        return self.opened.device["kind"] if self.opened and self.opened.device else None


@dataclass
class _Attempt:
    task: Task
    is_retry: bool = False


class Pool(ABC):
    """Other threads only `post` to it; all its state is changed by the thread that runs the search."""

    dashboard: str | None = None

    def __init__(self, package: Package, observer: Observer) -> None:
        self._package = package
        self._observer = observer
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._opening: set[Worker] = set()
        self._idle: list[Worker] = []
        self._spares: list[Worker] = []
        self._pinged: set[Worker] = set()
        self._busy: dict[Worker, deque[_Attempt]] = {}
        self._waiting: deque[_Attempt] = deque()
        self._up: list[Worker] = []
        self._any_opened = False
        self._wait_limit = chosen_wait() or _WAIT_LIMIT_SECONDS
        self._awaited = "a worker"

    @abstractmethod
    def start(self) -> None:
        """Arranges for `join` to be called for each worker, now or later."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def post(self, event: Callable[[], None]) -> None:
        self._events.put(event)

    def join(self, worker: Worker) -> None:
        self.post(lambda: self._open(worker, None))

    def devices(self) -> list[DeviceDescription]:
        self._wait_until(lambda: bool(self._idle) and not self._opening)
        devices = [worker.opened.device for worker in self._idle if worker.opened and worker.opened.device]
        return list({device["kind"]: device for device in devices}.values())

    def run(self, next_task: Callable[[], Task | None], device_kind: str | None = None) -> None:
        def idle() -> list[Worker]:
            return [worker for worker in self._idle if worker.device_kind == device_kind]

        def have_task() -> bool:
            if not self._waiting and (task := next_task()):
                self._waiting.append(_Attempt(task))
            return bool(self._waiting)

        while True:
            # Dealt like cards, so that a worker that takes a batch does not starve the others.
            batches: dict[Worker, deque[_Attempt]] = {worker: deque() for worker in idle()}
            for turn in range(max((worker.batch_size for worker in batches), default=0)):
                for worker, batch in batches.items():
                    if turn < worker.batch_size and have_task():
                        batch.append(self._waiting.popleft())
            for worker, batch in batches.items():
                if batch:
                    self._idle.remove(worker)
                    self._busy[worker] = batch
                    self._send(worker, upcoming=[job for attempt in batch for job in attempt.task.jobs])
            if self._busy:
                self._events.get()()
            elif idle() or not have_task():
                return
            else:
                self._wait_until(lambda: bool(idle()))

    def scheduler(self, options: EarlyStopping) -> Scheduler:
        with importing_ray():
            from tunewright.executors.ray_asha import Asha

        return Asha(options)

    def meter(self, run: str, recorded: Mapping[Status, int]) -> Observer:
        return Observer()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        started = time.monotonic()
        while not condition():
            try:
                event = self._events.get(timeout=min(_WAIT_NOTICE_SECONDS, self._wait_limit))
            except queue.Empty:
                waited = time.monotonic() - started
                if self._opening:
                    self._observer.notice(f"Waiting for the trainable to start ({waited:.0f} s so far).")
                elif waited < self._wait_limit:
                    self._observer.notice(
                        f"Waiting for {self._awaited} ({waited:.0f} of at most {self._wait_limit:g} s)."
                    )
                else:
                    raise TunewrightError(
                        f"waited {waited:.0f} s in vain for {self._awaited}; free the cluster's resources, "
                        f"add nodes or raise {WAIT_VARIABLE}, then resume"
                    ) from None
            else:
                event()

    def _when_done(self, future: Future[Any], handle: Callable[[Future[Any]], None]) -> None:
        future.add_done_callback(lambda _: self.post(lambda: handle(future)))

    def _open(self, worker: Worker, contents: dict[str, bytes] | None) -> None:
        self._opening.add(worker)
        self._when_done(
            worker.call("open", "open", self._package, contents), lambda f: self._on_opened(worker, f)
        )

    def _on_opened(self, worker: Worker, future: Future[Opened]) -> None:
        self._opening.remove(worker)
        if (error := future.exception()) and self._may_start_again(worker, error):
            return
        opened = Opened(error=str(error)) if error else future.result()
        taken = [other.hardware for other in (*self._idle, *self._busy, *self._pinged)]
        if opened.needs_files:
            self._open(worker, self._package.contents())
        elif opened.error and not (self._any_opened or self._opening):
            raise TunewrightError(f"the trainable could not start on {worker.name}: {opened.error}")
        elif opened.error:
            if self._any_opened:
                self._observer.notice(f"{worker.name} is left out: {opened.error.splitlines()[0]}")
        elif opened.device and opened.hardware in taken:
            worker.opened = opened
            self._spares.append(worker)
            self._observer.notice(f"{worker.name} is left idle: another worker times kernels on its device.")
        else:
            worker.opened = opened
            self._any_opened = True
            self._admit(worker)

    def _admit(self, worker: Worker) -> None:
        self._idle.append(worker)
        if worker not in self._up:
            self._up.append(worker)
            self._observer.workers([each.name for each in self._up])

    def _may_start_again(self, worker: Worker, error: BaseException) -> bool:
        """Whether another will come in place of this worker, which failed as it opened."""
        return False

    def _send(self, worker: Worker, upcoming: Sequence[Job] = ()) -> None:
        task = self._busy[worker][0].task
        self._call(worker, "run", task.jobs, task.interleaved, upcoming, task.stops_after is not None)

    def _call(self, worker: Worker, method: str, *arguments: Any) -> None:
        future = worker.call(self._busy[worker][0].task.label, method, *arguments)
        self._when_done(future, lambda done: self._on_reply(worker, done))

    def _on_reply(self, worker: Worker, future: Future[Any]) -> None:
        stops_after = self._busy[worker][0].task.stops_after
        if stops_after and not future.exception() and isinstance(epoch := future.result(), Epoch):
            self._call(worker, "go_on", stops_after(epoch))
        else:
            self._on_finished(worker, future)

    def _on_finished(self, worker: Worker, future: Future[list[Outcome] | TunewrightError]) -> None:
        attempt = self._busy[worker].popleft()
        if error := future.exception():
            self._waiting += self._busy.pop(worker)
            self._on_lost(worker, attempt, error)
            return
        if isinstance(reply := future.result(), TunewrightError):
            raise reply
        attempt.task.on_done(reply, worker.name)
        if self._busy[worker]:
            self._send(worker)
        else:
            del self._busy[worker]
            self._idle.append(worker)

    def _replace(self, worker: Worker) -> None:
        worker.discard()
        self._up = [each for each in self._up if each is not worker]
        self._observer.workers([each.name for each in self._up])
        if spare := next((spare for spare in self._spares if spare.hardware == worker.hardware), None):
            self._spares.remove(spare)
            self._admit_if_alive(spare)

    def _admit_if_alive(self, worker: Worker) -> None:
        def on_answer(answer: Future[Any]) -> None:
            self._pinged.remove(worker)
            if answer.exception():
                self._replace(worker)
            else:
                self._admit(worker)

        if ping := worker.ping():
            self._pinged.add(worker)
            self._when_done(ping, on_answer)
        else:
            self._admit(worker)

    def _on_lost(self, worker: Worker, attempt: _Attempt, error: BaseException) -> None:
        # Idle workers may have gone with the same node, and would use up the trial's second chance.
        doubted, self._idle = self._idle, []
        for other in doubted:
            self._admit_if_alive(other)
        self._replace(worker)
        task = attempt.task
        if attempt.is_retry:
            lost = Outcome(Status.LOST, error=f"its worker was lost twice: {str(error).splitlines()[0]}")
            task.on_done([lost] * len(task.jobs), worker.name)
        else:
            self._observer.notice(f"{worker.name} was lost; {task.label.partition(':')[0]} runs once more.")
            self._waiting.append(_Attempt(task, is_retry=True))
