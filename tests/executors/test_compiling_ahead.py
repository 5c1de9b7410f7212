"""A scripted kernel in real processes. Steps wait for each other's files, so no test rests on a clock."""

import os
import sys
import time
from concurrent.futures import Future
from pathlib import Path

import cloudpickle
import psutil
import pytest

from tunewright.core.objective import Objective
from tunewright.core.options import SearchOptions
from tunewright.core.space import Space
from tunewright.core.trainable import KernelEvaluator, KernelTrainable, Placement
from tunewright.core.trial import Outcome, Problem, Scope, Status, TrialFailure
from tunewright.core.workers import Observer
from tunewright.executors.local import _LocalWorker
from tunewright.executors.package import Package
from tunewright.executors.pool import Pool, Worker
from tunewright.executors.worker.host import Host, Opened
from tunewright.ledger import Ledger
from tunewright.study.loop import Study
from tunewright.study.session import Session

cloudpickle.register_pickle_by_value(sys.modules[__name__])
SCOPE = Scope("scripted", Problem("kernel", "float32", {"n": 1}))


def events():
    return Path("events").read_text().splitlines()


class Scripted(KernelEvaluator):
    """`script` says, for a step such as "compile 3", which events it waits for or how it fails."""

    def __init__(self, kind, script):
        self.kind, self.script = kind, script

    @property
    def device(self):
        self.note("describe")
        return {"kind": "scripted", "id": "cuda:0", "type": self.kind, "backend": "cuda"}

    def note(self, event):
        with Path("events").open("a") as file:
            file.write(f"{event}\n")

    def step(self, name):
        self.note(name)
        order = self.script.get(name, [])
        if order == "crash":
            os._exit(3)
        if order == "refuse":
            raise TrialFailure(Status.BUILD_FAILED, "no", "the compiler's output")
        while not set(order) <= set(events()):
            time.sleep(0.01)
        self.note(f"end {name}")

    def set_up(self, job):
        pass

    def compilations(self, jobs):
        return [job.params["x"] for job in jobs]

    def compile(self, x):
        Path(f"{os.getpid()}.pid").touch()
        self.step(f"compile {x}")

    def evaluate(self, job):
        if self.kind == "gpu" and f"end compile {job.params['x']}" not in events():
            self.compile(job.params["x"])
        others = {int(path.stem) for path in Path().glob("*.pid")} - {os.getpid()}
        compilers = list(map(psutil.Process, others if self.kind == "cpu" else ()))
        while any(each.status() != psutil.STATUS_STOPPED for each in compilers):
            time.sleep(0.01)
        self.step(f"time {job.params['x']}")
        return {"time_ms": 1, "suspended": len(compilers)}

    def compare(self, jobs):
        raise NotImplementedError


class Kernel(KernelTrainable):
    problem = device_space = None

    def __init__(self, *arguments):
        self.arguments = arguments

    def open(self, placement):
        return Scripted(*self.arguments)


class GivenPool(Pool):
    def __init__(self, package, workers):
        super().__init__(package or Package(b"", Path(), {}, [], None), Observer())
        self.given = workers

    def start(self):
        for worker in self.given:
            self.join(worker)
        self.devices()

    def close(self):
        for worker in self.given:
            worker.close()


def search(pool, count, folder="out", **options):
    with pool, Ledger.create(Path(folder), {}) as ledger:
        session = Session(ledger, pool, Objective("time_ms"), seed=0)
        options = SearchOptions(**{"strategy": "grid", **options})
        Study(session, SCOPE, Space({"x": list(range(count))}), options).run("")
        return ledger.trials()


def on_a_host(kind, cores, script, timeout=60):
    package = Package.of(Kernel(kind, script), Path.cwd(), {}, timeout)
    return GivenPool(package, [_LocalWorker("worker", Host(Placement(cores, gpus=1), {}))])


def test_all_cores_compile_while_a_gpu_times_and_the_window_slides(project):
    cores, count = 5, 16
    # Every trial lasts until a kernel eight places on is compiled, also past the first window.
    script = {f"time {x}": [f"end compile {x + 8}"] for x in range(count - 8)}
    script |= {f"compile {x}": ["time 0", *(f"compile {y}" for y in range(1, 6))] for x in range(1, 6)}
    trials = search(on_a_host("gpu", cores, script), count)
    assert [(trial.params["x"], trial.status) for trial in trials] == [(x, "ok") for x in range(count)]
    assert [events().count(f"compile {x}") for x in range(count)] == [1] * count
    assert events().count("describe") == 1


def test_a_cpu_suspends_its_compilers_while_it_times_and_keeps_a_grids_order(project):
    # The second is still being compiled as the first is timed, and the third is ready before it.
    script = {"compile 0": ["compile 1"], "compile 1": ["end time 0", "end compile 2"], "compile 4": "refuse"}
    trials = search(on_a_host("cpu", 2, script), 6)
    assert [(trial.params["x"], trial.ok) for trial in trials] == [(x, True) for x in range(6)]
    assert {trial.metrics["suspended"] for trial in trials} == {2}


def test_a_slow_compilation_holds_up_no_other_trial_of_a_strategy_that_learns(project):
    script = {"compile 3": [f"end time {x}" for x in (0, 1, 2, 4, 5)]}
    trials = search(on_a_host("cpu", 2, script), 6, strategy="guided")
    assert [trial.status for trial in trials] == ["ok"] * 6
    assert trials[-1].params["x"] == 3
    assert trials[-1].number < 4
    # Only one other result was unknown as each was proposed.
    assert all(trial.number <= place + 1 for place, trial in enumerate(trials))


def test_a_compiler_that_fails_costs_its_trial_alone(project):
    script = {"compile 1": "crash", "compile 2": ["never"], "compile 3": "refuse", "time 4": "crash"}
    trials = search(on_a_host("gpu", 2, script, timeout=2), 8)
    assert [trial.status for trial in trials] == [
        "ok",
        "crashed",
        "timed_out",
        "build_failed",
        "crashed",
        *["ok"] * 3,
    ]
    assert trials[3].log == "the compiler's output"
    assert [events().count(f"compile {x}") for x in range(8)] == [1] * 8


class Sliding(Worker):
    """Answers at once, and notes how many jobs it was told of."""

    def __init__(self, name, window, lost_after=None):
        self.name, self.window, self.lost_after, self.told = name, window, lost_after, []

    def call(self, label, method, *arguments):
        future = Future()
        if method == "open":
            future.set_result(
                Opened(device={"kind": "scripted"}, hardware=self.name, batch_size=self.window, sliding=True)
            )
        elif len(self.told) == self.lost_after:
            future.set_exception(ConnectionError("the node died"))
        else:
            self.told.append(len(arguments[2]))
            future.set_result([Outcome(Status.OK, {"time_ms": 1 + abs(arguments[0][0].params["x"] - 6)})])
        return future

    def close(self):
        pass


def test_a_lost_workers_window_goes_to_another(project):
    trials = search(GivenPool(None, [Sliding("a", 9, lost_after=2), Sliding("b", 9)]), 40)
    assert sorted((trial.params["x"], trial.status) for trial in trials) == [(x, "ok") for x in range(40)]
    assert [trial.worker for trial in trials].count("a") == 2


@pytest.mark.parametrize(
    ("options", "count"),
    [({"budget": 13}, 13), ({"target": 1}, 7), ({"time": 1e-9}, 1), ({"patience": 4}, 11)],
)
def test_the_window_runs_past_no_limit(project, options, count):
    assert len(search(GivenPool(None, [Sliding("a", 33)]), 99, **options)) == count


def test_a_strategy_that_learns_has_a_small_window_and_repeats_itself(project):
    workers = [Sliding("a", 129), Sliding("a", 129)]
    first, second = (
        [
            trial.params
            for trial in search(GivenPool(None, [worker]), 999, f"{at}", strategy="guided", budget=50)
        ]
        for at, worker in enumerate(workers)
    )
    assert first == second
    assert workers[0].told[:41] == [8] + [7] * 40
