import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.objective import Objective, distance
from tunewright.core.options import SearchOptions
from tunewright.core.trial import Outcome, Status, Trial

SPEC = {"maximize": "a", "minimize": ["b", "c"]}


@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 3), max_size=25))
def test_the_front_is_what_nothing_dominates_and_starts_with_the_best(rows):
    objective = Objective.parse(SPEC, "b + c < 3")
    trials = [Trial(at, {}, Status.OK, dict(zip("abc", row, strict=True))) for at, row in enumerate(rows)]
    allowed = {at: (-a, b, c) for at, (a, b, c) in enumerate(rows) if b + c < 3}
    expected = [
        at
        for at, own in allowed.items()
        if not any(other != own and all(map(int.__le__, other, own)) for other in allowed.values())
    ]
    front = objective.front(trials)
    assert sorted(trial.number for trial in front) == expected
    assert front[:1] == objective.rank(trials)[:1]


def test_the_first_goal_is_the_one_written_first():
    objective = Objective.parse(SPEC)
    assert (objective.metric, objective.direction, objective.cost({"a": 2})) == ("a", "maximize", -2)
    assert Objective.parse(objective.spec()).goals == objective.goals
    assert Objective.parse({"minimize": ["x"]}) == Objective("x")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x <= 4", 0),
        ("x <= 2", 0.5),
        ("2 >= x", 0.5),
        ("x < 3", 1e-12),
        ("x <= 0", 3),
        ("x <= -3", 2),
        ("4 <= x <= 5", 0.25),
        ("x <= 2 and x <= 1", 2.5),
        ("x <= 2 or x <= 1", 0.5),
        ("x in [1, 2]", 1),
    ],
)
def test_a_miss_is_graded(text, expected):
    assert distance(text, {"x": 3}) == expected


def test_scores_put_the_feasible_before_misses_before_pruned_trials():
    objective = Objective.parse({"minimize": "v"}, ["x <= 1"])
    finished = [Trial(0, {}, Status.OK, {"v": -x, "x": x}) for x in (1, 1.001, 2, 1e9, 1e200)]
    pruned = [Trial(0, {}, Status.PRUNED, {"v": -1e300}, epochs=[{}] * count) for count in (1000, 3, 1)]
    shortfalls = [objective.score(trial).shortfall for trial in finished + pruned]
    assert shortfalls[0] == 0
    assert shortfalls == sorted(set(shortfalls))


@pytest.mark.parametrize(
    ("metrics", "words"),
    [({"v": 1}, "`x` is missing"), ({"v": 1, "x": None}, "`x` is NaN"), ({"v": 1, "x": "a"}, "x='a'")],
)
def test_a_requirement_that_cannot_be_judged_fails_the_trial(metrics, words):
    outcome = Objective.parse({"minimize": "v"}, ["x <= 1"]).judge(Outcome(Status.OK, metrics))
    assert outcome.status is Status.FAILED
    assert words in outcome.error


@pytest.mark.parametrize(
    ("given_time", "seconds"), [(1.5, 1.5), ("90", 90), ("10m", 600), ("1H 30 min", 5400), ("0.5d", 43200)]
)
def test_a_time_lifts_the_default_budget(given_time, seconds):
    options = SearchOptions(time=given_time)
    assert (options.time, options.trial_limit) == (seconds, None)
