import math
import statistics
from random import Random

import pytest

from tunewright import InputError
from tunewright.core.objective import Objective
from tunewright.core.score import Score
from tunewright.core.space import Space
from tunewright.core.trial import Epoch, Outcome, Status, Trial
from tunewright.core.validation import validate
from tunewright.strategies.options import SearchOptions
from tunewright.strategies.proposer import Proposer
from tunewright.study.early_stopping import Pruner, refining_trials


def options_of(given):
    return validate(SearchOptions, {"early_stopping": given}).early_stopping


class Bench:
    def __init__(self, spec=None, require=None, rule=True, refining=0):
        self.objective = Objective.parse(spec or {"minimize": "v"}, require)
        self.pruner = Pruner(self.objective, options_of(rule), refining=refining)
        self.trials, self.scores = [], []

    def run(self, curve, **params):
        """The epoch after which it was stopped, if it was."""
        number, epochs = len(self.trials), [each if isinstance(each, dict) else {"v": each} for each in curve]
        verdicts = (self.pruner.stops(number, params, Epoch(*each)) for each in enumerate(epochs, 1))
        stop = next((at for at, verdict in enumerate(verdicts, 1) if verdict), None)
        status = Status.PRUNED if stop else Status.OK
        outcome = self.objective.judge(Outcome(status, epochs[:stop][-1], epochs=epochs[:stop]), params)
        self.end(Trial(number, params, outcome.status, outcome.metrics, epochs=outcome.epochs))
        return stop

    def end(self, trial):
        self.trials.append(trial)
        self.scores.append(self.pruner.score(trial))
        self.pruner.ended(trial)


def falling(end, count=32, height=1.0):
    return [end + height * (1 / epoch - 1 / count) for epoch in range(1, count + 1)]


def noisy_curves(seed, count=20):
    rng = Random(seed)
    curves = (falling(rng.random(), height=rng.uniform(0.5, 2)) for _ in range(count))
    return [[value + rng.gauss(0, 0.02) for value in curve] for curve in curves]


@pytest.mark.parametrize(
    ("given", "rule"),
    [(True, "auto"), ("ASHA", "asha"), ({"grace_epochs": 2}, "asha"), ({"rule": "Forecast"}, "forecast")],
)
def test_a_mapping_means_asha_unless_it_names_a_rule(given, rule):
    assert options_of(given).rule == rule


@pytest.mark.parametrize(
    ("given", "message"),
    [({"rule": "forcast"}, "mean `forecast`"), ({"rule": "forecast", "reduction_factor": 2}, "belongs to")],
)
def test_a_wrong_rule_is_named(given, message):
    with pytest.raises(InputError, match=message):
        options_of(given)


@pytest.mark.parametrize(("count", "stop"), [(2, 1), (5, 2), (32, 2), (1600, 100)])
def test_a_poor_trial_is_stopped_early_and_a_better_one_finishes(count, stop):
    bench = Bench()
    assert [bench.run(falling(end, count)) for end in (1, 2, 0.9)] == [None, stop, None]


@pytest.mark.parametrize(("refining", "end", "stop"), [(9, 0.95, 2), (9, -9, None), (4, 0.95, None)])
def test_a_small_gain_waits_while_the_search_refines(refining, end, stop):
    bench = Bench(refining=refining)
    assert [bench.run(falling(each)) for each in (1, 3, 4, 5, end)] == [None, 2, 2, 2, stop]
    score = bench.scores[-1]
    assert (score.forecast or score) < bench.scores[0]


def test_a_small_gain_does_not_wait_for_ever():
    bench = Bench(refining=99)
    for end in (1, *[3] * 24):
        bench.run(falling(end))
    assert bench.run(falling(0.99)) is None


@pytest.mark.parametrize(
    ("options", "values", "count"),
    [
        ({}, {"uniform": [0, 1]}, 85),
        ({"time": 60}, {"uniform": [0, 1]}, math.inf),
        ({}, {"int": [0, 999]}, 0),
        ({"strategy": "random"}, {"uniform": [0, 1]}, 0),
    ],
)
def test_gains_wait_only_where_a_better_neighbour_will_follow(options, values, count):
    assert refining_trials(SearchOptions(**options), Space({"x": values})) == count


def test_grace_epochs_delay_the_verdict():
    bench = Bench(rule={"rule": "forecast", "grace_epochs": 7})
    assert [bench.run(falling(end)) for end in (1, 2)] == [None, 7]


@pytest.mark.parametrize("rule", ["forecast", "asha"])
def test_a_stopped_trial_is_forecast_but_ranks_after_all_finished_ones(rule):
    bench = Bench(rule=rule)
    for end in (1.3, 1, 1.2, 3):
        bench.run(falling(end), epochs=32)
    poor, best, near, far = bench.scores
    assert best < poor < near
    assert best.forecast is None
    assert best < near.forecast < poor < far.forecast
    assert near.forecast.costs[0] == pytest.approx(1.2, abs=near.forecast.doubts[0])
    assert 0 < near.forecast.doubts[0] < far.forecast.doubts[0]


def test_a_forecast_never_leads_under_asha():
    bench = Bench(rule={"grace_epochs": 4})
    bench.run(falling(1, height=0.1), epochs=32)
    assert bench.run([9, 6, 3, 1.1, *[0] * 28], epochs=32) == 4
    assert bench.scores[0] < bench.scores[1].forecast


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e12, 0), (1, 1000), (-100, 100)])
def test_verdicts_do_not_depend_on_the_unit_or_the_direction(factor, shift):
    plain, other = Bench(), Bench({"minimize" if factor > 0 else "maximize": "v"})
    curves = noisy_curves(0)
    stops = [plain.run(curve) for curve in curves]
    assert stops == [other.run([shift + factor * value for value in curve]) for curve in curves]
    assert sum(len(trial.epochs) for trial in plain.trials) < 0.4 * 32 * len(curves)


def test_slow_starters_come_to_be_trusted_where_they_win():
    rng, bench = Random(0), Bench()
    ends = [0.9, *(rng.random() for _ in range(39))]
    for end in ends:
        bench.run([end + 2 * (1 - end) * math.exp(-epoch / 6) for epoch in range(1, 31)])
    assert bench.objective.rank(bench.trials)[0].number == ends.index(min(ends))


def test_a_trial_that_is_ahead_of_the_best_result_goes_on():
    bench = Bench()
    bench.run([0.1] * 8 + [1] * 24)
    assert bench.run([0.5 + epoch / 100 for epoch in range(32)]) is None


@pytest.mark.filterwarnings("error")
def test_curves_that_diverge_are_stopped_and_spoil_no_later_verdict():
    bench = Bench()
    bench.run(falling(1))
    for wild in ([1e300, 1.7e308] * 16, [10.0**epoch for epoch in range(1, 33)], [2, None] * 16):
        assert bench.run(wild) == 2
    assert all(map(math.isfinite, (*bench.scores[1].forecast.costs, *bench.scores[1].forecast.doubts)))
    assert [bench.run(falling(end)) for end in (3, 0.9)] == [2, None]


def test_only_epochs_with_the_metric_are_judged():
    def sparse(end):
        return [value if epoch % 5 == 0 else {} for epoch, value in enumerate(falling(end, 30), 1)]

    bench = Bench()
    assert [bench.run(sparse(end)) for end in (1, 2, 0.5)] == [None, 5, None]


def test_a_trial_is_judged_by_the_length_that_its_parameters_give_it():
    bench = Bench()
    stops = [bench.run(falling(end, n), n=n) for end, n in [(1, 16), (5, 320), (0.5, 64), (5, 1), (5, 160)]]
    assert stops == [None, 20, None, None, 10]


@pytest.mark.parametrize(("at", "stop"), [("best", None), ("last", 2)])
def test_the_best_epoch_counts_if_asked_for(at, stop):
    bench = Bench({"minimize": "v", "at": at})
    bench.run([1] * 32)
    assert bench.run([0.5] + [3] * 31) == stop


def test_only_a_trial_that_is_beaten_in_all_goals_is_stopped():
    bench = Bench({"minimize": ["v", "w"]})
    pairs = [(0, 9), (9, 0), (5, 5), (8, 8)]
    assert [bench.run([{"v": v, "w": w} for v in falling(end)]) for end, w in pairs] == [None] * 3 + [2]
    assert bench.scores[-1].forecast.costs[1] == pytest.approx(8)


def test_a_trial_that_cannot_meet_a_requirement_is_stopped_and_sets_no_bar():
    bench = Bench(require="size <= 1")
    pairs = [(0, 2), (5, 1), (0, 3), (4, 1), (9, 1)]
    stops = [bench.run([{"v": v, "size": size} for v in falling(end)]) for end, size in pairs]
    assert stops == [None, None, 2, None, 2]
    assert [bench.scores[at].forecast.shortfall > 0 for at in (2, 4)] == [True, False]


def test_a_requirement_that_is_met_only_late_stops_no_winner():
    bench = Bench(require="v <= 1.01")
    assert [bench.run(falling(end)) for end in (1, 0.98, 2)] == [None, None, 2]


@pytest.mark.parametrize("rule", ["forecast", "asha"])
def test_recorded_trials_rebuild_the_verdicts_and_the_forecasts(rule):
    whole, resumed, curves = Bench(rule=rule, refining=15), Bench(rule=rule, refining=15), noisy_curves(1)
    stops = [whole.run(curve) for curve in curves]
    for trial in whole.trials[:10]:
        resumed.pruner.replay(trial)
        resumed.end(trial)
    resumed.pruner.stops(10, {}, Epoch(1, {"v": 99}))  # an attempt that was cut short
    assert [resumed.run(curve) for curve in curves[10:]] == stops[10:]
    assert repr(resumed.scores) == repr(whole.scores)


def test_guided_follows_forecasts_and_not_the_epoch_at_which_trials_were_stopped():
    proposer, tried = Proposer(Space({"x": {"uniform": [0, 1]}}), SearchOptions(budget=20)), []
    while proposal := proposer.ask():
        tried.append(x := proposal.params["x"])
        forecast = Score(0, (abs(x - 0.8),), doubts=(0.01,))
        proposer.tell(proposal.point, Score(1.5, (x,), forecast))
    assert statistics.median(tried[10:]) == pytest.approx(0.8, abs=0.1)


def test_a_stalled_search_watches_a_slow_starter_for_longer():
    def stop_of_the_slow_starter(bests):
        bench = Bench()
        for best in bests:
            bench.run([best] * 32)
        for _ in range(17):
            bench.run([1.5 + epoch % 3 / 10 for epoch in range(32)])
        return bench.run([1.4 - epoch / 50 for epoch in range(32)])

    level = [1 - step * 1e-6 for step in range(30)]
    assert (stop_of_the_slow_starter(level), stop_of_the_slow_starter([*level, 0.9])) == (16, 2)
