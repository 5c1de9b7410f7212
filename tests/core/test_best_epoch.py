"""`objective: {at: best}`."""

import pytest

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.options import EarlyStopping
from tunewright.core.trial import Epoch, Outcome, Status, Trial
from tunewright.study.early_stopping import Pruner

SPEC = {"minimize": "loss", "at": "best"}


def judged(epochs, returned=(), require=None, status=Status.OK):
    outcome = Outcome(status, epochs[-1] | dict(returned), epochs=epochs)
    return Objective.parse(SPEC, require).judge(outcome)


@pytest.mark.parametrize("status", [Status.OK, Status.PRUNED])
def test_all_metrics_come_from_the_earliest_best_epoch_and_nan_is_passed_over(status):
    outcome = judged([{"loss": loss, "at": at} for at, loss in enumerate([3, 1, 1, None])], status=status)
    assert (outcome.status, outcome.metrics) == (status, {"loss": 1, "at": 1, "best_epoch": 2})


def test_what_is_reported_only_at_the_end_stays_and_can_be_required():
    outcome = judged([{"loss": 1}, {"loss": 2}], {"loss": 2.5, "size": 7}, "size < 8")
    assert (outcome.status, outcome.metrics) == (Status.OK, {"loss": 1, "size": 7, "best_epoch": 1})


def test_an_epoch_that_meets_the_requirements_comes_first():
    epochs = [{"loss": 1, "recall": 0.5}, {"loss": 2, "recall": 0.9}, {"loss": 3, "recall": 1}]
    assert judged(epochs, require="recall >= 0.9").metrics["best_epoch"] == 2


def test_without_a_usable_epoch_the_result_counts():
    assert judged([{"loss": None}] * 2).status is Status.FAILED
    assert judged([{"other": 1}] * 2, {"loss": 4}).metrics == {"other": 1, "loss": 4}


def test_another_moment_is_refused():
    with pytest.raises(InputError, match="`best` or `last`"):
        Objective.parse(SPEC | {"at": "first"})


@pytest.mark.parametrize(("at", "stopped"), [("best", False), ("last", True)])
def test_early_stopping_compares_the_best_so_far(at, stopped):
    pruner = Pruner(Objective.parse(SPEC | {"at": at}), EarlyStopping(grace_epochs=2), lambda _: 9)
    pruner.replay(first := Trial(0, {}, Status.OK, {"loss": 2}, epochs=[{"loss": 2}] * 9))
    pruner.ended(first)
    assert [pruner.stops(1, {}, Epoch(n, {"loss": loss})) for n, loss in ((1, 1), (2, 5))] == [False, stopped]
