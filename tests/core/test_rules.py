"""Rules against an oracle that works in fractions, with None for what is unknown."""

import itertools
import operator
import pickle
from fractions import Fraction
from random import Random

import pytest

from tunewright.core.errors import InputError
from tunewright.core.objective import Objective
from tunewright.core.sampling import count
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Status
from tunewright_kernels.expressions import Expression, ExpressionError, satisfies

SPELLINGS = {"a": "a", "net.0.in": "net.0.in", "opt/rate": "opt/rate", "val loss": "`val loss`"}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
DIVISIONS = {"%": operator.mod, "/": operator.truediv, "//": operator.floordiv}
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">=": operator.ge}


def known(function, *parts):
    def evaluate(values):
        operands = [part(values) for part in parts]
        return None if None in operands else function(*operands)

    return evaluate


def vote(decisive, parts):
    def evaluate(values):
        votes = [part(values) for part in parts]
        return decisive if decisive in votes else None if None in votes else not decisive

    return evaluate


def decimal(rng):
    text = rng.choice(["0.1", "0.2", "0.3", "0.6", "0.7", "0.05", "1", "3"])
    return text, lambda values: Fraction(text)


def number(rng, names, depth=2):
    if depth and rng.random() < 0.6:
        symbol, function = rng.choice([*ARITHMETIC.items(), *DIVISIONS.items()])
        left, right = (
            number(rng, names, depth - 1),
            decimal(rng) if symbol in DIVISIONS else number(rng, names, 0),
        )
        return f"({left[0]} {symbol} {right[0]})", known(function, left[1], right[1])
    if rng.random() < 0.3:
        return decimal(rng)
    name = rng.choice(names)
    return SPELLINGS[name], lambda values: values.get(name)


def condition(rng, names, depth=2):
    kind = rng.choice(["and", "or", "not", "comparison"]) if depth else "comparison"
    if kind == "not":
        text, value = condition(rng, names, depth - 1)
        return f"(not {text})", known(operator.not_, value)
    if kind != "comparison":
        texts, parts = zip(*(condition(rng, names, depth - 1) for _ in range(2)), strict=True)
        return f"({f' {kind} '.join(texts)})", vote(kind == "or", parts)
    sides = [number(rng, names) for _ in range(rng.choice([2, 2, 3]))]
    text, links = sides[0][0], []
    for left, right in itertools.pairwise(sides):
        symbol = rng.choice(list(COMPARISONS))
        text += f" {symbol} {right[0]}"
        links.append(known(COMPARISONS[symbol], left[1], right[1]))
    return text, vote(False, links)


def as_floats(values):
    return {name: float(value) for name, value in values.items()}


@pytest.mark.parametrize("seed", range(40))
def test_a_random_space_has_the_points_that_it_has_on_paper(seed):
    rng, names = Random(seed), list(SPELLINGS)
    entries, expected = {}, [{}]
    for position, name in enumerate(names):
        low, step = Fraction(rng.randint(-1, 2), 10), Fraction(rng.choice(["0.1", "0.05", "0.3"]))
        entries[name] = {"uniform": [float(low), float(low + 2 * step)], "step": float(step)}
        when = None
        if position and rng.random() < 0.6:
            entries[name]["when"], when = condition(rng, names[:position], 1)
        expected = [
            values | more
            for values in expected
            for more in ([{name: low + i * step} for i in range(3)] if not when or when(values) else [{}])
        ]
    text, rule = condition(rng, names)
    allowed = [as_floats(values) for values in expected if rule(values) is not False]

    space = Space(entries, [text])
    assert [space.decode(point) for point in space] == allowed
    assert count(space, seconds=60) == len(allowed)
    objective = Objective.parse({"minimize": "m"}, f"m < 1 and {text}", {}, names)
    everything = list(map(as_floats, expected))
    assert [params for params in everything if not objective.gap({"m": 0}, params)] == allowed
    assert all(objective.judge(Outcome(Status.OK, {"m": 0}), each).status is Status.OK for each in everything)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a / 10 + b / 10 == 0.3", {"a": 1, "b": 2}),
        ("sum(weights) == 1 and weights[0] * 3 == 0.3", {"weights": [0.1] * 10}),
        ("ceil(n * 0.1) == 3 and int(0.29 * 100) == 29", {"n": 30}),
        ("a + 0.2 in [0.3] and a**2 == 0.01 and sqrt(a * 0.9) == 0.3", {"a": 0.1}),
        ("total <= 0.3", {"total": 0.1 + 0.2}),
        ("3 * a == 1", {"a": 0.333333333333}),
        ("a > 1 and b < 1e-300", {"a": 1.0000000000001, "b": 1e-301}),
        ("a/b == 2 and a / b == 3 and 1/a/b == 0.5 and a/b**2 == 4", {"a": 6, "b": 2, "a/b": 2}),
        ("a/b == 3 and a/2.0 == 3", {"a": 6, "b": 2}),
        ("`GFLOP/s` > 1 and mode == 'a.b `c`'", {"GFLOP/s": 2, "mode": "a.b `c`"}),
    ],
)
def test_these_hold(text, values):
    assert pickle.loads(pickle.dumps(Expression(text)))(values) is True


@pytest.mark.parametrize("text", ["1.1 ** 10**9", "(1 / 3) ** -(10**9)", "x // 0.0", "x.real()", "`x"])
def test_bad_arithmetic_and_names_fail_plainly(text):
    with pytest.raises(ExpressionError) as caught:
        Expression(text)({"x": 0.5})
    assert "Fraction" not in str(caught.value)


def test_an_absent_guard_still_guards():
    assert satisfies(["n == 0 or m % k == 0"], {"m": 1, "k": 0})


def test_a_name_that_needs_backquotes_is_pointed_out():
    with pytest.raises(InputError, match="put the name top-k in backquotes"):
        Space({"top-k": [1]}, ["top-k > 0"])


def test_a_target_is_reached_as_on_paper():
    assert Objective("m").reaches({"m": 0.1 + 0.2}, 0.3)
    assert Objective("m", "maximize").reaches({"m": 0.7 + 0.1}, 0.8)
    assert not Objective("m").reaches({"m": 0.3000001}, 0.3)
