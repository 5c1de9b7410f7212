"""What the sections compute, with no browser."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tunewright
from tunewright.core.objective import Objective
from tunewright.core.trial import Problem, Status
from tunewright.report import page, render
from tunewright.report.allowance import Allowance
from tunewright.report.axes import curves_axis, goal_axis
from tunewright.report.columns import columns_of, levels_of
from tunewright.report.sections.best import best, difference
from tunewright.report.sections.campaign import campaign as campaign_section
from tunewright.report.sections.comparison import comparison
from tunewright.report.sections.effects import effects, medians
from tunewright.report.sections.failures import failures
from tunewright.report.sections.importance import importance
from tunewright.report.sections.objective import curves, history, improvements, pareto
from tunewright.report.sections.table import table
from tunewright.report.sections.timeline import timeline

TIMES = "\N{MULTIPLICATION SIGN}"
SHAPE = Problem("gemm_nn", "float32", {"m": 8, "n": 8, "k": 8})


@pytest.fixture
def source(recorded):
    return lambda *trials, **facts: recorded(*trials, **facts).report_source()


@pytest.fixture
def random_trials(trial):
    def draw(count, loss, seed=0):
        rng = random.Random(seed)
        points = [{"a": rng.random(), "b": rng.choice("uvw"), "c": rng.random()} for _ in range(count)]
        return [trial(number, point, loss(point, rng)) for number, point in enumerate(points)]

    return draw


@pytest.mark.slow
def test_importance_finds_the_planted_parameters_and_the_effects_follow(source, random_trials):
    run = source(random_trials(150, lambda p, rng: 3 * p["c"] + (p["b"] == "v") + rng.gauss(0, 0.1)))
    found = importance(run)
    assert list(found.shares) == ["c", "b", "a"]
    assert found.score > 0.8 and found.shares["a"] < 0.03
    assert sum(found.shares.values()) == pytest.approx(1)
    pair = effects(run, found, Allowance()).pair
    assert (pair.chart.x.title, pair.chart.y.title) == ("c", "b")
    assert pair.best == run.ranked[0].metrics["loss"]


@pytest.mark.parametrize("count", [20, 120])
@pytest.mark.slow
def test_importance_ranks_nothing_in_noise(source, random_trials, count):
    found = importance(source(random_trials(count, lambda _, rng: rng.random())))
    assert found.score < 0.2 and not found.shares


def test_importance_trains_no_forest_on_few_or_equal_trials(source, random_trials):
    few, flat = source(random_trials(19, lambda p, _: p["c"])), source(random_trials(30, lambda *_: 1.0))
    assert importance(few).score is None and "Too little data" in render([few])
    assert importance(flat).score is None and "all have the same loss" in render([flat])
    assert effects(few, importance(few), Allowance()).charts[0].x.title == "c"


def test_the_gain_is_over_the_default_with_the_spread_of_the_folds(source, trial):
    scores = [(0.80, 0.03), (0.90, 0.04), (0.89, 0.01), (0.5, 0.01)]
    trials = [trial(n, {"x": n}, metrics={"acc": v, "acc_std": s}) for n, (v, s) in enumerate(scores)]
    found = best(source(trials, objective={"maximize": "acc"}, default={"x": 0}, settings={"folds": 5}))
    assert (found.winner.trial.number, found.winner.spread) == (1, 0.04)
    assert "5 folds" in found.winner.basis
    assert found.gain.is_default and not found.gain.within_noise
    assert (found.gain.amount, found.gain.spread) == pytest.approx((0.1, 0.05))
    assert [rival.trial.number for rival in found.close_rivals] == [2]


@pytest.mark.parametrize(
    ("default", "remark"),
    [(None, "measured once"), ({"x": 3}, "ended as failed"), ({"x": 9}, "has not been run")],
)
def test_without_a_measured_default_the_baseline_is_the_median(source, trial, default, remark):
    run = source([trial(n, {"x": n}, loss) for n, loss in enumerate([8.0, 1.0, 4.0, None])], default=default)
    gain = best(run).gain
    assert (gain.is_default, gain.baseline.value, gain.spread) == (False, 4.0, None)
    text = render([run])
    assert remark in text and "than the median trial" in text and "than the default" not in text


def test_a_finalist_outranks_a_luckier_single_timing(recorded, trial):
    def timed(number, time, **more):
        metrics = {"time_ms": time, "spread": 0.1, "runs": 20, **more}
        return trial(number, {"x": number}, metrics=metrics, problem=SHAPE, device_kind="cpu")

    run = recorded(
        [timed(0, 8.0), timed(1, 2.0), timed(2, 3.0)],
        [timed(1, 4.0, first_time_ms=2.0)],
        objective={"minimize": "time_ms"},
        default={"x": 0},
    )
    found = best(run.report_source())
    assert found.winner.trial.number == run.best.number == 1
    assert found.winner.spread == pytest.approx(0.2) and "20 timings, made in turns" in found.winner.basis
    assert (found.gain.headline, found.gain.at_first) == (f"2{TIMES} faster", f"4{TIMES} faster")


@pytest.mark.parametrize(
    ("value", "baseline", "words"),
    [(0.9, 1.0, "10% lower"), (6.0, 2.0, f"3{TIMES} higher"), (-3.0, -1.0, "2 lower"), (0, 5, "5 lower")],
)
def test_a_ratio_is_given_only_for_positive_values(value, baseline, words):
    assert difference(Objective("loss"), value, baseline) == words


def test_a_ratio_too_large_for_a_float_is_told_as_a_difference():
    assert difference(Objective("loss"), 1e-300, 1e300) == "1e300 lower"


def test_rounding_does_not_put_a_runner_up_ahead_of_the_best(source, trial):
    text = render([source([trial(0, {"x": 0}, 1.23141), trial(1, {"x": 1}, 1.23144)])])
    assert '<td class="numeric">1.23144</td>' in text and "median trial, at 1.23144" in text


def test_a_comparison_says_when_it_cuts_off_a_far_value(source, trial):
    runs = [source([trial(n, {"x": n}, float(-n) if n else first) for n in range(9)]) for first in (0.0, 1e6)]
    assert "Far worse values" in render(runs).partition("<article")[0]


def test_best_so_far_follows_the_order_of_finishing():
    moments, costs = improvements(np.array([4.0, 1, 2, 3]), np.array([1.0, 5, 7, 3]))
    assert (moments.tolist(), costs.tolist()) == ([1, 3, 4], [5, 3, 1])


def test_a_miss_or_a_pruned_trial_is_never_the_best_so_far(source, trial):
    trials = [trial(0, {"x": 0}, 5.0), trial(1, {"x": 9}, 1.0), trial(2, {"x": 1}, 0.5, status=Status.PRUNED)]
    run = source(trials, search="require: [x < 5]")
    (line,) = history(run, Allowance()).charts[0].lines
    assert len({point.split(",")[1] for point in line.points.split()}) == 1
    assert best(run).winner.trial.number == 0
    assert failures(run, Allowance()).misses == {"x < 5": 1}


def test_the_pause_before_a_resume_is_left_out_of_the_time(source, trial):
    run = source([trial(n, {"x": n}, 1.0, finished_at=1001.0 + n + 86_400 * (n >= 3)) for n in range(5)])
    assert run.clock.spans(run.trials)[1].tolist() == [1, 2, 3, 4, 5]
    assert (run.clock.pauses.tolist(), run.clock.paused_seconds) == ([3], 86_400)
    assert timeline(run, Allowance()).lanes[0].busy == 1


@pytest.mark.parametrize(
    ("sessions", "pauses", "paused"),
    [([999.0], [], 0), ([999.0, 1102.5], [103], 2), ([1102.5], [1, 3], 102)],
    ids=["never-resumed", "resumed", "begun-by-an-earlier-release"],
)
def test_recorded_sessions_say_which_gaps_are_pauses(source, trial, sessions, pauses, paused):
    ends = [1000.0, 1101.0, 1102.0, 1105.0, 1106.0, 1107.0]
    run = source([trial(n, {"x": n}, 1.0, finished_at=end) for n, end in enumerate(ends)], sessions=sessions)
    assert (run.clock.pauses.tolist(), run.clock.paused_seconds) == (pauses, paused)


def test_a_sliced_timeline_keeps_each_workers_busy_time(source, trial):
    run = source([trial(n, {"x": n}, None if n % 5 == 0 else 1.0, worker=f"w{n % 2}") for n in range(100)])
    found = timeline(run, Allowance(bars=20))
    assert found.sliced and [lane.busy for lane in found.lanes] == [0.5, 0.5]
    area = {"ok": 0, "failed": 0}
    for box in found.lanes[0].chart.boxes:
        area[box.look] += box.width * box.height / 100**2
    assert area == pytest.approx({"ok": 0.4, "failed": 0.1}, abs=0.005)


def test_failures_that_differ_only_in_numbers_share_a_cause(source, trial):
    trials = [
        trial(n, {"wide": True, "x": n}, error=f"needs {n}.5 GB at 0x{n}f", log="L" * 9999) for n in range(4)
    ]
    trials += [
        trial(4, {}, error="no float16"),
        trial(5, {}, error="no float64"),
        trial(6, {"wide": False}, 1.0),
    ]
    causes = failures(source(trials), Allowance()).causes
    assert [cause.count for cause in causes] == [4, 1, 1]
    assert "6,999 characters left out" in causes[0].examples[0].log


def test_the_front_is_that_of_the_run(recorded, trial):
    points = [(1, 1), (2, 5), (3, 4), (4, 9), (0.5, 0.5)]
    trials = [trial(n, {"x": n}, metrics={"loss": a, "speed": b}) for n, (a, b) in enumerate(points)]
    run = recorded(trials, objective={"minimize": "loss", "maximize": "speed"})
    members = pareto(run.report_source(), Allowance()).members
    assert [each.number for each in members] == [each.number for each in run.front] == [4, 0, 1, 3]


def test_a_conditional_log_range_has_even_parts_and_a_slot_for_absent():
    rates = np.geomspace(1e-5, 1e-1, 200).tolist()
    (column,) = columns_of([*({"rate": rate} for rate in rates), {}, {"rate": None}])
    levels = levels_of(column, {"log": [1e-5, 1e-1]})
    assert [tick.label for tick in levels.axis.ticks][-2:] == ["A", "B"]
    assert levels.axis.key == [("A", "null"), ("B", "absent")]
    counts = np.bincount(levels.slots)
    assert counts[-2:].tolist() == [1, 1] and counts[:-2].min() >= 10
    assert medians(levels, np.arange(202.0))[11] == 200


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_an_axis_places_any_finite_values_in_order(values, maximize):
    axis = goal_axis(Objective("loss", "maximize" if maximize else "minimize"), values)
    places = axis.place(sorted(values))
    assert np.isfinite(places).all() and (np.diff(places) >= 0).all()
    assert axis.ticks and all(0 <= tick.at <= 1 for tick in axis.ticks)


def test_thinning_keeps_the_best_and_the_default(source, random_trials):
    trials = random_trials(400, lambda p, _: p["c"])
    trials = [replace(each, epochs=[{"loss": 2}, {"loss": math.nan}, each.metrics]) for each in trials]
    run, tight = source(trials, default=trials[200].params), Allowance().divided(1000)
    for chart in history(run, tight).charts:
        assert [dot.trial for dot in chart.highlights] == [200, run.ranked[0].number]
        assert len(chart.dots) <= 3
    assert curves(run, tight).chart.lines[-1].trial == run.ranked[0].number
    rows = table(run, tight)
    assert rows.size <= tight.table_bytes + tight.log_bytes and 0 < rows.row_count < 400


def test_a_page_that_is_too_large_is_thinned_further(source, trial, monkeypatch):
    rng = random.Random(0)
    run = source([trial(n, {}, float(n), log=rng.randbytes(2000).hex()) for n in range(200)])
    assert len(render([run])) > 400_000
    monkeypatch.setattr(page, "MAX_BYTES", 200_000)
    text = render([run])
    assert len(text) < 200_000 and "Thinned" in text


def test_a_campaign_has_each_shapes_winner_and_its_speed_against_the_vendor(campaign):
    (entry,) = campaign_section(campaign.report_source(), Allowance())
    assert [entry.profiles[shape.winner]["tile"] for shape in entry.listed] == [8, 8, 64, 64]
    assert entry.speedups == [4, 2, 2, 0.5]
    assert entry.mean_speedup == pytest.approx(8**0.25)
    assert sorted(entry.listed[1].fractions) == [0.5, 1]
    assert [(chart.x.title, chart.y.title) for chart in entry.maps] == [("m", "k")]


def test_only_runs_that_measure_the_same_thing_are_ranked(source, trial):
    def timed(time, kind):
        return source([trial(0, {"x": 1}, time, problem=SHAPE, device_kind=kind)])

    other_goal = source([trial(0, {"x": 1}, 9.0)], objective={"maximize": "loss"})
    found = comparison([timed(3.0, "a"), timed(0.1, "b"), timed(2.0, "a"), other_goal, source([])])
    (contest,) = found.contests
    assert [standing.run for standing in contest.standings] == [2, 0]
    assert list(found.apart) == [1, 3, 4]
    assert {"objective", "device kind"} <= set(found.differences)


@pytest.mark.parametrize("replay", [{"trainable": "replay"}, {"recorded_table": "times.csv"}])
def test_replays_of_different_tables_are_not_ranked(source, trial, replay):
    runs = [
        source([trial(0, {"x": 1}, 1.0)], settings={"file": name}, hashes={name: digest}, **replay)
        for name, digest in (("a/times.csv", "aaaa"), ("b/times.csv", "bbbb"))
    ]
    found = comparison(runs)
    assert not found.contests and found.differences == ["recorded table"]


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "rule"), [("random", "asha"), ("guided", "asha"), ("guided", True)])
def test_importance_learns_from_pruned_trials(tmp_path, strategy, rule):
    def train(config):
        for epoch in range(1, 10):
            yield {"value": 10 * config["a"] + 3 * config["b"] + config["c"] + 1 / epoch}

    search = {
        "trainable": train,
        "space": {name: {"uniform": [0, 1]} for name in "cba"},
        "search": {"strategy": strategy, "budget": 80, "early_stopping": rule},
    }
    run = tunewright.search(search, tmp_path / "out", executor="local", progress=False)
    assert sum(trial.status == "pruned" for trial in run.trials) > 20
    shares = run.importance()
    assert list(shares) == ["a", "b", "c"] and shares["a"] > 0.6
    assert f">{shares['a']:.0%}<" in render([run.report_source()])


def test_a_campaign_has_no_importance(campaign):
    with pytest.raises(tunewright.InputError, match="is a campaign"):
        campaign.importance()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("others", [1, 3, 20])
@pytest.mark.parametrize("growth", [1.3, 3, 1e6])
def test_a_diverging_curve_leaves_the_others_most_of_the_chart(source, trial, growth, others, sign):
    values = [[0.3 + n / 50 + 1 / epoch for epoch in range(1, 21)] for n in range(others)]
    values.append([growth**epoch for epoch in range(1, 21)])
    trials = [
        trial(n, {"x": n}, sign * curve[-1], epochs=[{"loss": sign * each} for each in curve])
        for n, curve in enumerate(values)
    ]
    run = source(trials, objective={"minimize" if sign > 0 else "maximize": "loss"})
    axis = curves(run, Allowance()).chart.y
    assert axis.cut and np.ptp(axis.place(sign * np.ravel(values[:-1]))) > 0.9


def test_a_diverged_result_does_not_flatten_a_log_scale():
    values = np.geomspace(1e-3, 1, 30)
    axis = goal_axis(Objective("loss"), [*values, 1e30])
    assert axis.cut and np.diff(axis.place(values)).min() > 0.03


@pytest.mark.parametrize(("began", "pauses"), [(999.0, []), (1100.0, [1])])
def test_a_long_gap_within_the_latest_session_of_an_earlier_release_is_no_pause(source, trial, began, pauses):
    ends = [1000.0, 1101.0, 1102.0, 1103.0, 1104.0, 1105.0, 1305.0]
    run = source(
        [trial(n, {"x": n}, 1.0, finished_at=end) for n, end in enumerate(ends)], sitting_began_at=began
    )
    assert run.clock.pauses.tolist() == pauses and not run.clock.guesses_pauses


@pytest.mark.parametrize(
    ("second", "leaders"),
    [
        ({"loss": 0.3}, [0, 1]),
        ({"loss": 0.31, "loss_std": 0.02}, [0, 1]),
        ({"loss": 0.4, "loss_std": 0.02}, [0]),
    ],
)
def test_runs_tie_within_rounding_and_within_their_spread(source, trial, second, leaders):
    runs = [
        source([trial(0, {"x": 1}, metrics=each)]) for each in ({"loss": 0.1 + 0.2, "loss_std": 0}, second)
    ]
    assert sorted(comparison(runs).contests[0].leaders) == leaders


def test_constraints_differ_by_more_than_their_order_and_spaces(source, trial):
    def differences(*texts):
        runs = [source([trial(0, {"x": 1}, 1.0)], search=f"constraints: {text}") for text in texts]
        return comparison(runs).contests[0].other_ground

    assert differences("[x < 4, x > 0]", "[x>0, x<4]") == differences("x < 4", "[x < 4]") == []
    assert differences("[x < 4]", "[x < 5]") == differences("[]", "[x < 5]") == ["constraints"]


@pytest.mark.parametrize(
    ("curves", "winner", "cut"),
    [
        ([[0.1, 0.08 - n / 2000] for n in range(60)] + [[0.5, 0.4 - n / 200] for n in range(40)], (), False),
        ([[0.52, 0.51, 0.5]] * 3 + [[2.3, 1, 0.4]], [2.3, 1, 0.4], False),
        ([[1, 1, 1]] * 2 + [[1, 1e3, 1e9]], (), True),
        ([[2, 1, 0.5]] * 4 + [[1e8, 1e7, 1e7]], (), True),
    ],
)
def test_only_curves_that_diverge_are_cut_off(curves, winner, cut):
    assert curves_axis(Objective("loss"), curves, winner).cut == cut


def test_a_result_that_was_taken_over_takes_no_time(source, trial):
    trials = [trial(0, {"x": 0}, 1.0, seconds=3600.0), trial(1, {"x": 1}, 2.0)]
    assert source(trials, taken_over={0: {"run": "a", "number": 0, "seed": 0}}).clock.seconds == 1
