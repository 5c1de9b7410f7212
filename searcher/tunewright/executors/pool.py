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
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Job, Outcome, Status
from tunewright.core.trial_files import Parcel, trial_folder
from tunewright.core.workers import Observer, Task
from tunewright.executors.package import Package
from tunewright.executors.worker.claims import sharing_warning
from tunewright.executors.worker.compilers import InAnyOrder
from tunewright.executors.worker.host import News, Opened, Reply, Verdict, is_asked_to_stop

_WAIT_NOTICE_SECONDS = 20
_WAIT_LIMIT_SECONDS = 600
# One is timed, one is compiled, and one is on its way to the worker.
_MIN_WINDOW = 3
WAIT_VARIABLE = "TUNEWRIGHT_WAIT_SECONDS"
HostMethod = Literal["open", "run", "go_on"]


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
    def call(self, label: str, method: HostMethod, *arguments: Any) -> Future[Any]:
        """Carries one of the three calls below to the host. `label` names it in the dashboard."""

    def open(self, package: Package, contents: Mapping[str, bytes] | None) -> Future[Opened]:
        return self.call("open", "open", package, contents)

    def run(self, task: Task, upcoming: Sequence[Job], files: Parcel | None) -> Future[Reply]:
        return self.call(task.label, "run", task.jobs, task.interleaved, upcoming, task.pausing, files)

    def go_on(self, task: Task, verdict: Verdict) -> Future[Reply]:
        return self.call(task.label, "go_on", verdict)

    def is_lost(self, error: BaseException) -> bool:
        """Whether a call's error means that the worker is gone, and was not raised by our code there."""
        return True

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
    def compilers(self) -> int:
        return self.opened.compilers if self.opened else 1

    @property
    def sliding(self) -> bool:
        return bool(self.opened and self.opened.sliding)

    def has_kind(self, kind: str | None) -> bool:
        """Whether its device is of that kind, which a resumed run may know by a former name."""
        device = self.opened and self.opened.device
        return (
            kind in (device["kind"], device.get("former_kind") or device["kind"]) if device else kind is None
        )


@dataclass
class _Attempt:
    task: Task
    is_retry: bool = False


class Pool(ABC):
    """Hands tasks to workers. The search's thread changes all its state, and others only `post` to it."""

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
            self._dispatch(idle(), have_task)
            if self._busy:
                self._events.get()()
            elif idle() or not have_task():
                return
            else:
                self._wait_until(lambda: bool(idle()))

    def _dispatch(self, idle: Sequence[Worker], have_task: Callable[[], bool]) -> None:
        """Gives out tasks round-robin, so that a worker that takes several does not starve the others."""
        assignments: dict[Worker, deque[_Attempt]] = {worker: deque() for worker in idle}
        assignments |= {worker: assigned for worker, assigned in self._busy.items() if worker.sliding}
        out = sum(map(len, assignments.values()))

        def has_room(worker: Worker) -> bool:
            assigned = assignments[worker]
            if not assigned or (limit := assigned[-1].task.max_unfinished) is None:
                return len(assigned) < worker.batch_size
            if not worker.sliding:  # they run in any order, so one for each compiler keeps all busy
                return len(assigned) < worker.compilers
            return len(assigned) < worker.batch_size and (out < limit or len(assigned) < _MIN_WINDOW)

        turns = deque(sorted(assignments, key=lambda worker: len(assignments[worker])))
        while turns:
            if has_room(worker := turns.popleft()):
                if not have_task():
                    break
                assignments[worker].append(self._waiting.popleft())
                turns.append(worker)
                out += 1
        for worker in idle:
            if assignments[worker]:
                self._idle.remove(worker)
                self._busy[worker] = assignments[worker]
                self._send(worker)

    def meter(self, run: str, recorded: Mapping[Status, int]) -> Observer:
        return Observer()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        waited, interval = 0.0, min(_WAIT_NOTICE_SECONDS, self._wait_limit)
        while not condition():
            started = time.monotonic()
            try:
                event = self._events.get(timeout=interval)
            except queue.Empty:
                waited += interval  # and no more, as the search may have been suspended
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
                waited += min(time.monotonic() - started, interval)
                event()

    def _when_done(self, future: Future[Any], handle: Callable[[Future[Any]], None]) -> None:
        future.add_done_callback(lambda _: self.post(lambda: handle(future)))

    def _open(self, worker: Worker, contents: dict[str, bytes] | None) -> None:
        self._opening.add(worker)
        self._when_done(worker.open(self._package, contents), partial(self._on_opened, worker))

    def _on_opened(self, worker: Worker, future: Future[Opened]) -> None:
        self._opening.remove(worker)
        if (error := future.exception()) and self._may_start_again(worker, error):
            return
        opened = Opened(error=str(error)) if error else future.result()
        taken = self._hardware_in_use()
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
            if opened.device and opened.rivals:
                name = opened.device.get("name") or opened.device["kind"]
                self._observer.notice(sharing_warning(name, opened.rivals))
            self._admit(worker)

    def _hardware_in_use(self) -> list[str]:
        return [worker.hardware for worker in (*self._idle, *self._busy, *self._pinged)]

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

    def _send(self, worker: Worker) -> None:
        assigned = self._busy[worker]
        upcoming = [job for attempt in assigned for job in attempt.task.jobs]
        # The trials of a strategy that learns depend on their timings, so their order is not fixed anyway.
        if all(attempt.task.max_unfinished for attempt in assigned):
            upcoming = InAnyOrder(upcoming)
        task, files = assigned[0].task, None
        if worker.opened and not worker.opened.sees_the_run and (folder := self._folder_of(task)):
            files = Parcel.of(folder)
        self._when_done(worker.run(task, upcoming, files), partial(self._on_reply, worker))

    def _folder_of(self, task: Task) -> Path | None:
        mark, job = self._package.run_mark, task.jobs[0]
        return trial_folder(mark.parent, job.number, job.repeat) if mark and job.number is not None else None

    def _on_reply(self, worker: Worker, future: Future[Reply]) -> None:
        task = self._busy[worker][0].task
        if error := future.exception():
            if not worker.is_lost(error):
                raise TunewrightError(
                    f"Tunewright itself failed on {worker.name}, in {task.label.partition(':')[0]}. "
                    f"Finished trials are recorded. {type(error).__name__}: {error}"
                ) from error
            self._on_lost(worker, error)
        elif isinstance(reply := future.result(), TunewrightError):
            raise reply
        elif isinstance(reply, News):
            self._on_news(worker, task, reply)
        else:
            self._on_finished(worker, reply)

    def _on_news(self, worker: Worker, task: Task, news: News) -> None:
        if news.overtaken_by:
            assigned = self._busy[worker]
            ready = assigned[news.overtaken_by]
            del assigned[news.overtaken_by]
            assigned.appendleft(ready)
            self._send(worker)
            return
        if news.imported:
            self._observer.imported(news.imported)
        # Before the files, as an epoch that is ahead of the checkpoint can be run again.
        is_pruned = news.epochs is not None and task.on_epochs(news.epochs)
        if news.files and (folder := self._folder_of(task)):
            news.files.unpack(folder)
            if news.files.warning:
                self._observer.notice(f"warning: {task.label.partition(':')[0]}: {news.files.warning}")
        if news.outcomes is not None:
            self._on_finished(worker, news.outcomes)
            return
        is_stopped = is_asked_to_stop(self._package, task.jobs[0])
        verdict: Verdict = "stop" if is_stopped else "prune" if is_pruned else "continue"
        self._when_done(worker.go_on(task, verdict), partial(self._on_reply, worker))

    def _on_finished(self, worker: Worker, outcomes: list[Outcome]) -> None:
        assigned = self._busy[worker]
        assigned.popleft().task.on_done(outcomes, worker.name)
        while assigned and assigned[0].task.withdrawn():
            assigned.popleft()
        if assigned and worker.sliding:
            self._send(worker)
        else:
            # It gets the rest again, together with a new one.
            self._waiting.extendleft(reversed(self._busy.pop(worker)))
            self._idle.append(worker)

    def _replace(self, worker: Worker) -> None:
        worker.discard()
        self._up = [each for each in self._up if each is not worker]
        self._observer.workers([each.name for each in self._up])
        taken = self._hardware_in_use()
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

    def _on_lost(self, worker: Worker, error: BaseException) -> None:
        attempt, *unstarted = self._busy.pop(worker)
        self._waiting += unstarted
        # Idle workers may have gone with the same node, and would use up the trial's second chance.
        suspects, self._idle = self._idle, []
        for other in suspects:
            self._admit_if_alive(other)
        self._replace(worker)
        task = attempt.task
        if attempt.is_retry:
            lost = Outcome(Status.LOST, error=f"its worker was lost twice: {str(error).splitlines()[0]}")
            task.on_done([lost] * len(task.jobs), worker.name)
        else:
            self._observer.notice(f"{worker.name} was lost; {task.label.partition(':')[0]} runs once more.")
            self._waiting.append(_Attempt(task, is_retry=True))
