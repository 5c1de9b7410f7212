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
from tunewright.core.trial import Epoch, Outcome, Status
from tunewright.core.workers import Observer, Scheduler, Task
from tunewright.executors.package import Package
from tunewright.executors.ray.cluster import importing_ray
from tunewright.executors.worker.host import Opened

_WAIT_NOTICE_SECONDS = 20
_WAIT_LIMIT_SECONDS = 600
# One is timed, one is compiled, and one is on its way to the worker.
_MIN_WINDOW = 3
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
    def sliding(self) -> bool:
        return bool(self.opened and self.opened.sliding)

    def has_kind(self, kind: str | None) -> bool:
        """A resumed run may know its device by a former name."""
        device = self.opened and self.opened.device
        return (
            kind in (device["kind"], device.get("former_kind") or device["kind"]) if device else kind is None
        )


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
        self._max_workers: int | None = None
        # How many machines must lack `settings.device` before the search gives up, and those that do.
        self._machine_count = 1
        self._lacking: set[str] = set()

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
            return [worker for worker in self._idle if worker.has_kind(device_kind)]

        def have_task() -> bool:
            if not self._waiting and (task := next_task()):
                self._waiting.append(_Attempt(task))
            return bool(self._waiting)

        while True:
            self._deal(idle(), have_task)
            if self._busy:
                self._events.get()()
            elif idle() or not have_task():
                return
            else:
                self._wait_until(lambda: bool(idle()))

    def _deal(self, idle: Sequence[Worker], have_task: Callable[[], bool]) -> None:
        """Like cards, so that a worker that takes several tasks does not starve the others."""
        hands: dict[Worker, deque[_Attempt]] = {worker: deque() for worker in idle}
        hands |= {worker: hand for worker, hand in self._busy.items() if worker.sliding}
        out = sum(map(len, hands.values()))

        def has_room(worker: Worker) -> bool:
            hand = hands[worker]
            limit = hand[-1].task.max_unfinished if hand and worker.sliding else None
            return len(hand) < worker.batch_size and (limit is None or out < limit or len(hand) < _MIN_WINDOW)

        takers = deque(sorted(hands, key=lambda worker: len(hands[worker])))
        while takers:
            if has_room(worker := takers.popleft()):
                if not have_task():
                    break
                hands[worker].append(self._waiting.popleft())
                takers.append(worker)
                out += 1
        for worker in idle:
            if hands[worker]:
                self._idle.remove(worker)
                self._busy[worker] = hands[worker]
                self._send(worker, starts_a_batch=True)

    def scheduler(self, options: EarlyStopping) -> Scheduler:
        with importing_ray():
            from tunewright.executors.ray.asha import Asha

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
        elif opened.error:
            self._leave_out(worker, opened.error, opened.lacking_machine)
        elif opened.passed_over:
            self._observer.notice(f"{worker.name} is left idle: `settings.device` names another GPU.")
        elif opened.device and opened.hardware in taken:
            worker.opened = opened
            self._spares.append(worker)
            cause = "another worker times kernels on its device"
            if opened.device.get("type") == "gpu" and not opened.device.get("card"):
                cause += f", or so it seems: the driver names no card, and both have {opened.device['id']}"
            self._observer.notice(f"{worker.name} is left idle: {cause}.")
        elif self._max_workers and len(taken) >= self._max_workers:
            worker.opened = opened
            self._spares.append(worker)
        else:
            worker.opened = opened
            self._any_opened = True
            self._admit(worker)

    def _leave_out(self, worker: Worker, error: str, lacking_machine: str | None) -> None:
        if lacking_machine:
            self._lacking.add(lacking_machine)
        others_may_have_it = lacking_machine and len(self._lacking) < self._machine_count
        if self._any_opened or others_may_have_it:
            self._observer.notice(f"{worker.name} is left out: {error.splitlines()[0]}")
        elif not self._opening:
            raise TunewrightError(f"the trainable could not start on {worker.name}: {error}")

    def _admit(self, worker: Worker) -> None:
        self._idle.append(worker)
        if worker not in self._up:
            self._up.append(worker)
            self._observer.workers([each.name for each in self._up])

    def _may_start_again(self, worker: Worker, error: BaseException) -> bool:
        """Whether another will come in place of this worker, which failed as it opened."""
        return False

    def _send(self, worker: Worker, starts_a_batch: bool = False) -> None:
        hand = self._busy[worker]
        task = hand[0].task
        told = hand if starts_a_batch or worker.sliding else ()
        upcoming = [job for attempt in told for job in attempt.task.jobs]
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
        hand = self._busy[worker]
        while hand and hand[0].task.withdrawn():
            hand.popleft()
        if hand:
            self._send(worker)
        else:
            del self._busy[worker]
            self._idle.append(worker)

    def _replace(self, worker: Worker) -> None:
        worker.discard()
        self._up = [each for each in self._up if each is not worker]
        self._observer.workers([each.name for each in self._up])
        taken = [other.hardware for other in (*self._idle, *self._busy, *self._pinged)]
        if spare := next((spare for spare in self._spares if spare.hardware not in taken), None):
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
