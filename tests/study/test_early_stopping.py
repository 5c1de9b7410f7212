import pytest

from tunewright.core.objective import Objective
from tunewright.core.options import EarlyStopping
from tunewright.core.trial import Epoch, Status, Trial
from tunewright.study.early_stopping import Pruner


class Bench:
    def __init__(self, spec=None, require=None, planned_epochs=lambda _: None):
        objective, options = Objective.parse(spec or {"minimize": "v"}, require), EarlyStopping()
        self.pruner, self.number = Pruner(objective, options, planned_epochs), 0

    def run(self, epochs, ending=Status.OK, **params):
        """The epoch after which it was stopped, if it was."""
        self.number += 1
        verdicts = (self.pruner.stops(self.number, params, Epoch(*each)) for each in enumerate(epochs, 1))
        stop = next((at for at, verdict in enumerate(verdicts, 1) if verdict), None)
        if ending:
            status = Status.PRUNED if stop else ending
            self.pruner.ended(Trial(self.number, params, status, epochs[:stop][-1], epochs=epochs[:stop]))
        return stop


def flat(value, count=9, **more):
    return [{"v": value, **more}] * count


@pytest.mark.parametrize(("named", "stop"), [(True, 1), (False, 2)])
def test_no_trial_is_stopped_at_its_last_epoch(named, stop):
    bench = Bench()
    for value, length, expected in [(0, 9, None), (1, 1, None), (2, 9, stop)]:
        assert bench.run(flat(value, length), **({"n": length} if named else {})) == expected


def test_a_leader_that_crashes_does_not_stop_the_only_trial_that_can_finish():
    bench = Bench()
    bench.run(flat(0, 5), Status.CRASHED)
    assert [bench.run(flat(1)), bench.run(flat(2))] == [None, 2]


def test_a_retry_enters_no_rung_twice():
    bench = Bench()
    bench.run(flat(10), n=9)
    for _ in range(5):
        bench.run(flat(0, 1), ending=None, n=9)
        bench.number -= 1
    bench.run(flat(0), n=9)
    assert bench.run(flat(3), n=9) is None  # within the best third of 0 and 10


def test_nan_loses_and_an_epoch_without_the_metric_is_skipped():
    bench = Bench()
    bench.run(flat(0), n=9)
    assert bench.run(flat(None), n=9) == 1
    assert bench.run([{}, *flat(1, 8)], n=9) == 2
    assert bench.run(flat(-1), n=9) is None


def test_trials_that_miss_a_requirement_set_no_bar_for_those_that_meet_it():
    bench = Bench(require="size <= 1")
    stops = [bench.run(flat(v, size=size), n=9) for v, size in [(5, 1), (0, 2), (0, 3), (4, 1), (6, 1)]]
    assert stops == [None, None, 1, None, 1]


def test_the_middle_of_a_front_goes_on():
    bench = Bench({"minimize": ["v", "w"]})
    assert [bench.run(flat(v, w=w), n=9) for v, w in [(0, 9), (9, 0), (5, 5), (6, 6)]] == [None] * 3 + [1]


def test_a_trainables_own_count_of_epochs_outranks_a_parameter_that_happens_to_equal_it():
    bench = Bench(planned_epochs=lambda params: params["rounds"] * 3)
    bench.run(flat(0), rounds=3, width=9)
    assert bench.run(flat(1), rounds=3, width=1) == 1
