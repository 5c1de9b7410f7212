import pytest

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Problem, Scope, Status
from tunewright.ledger import Ledger
from tunewright.profiles.entries import selectors_of
from tunewright.strategies.options import SearchOptions
from tunewright.study.loop import TrialLoop
from tunewright.study.remeasure import hold_finals, time_front_again
from tunewright.study.session import Session

SCOPE = Scope("a device", Problem("gemm_nn", "float32", {"m": 1}))
OBJECTIVE = Objective("time_ms")


class ScriptedDevice:
    def __init__(self, first, again):
        self.first, self.again = first, again

    def run(self, next_task, device_kind=None):
        while task := next_task():
            times = [(self.again if task.interleaved else self.first)[job.params["x"]] for job in task.jobs]
            wrong = Outcome(Status.WRONG_RESULT if any(times) else Status.FAILED, error="a race")
            task.on_done(
                [Outcome(Status.OK, {"time_ms": time}) if time else wrong for time in times], "worker"
            )


def winner(ledger, first, again, budget=None, objective=OBJECTIVE, default=None):
    session = Session(ledger, ScriptedDevice(first, again), objective, seed=0)
    TrialLoop(
        session, SCOPE, Space({"x": list(range(len(first)))}), SearchOptions(strategy="grid", budget=budget)
    ).run("")
    hold_finals(session, SCOPE, default)
    return objective.rank(ledger.trials())[0]


def test_a_lucky_timing_or_a_flaky_kernel_does_not_win(tmp_path):
    with Ledger.create(tmp_path, {}) as ledger:
        best = winner(ledger, first=[0.8, 0.9, 1.0], again=[1.5, None, 1.1])
        assert (best.params, best.metrics) == ({"x": 2}, {"time_ms": 1.1, "first_time_ms": 1.0})
        assert ledger.trials()[1].status is Status.WRONG_RESULT


def test_a_sixth_kernel_gets_its_turn_when_the_finalists_fall_behind_it(tmp_path):
    with Ledger.create(tmp_path, {}) as ledger:
        assert winner(ledger, first=[1] * 5 + [1.2], again=[1.5] * 5 + [1.2]).params == {"x": 5}


def test_a_finalist_that_misses_a_requirement_when_timed_again_does_not_win(tmp_path):
    objective = Objective.parse({"minimize": "time_ms"}, "time_ms >= 1")
    with Ledger.create(tmp_path, {}) as ledger:
        best = winner(ledger, first=[0.5, 1.0, 1.2], again=[1.0, 0.9, 1.2], objective=objective)
        assert (best.params, best.finalist) == ({"x": 2}, True)
        assert [objective.marked(trial).finalist for trial in ledger.trials()] == [False, False, True]


def test_the_default_is_timed_beside_the_winner_though_it_cannot_win(tmp_path):
    with Ledger.create(tmp_path, {}) as ledger:
        winner(ledger, first=[3, 1, 2.5], again=[6, 2, 5], default={"x": 0})
        assert [trial.metrics["time_ms"] for trial in ledger.trials() if trial.finalist] == [6, 2]


def test_an_extended_run_holds_new_finals(tmp_path):
    times = [2.0, 3.0, 1.5]
    with Ledger.create(tmp_path, {}) as ledger:
        assert winner(ledger, times, times, budget=2).params == {"x": 0}
        best = winner(ledger, times, times)
        assert (best.params, best.finalist) == ({"x": 2}, True)


def test_a_comparison_that_breaks_down_fails_no_kernel(tmp_path):
    with Ledger.create(tmp_path, {}) as ledger:
        assert winner(ledger, first=[1.0, 1.1], again=[None, None]).params == {"x": 0}
        assert all(trial.ok for trial in ledger.trials())


class ScriptedMeter:
    """Kernel x takes x + 1 ms, and the energy that it is given."""

    def __init__(self, first, again):
        self.first, self.again = first, again

    def run(self, next_task, device_kind=None):
        while task := next_task():
            energies = self.again if task.interleaved else self.first
            xs = [job.params["x"] for job in task.jobs]
            assert all(job.best_so_far is None for job in task.jobs), "a slow kernel would be cut short"
            task.on_done([Outcome(Status.OK, {"time_ms": x + 1, "energy_j": energies[x]}) for x in xs], "w")


def metered(folder, goals, first, again):
    objective = Objective.parse({"minimize": goals})
    with Ledger.create(folder, {}) as ledger:
        session = Session(ledger, ScriptedMeter(first, again), objective, seed=0)
        TrialLoop(session, SCOPE, Space({"x": list(range(len(first)))}), SearchOptions(strategy="grid")).run(
            ""
        )
        hold_finals(session, SCOPE)
        return objective, session.trials(SCOPE)


def test_a_slow_kernel_may_win_on_energy_and_is_the_one_exported(tmp_path):
    objective, trials = metered(tmp_path, "energy_j", [1.0, 9, 9, 1.1], [1.05, 9, 9, 0.9])
    assert objective.rank(trials)[0].params == {"x": 3}
    assert [trial.finalist for trial in trials] == [True, False, False, True]
    facts = {
        "objective": objective.spec(),
        "entries": {"gemm_nn float32": {}},
        "devices": [{"kind": "a device"}],
        "seed": 0,
    }
    assert selectors_of([(facts, trials)])[0].entry().profiles == [{"x": 3}]
    with pytest.raises(InputError, match="minimize `energy_j`; export that run alone"):
        selectors_of([(facts | {"objective": OBJECTIVE.spec()}, trials), (facts, trials)])


def test_the_finals_keep_the_whole_front_of_time_and_energy(tmp_path):
    energies = [5, 6, 6, 6, 6, 6, 3, 6, 1]
    objective, trials = metered(tmp_path, ["time_ms", "energy_j"], energies, energies)
    assert [(trial.params["x"], trial.finalist) for trial in objective.front(trials)] == [
        (0, True),
        (6, True),
        (8, True),
    ]


class ScriptedServer:
    """Model x has the accuracy x, and takes the next of its latencies."""

    def __init__(self, *latencies):
        self.latencies = list(map(list, latencies))

    def run(self, next_task, device_kind=None):
        while task := next_task():
            x = task.jobs[0].params["x"]
            latency = self.latencies[x].pop(0)
            ok = Outcome(Status.OK, {"accuracy": x, "latency_ms": latency})
            task.on_done([ok if latency else Outcome(Status.CRASHED, error="it died")], "worker")


def served_front(folder, server):
    objective = Objective.parse({"maximize": "accuracy", "minimize": "latency_ms"}, "latency_ms <= 1")
    space, scope = Space({"x": list(range(len(server.latencies)))}), Scope("a device")
    with Ledger.create(folder, {}) as ledger:
        session = Session(ledger, server, objective, seed=0)
        TrialLoop(session, scope, space, SearchOptions(strategy="grid")).run("")
        time_front_again(session, scope)
        return objective.front(session.trials(scope))


def test_a_model_that_met_the_latency_limit_by_luck_gives_way(tmp_path):
    server = ScriptedServer([0.2, 0.3], [0.95], [0.9, 0.8], [0.7, 1.2], [1.1])
    assert [trial.metrics for trial in served_front(tmp_path, server)] == [
        {"accuracy": 2, "latency_ms": 0.8, "first_latency_ms": 0.9},
        {"accuracy": 0, "latency_ms": 0.3, "first_latency_ms": 0.2},
    ]
    assert not any(server.latencies)


def test_a_second_timing_that_breaks_down_fails_no_model(tmp_path):
    (best,) = served_front(tmp_path, ScriptedServer([0.5, None]))
    assert best.metrics == {"accuracy": 0, "latency_ms": 0.5}
