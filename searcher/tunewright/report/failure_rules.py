"""Finds the conditions on parameters that set failed trials apart from those that ran."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, permutations, product
from typing import Any, NamedTuple

import numpy as np

from tunewright.report.columns import Column, columns_of
from tunewright.report.wording import number

_MOST_RULES, _FEWEST_EXPLAINED = 3, 2
# The chance that one of all the conditions tried would fit this well by luck.
_BY_LUCK = 0.05
# Some trials may get away with it, as when memory runs out.
_EXCEPTIONS_PER_FAILURE = 0.15
_MOST_TRIALS_SEARCHED = 1_000
# Products of this many factors are tried among at most this many numeric parameters.
_MOST_FACTORS = {2: 30, 3: 12, 4: 6}
_MOST_CONTEXTS, _MOST_VALUES = 3, 32


class Rule(NamedTuple):
    text: str
    # How many failures it explains that no earlier rule does, and how many trials ran although they meet it.
    explained: int
    exceptions: int


@dataclass(frozen=True)
class _Term:
    text: str
    # Its value for each of the trials with these indices, or NaN.
    at: Callable[[np.ndarray], np.ndarray]
    # Whether it is true or false already, and so needs no threshold.
    is_condition: bool = True


class RuleFinder:
    def __init__(self, configurations: Sequence[Mapping[str, Any]]) -> None:
        self._columns = [column for column in columns_of(configurations) if column.varies]
        self._numbers = {column.name: _numbers(column) for column in self._columns if len(column.numbers) > 1}
        self._families = _families(self._columns, self._numbers)

    def rules(self, failed: np.ndarray, ran: np.ndarray) -> list[Rule]:
        """Both index the configurations. There is no rule for what could be chance."""
        rules: list[Rule] = []
        while len(rules) < _MOST_RULES and len(failed) >= _FEWEST_EXPLAINED and len(ran):
            if (condition := self._best_condition(_sample(failed), _sample(ran))) is None:
                break
            explained = condition.at(failed)
            rules.append(Rule(condition.text, int(explained.sum()), int(condition.at(ran).sum())))
            failed = failed[~explained]
        return rules

    def _best_condition(self, failed: np.ndarray, ran: np.ndarray) -> _Term | None:
        """One, or two of which the first holds for every failure. A simpler one has fewer rivals for luck."""
        rows = np.concatenate([failed, ran])
        has_failed = np.arange(len(rows)) < len(failed)
        necessary = [term for term in self._bounds(failed) if not term.at(ran).all()]
        contexts = sorted(necessary, key=lambda term: term.at(ran).sum())[:_MOST_CONTEXTS]
        best, lowest = None, math.log(_BY_LUCK)
        for context in (None, *contexts):
            within = context.at(rows) if context else np.ones(len(rows), bool)
            for terms, tried in zip(self._families, accumulate(map(len, self._families)), strict=True):
                # A second condition had to be chosen too, and is worth it only if it fits clearly better.
                rivals = math.log(2 * tried * (10 * len(necessary) if context else 1))
                for luck, found in (fit for term in terms for fit in _fits(term, rows, has_failed, within)):
                    if luck + rivals < lowest:
                        best, lowest = _both(context, found) if context else found, luck + rivals
        return best

    def _bounds(self, failed: np.ndarray) -> Iterator[_Term]:
        """The conditions on one parameter that all these trials meet."""
        for column in self._columns:
            yield from (term for term in _equalities(column, ordered=False) if term.at(failed).all())
        for (name, values), sign in product(self._numbers.items(), (1, -1)):
            if len(outside := values[sign * values < (edge := (sign * values[failed]).min())]):
                yield _beyond(_product({name: values}), sign, (sign * outside).max(), edge)


def _sample(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:_MOST_TRIALS_SEARCHED]


def _families(columns: Sequence[Column], numbers: Mapping[str, np.ndarray]) -> list[list[_Term]]:
    """The simplest first."""
    sizes = {name: values for name, values in numbers.items() if np.nanmin(values) >= 0}
    whole = [(name, values) for name, values in sizes.items() if values.all() and not np.nansum(values % 1)]
    families = [
        [_product({name: values}) for name, values in numbers.items()]
        + [term for column in columns for term in _equalities(column, ordered=False)],
        [term for column in columns for term in _equalities(column, ordered=True)],
        *(
            [_product(dict(factors)) for factors in combinations(sizes.items(), count)]
            for count, most in _MOST_FACTORS.items()
            if len(sizes) <= most
        ),
        [
            _indivisible(dict(pair))
            for pair in permutations(whole if len(whole) <= _MOST_FACTORS[2] else (), 2)
        ],
    ]
    return list(filter(None, families))


def _numbers(column: Column) -> np.ndarray:
    return np.array([*column.numbers, *[math.nan] * len(column.words)], dtype=float)[column.codes]


def _product(factors: Mapping[str, np.ndarray]) -> _Term:
    def at(rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.prod([values[rows] for values in factors.values()], axis=0)

    return _Term(" * ".join(factors), at, is_condition=False)


def _indivisible(pair: Mapping[str, np.ndarray]) -> _Term:
    dividend, divisor = pair.values()
    return _Term(f"{' % '.join(pair)} != 0", lambda rows: dividend[rows] % divisor[rows] > 0)


def _both(one: _Term, other: _Term) -> _Term:
    return _Term(f"{one.text} and {other.text}", lambda rows: one.at(rows) & other.at(rows))


def _equalities(column: Column, *, ordered: bool) -> list[_Term]:
    """With each of its numbers, or each of its words."""

    def equal(code: int, literal: str) -> _Term:
        return _Term(f"{column.name} == {literal}", lambda rows: column.codes[rows] == code)

    if len(column.numbers if ordered else column.words) > _MOST_VALUES:
        return []
    if ordered:
        return [equal(code, _exact(value)) for code, value in enumerate(column.numbers)]
    return [
        equal(code, _literal(word)) for code, word in enumerate(column.words, len(column.numbers)) if word
    ]


def _literal(word: str) -> str:
    """As a constraint has it."""
    return word if word in ("true", "false", "null") or word[0] in '"[{' else repr(word)


def _fits(
    term: _Term, rows: np.ndarray, has_failed: np.ndarray, within: np.ndarray
) -> Iterator[tuple[float, _Term]]:
    """The best threshold from above and from below, each after the logarithm of its chance."""
    known = within & np.isfinite(values := term.at(rows).astype(float))
    rising = np.flatnonzero(known)[np.argsort(values[known])]
    for sign in (1,) if term.is_condition else (1, -1):
        order = rising[::-sign]
        falling, failures = sign * values[order], has_failed[order].cumsum()
        ends = np.flatnonzero(falling[:-1] > falling[1:])
        explained, exceptions = failures[ends], ends + 1 - failures[ends]
        fitting = (explained >= _FEWEST_EXPLAINED) & (exceptions <= _EXCEPTIONS_PER_FAILURE * explained)
        if fitting.any():
            luck = (
                _log_choices(has_failed.sum(), explained[fitting])
                + _log_choices((~has_failed).sum(), exceptions[fitting])
                - _log_choices(len(rows), ends[fitting] + 1)
            )
            end = ends[fitting][luck.argmin()]
            yield luck.min(), term if term.is_condition else _beyond(term, sign, *falling[[end + 1, end]])


def _log_choices(count: Any, chosen: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln  # slow to import, and a run without failures needs none

    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)


def _beyond(term: _Term, sign: int, safe: float, unsafe: float) -> _Term:
    """`safe` and `unsafe` lie on either side of the threshold, and are multiplied by `sign`."""
    if safe % 1 or unsafe % 1:
        rounded = (float(f"{safe / 2 + unsafe / 2:.{digits}g}") for digits in range(1, 17))
        safe = next((each for each in rounded if safe <= each < unsafe), safe)
    text = f"{term.text} {'>' if sign > 0 else '<'} {_exact(sign * safe + 0.0)}"
    return _Term(text, lambda rows: sign * term.at(rows) > safe)


def _exact(value: float) -> str:
    return number(value, 15)
