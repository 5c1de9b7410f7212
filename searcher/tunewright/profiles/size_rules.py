"""Guesses, from the shapes on which a profile was right and wrong, the constraints that it lacks."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from tunewright.core.trial import Params
from tunewright_kernels.expressions import satisfies

Sizes = Mapping[str, int]
# So that the list of them fits an expression.
_MAX_LISTED_CHARACTERS = 1200


def separating_rules(right: Sequence[Sizes], wrong: Sequence[Sizes]) -> list[str]:
    """A few that forbid every wrong shape and allow every right one; else one that lists the right ones."""
    rules, candidates = (
        [],
        [rule for rule in _candidates(right, wrong) if all(satisfies([rule], each) for each in right)],
    )
    left = list(wrong)
    while left:
        allowed = {rule: [sizes for sizes in left if satisfies([rule], sizes)] for rule in candidates}
        rule = min(allowed, key=lambda rule: len(allowed[rule]), default=None)
        if rule is None or len(allowed[rule]) == len(left):
            return [only(right)]
        rules.append(rule)
        left = allowed[rule]
    return rules


def only(shapes: Sequence[Sizes]) -> str:
    terms = list(dict.fromkeys(f"({_all_equal(sizes)})" for sizes in shapes))
    lengths = itertools.accumulate(len(term) + len(" or ") for term in terms)
    return (
        " or ".join(term for term, end in zip(terms, lengths, strict=True) if end <= _MAX_LISTED_CHARACTERS)
        or "false"
    )


def for_profile(params: Params, rule: str) -> str:
    """A constraint that binds this configuration alone."""
    return f"not ({_all_equal(params)}) or ({rule})" if params else rule


def _all_equal(values: Mapping[str, object]) -> str:
    return " and ".join(f"{name} == {value!r}" for name, value in values.items())


def _candidates(right: Sequence[Sizes], wrong: Sequence[Sizes]) -> Iterator[str]:
    """The likelier and the milder come first."""
    names = list(right[0]) if right else []
    for name in names:
        common = math.gcd(*(sizes[name] for sizes in right))
        small = [divisor for divisor in range(1, math.isqrt(common) + 1) if common % divisor == 0]
        for divisor in sorted({*small, *(common // divisor for divisor in small)} - {1}):
            yield f"{name} % {divisor} == 0"
    for name in names:
        values = [sizes[name] for sizes in right]
        if below := [sizes[name] for sizes in wrong if sizes[name] < min(values)]:
            yield f"{name} >= {min(2 * max(below), *values)}"
        yield f"{name} & ({name} - 1) == 0"
        yield f"{name} <= {max(values)}"
    for one, other in itertools.combinations(names, 2):
        yield from (f"{one} {relation} {other}" for relation in ("==", "<=", ">="))
