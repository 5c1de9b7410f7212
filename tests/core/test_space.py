import itertools
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.errors import InputError
from tunewright.core.parameters import parse_domain
from tunewright.core.sampling import Sampler, count
from tunewright.core.space import Space
from tunewright_kernels.expressions import Expression, ExpressionError


@pytest.mark.parametrize(
    ("spec", "values"),
    [
        ({"pow2": [4, 32]}, [4, 8, 16, 32]),
        ({"int": [1, 7], "step": 3}, [1, 4, 7]),
        ({"uniform": [0.8, 1.0], "step": 0.1}, [0.8, 0.9, 1.0]),
        ({"uniform": [0, 1], "points": 3}, [0.0, 0.5, 1.0]),
        ({"log": [1e-5, 1e-1], "points": 5}, [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]),
        ([None, [1, 2], 1, True, 1.0, 1], [None, [1, 2], 1, True, 1.0]),
    ],
)
def test_ranges_include_both_ends_exactly(spec, values):
    domain = parse_domain(spec)
    assert repr([domain.value(index) for index in range(domain.count)]) == repr(values)
    assert [domain.index(value) for value in values] == list(range(len(values)))


RULES = ["a <= b", "a * c != 4", "b + c < 7", "d != a", "c % 2 == 0 or b > 1"]


@given(
    st.lists(st.integers(1, 4), min_size=4, max_size=4), st.sets(st.sampled_from(RULES)), st.integers(0, 3)
)
def test_listing_counting_and_sampling_agree_with_brute_force(tops, rules, threshold):
    ranges = dict(zip("dabc", ({"int": [0, top]} for top in tops), strict=True))
    ranges["d"]["when"] = f"b > {threshold}"
    space = Space(ranges, sorted(rules))
    expected = set()
    for values in itertools.product(*(range(top + 1) for top in tops)):
        params = dict(zip("dabc", values, strict=True))
        if params["b"] <= threshold:
            del params["d"]
        if all(eval(rule, dict(params)) for rule in rules if "d" in params or "d" not in rule):
            expected.add(space.encode(params))

    assert sorted(space) == sorted(expected)
    assert count(space, seconds=60) == len(expected)
    drawn, sampler, rng = set(), Sampler(space), Random(0)
    while (point := sampler.draw(rng, drawn)) is not None:
        assert point not in drawn
        drawn.add(point)
    assert drawn == expected


def test_a_trillion_combinations_are_counted_without_listing_them():
    names = [f"x{i}" for i in range(12)]
    space = Space(
        {name: {"int": [0, 9]} for name in names}, [f"{a} != {b}" for a, b in itertools.pairwise(names)]
    )
    assert count(space, seconds=60) == 10 * 9**11


def test_one_constraint_may_guard_another():
    space = Space({"tile": [8], "unroll": [0, 2]}, ["tile % unroll == 0", "unroll > 0"])
    assert [space.decode(point) for point in space] == [{"tile": 8, "unroll": 2}]


def test_conditions_in_a_circle_are_refused():
    with pytest.raises(InputError, match="depend on each other"):
        Space({"a": {"int": [0, 1], "when": "b == 1"}, "b": {"int": [0, 1], "when": "a == 1"}})


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.real",
        "[y for y in x]",
        "(lambda: 1)()",
        "9**9**9",
        "'a' * 10**9",
        "1 << 10**9",
        "x =",
    ],
)
def test_expressions_cannot_run_code_or_fill_the_memory(text):
    with pytest.raises(ExpressionError):
        Expression(text)({"x": 1})
