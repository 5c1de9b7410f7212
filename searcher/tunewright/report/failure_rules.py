"""Finds the conditions on parameters that set failed trials apart from those that ran."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, permutations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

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
    """A value for each trial, or NaN."""

    text: str
    values: np.ndarray
    # How many parameters it names. With 0 it is a condition already, which holds where its value is 1.
    factors: int = 0


@dataclass(frozen=True)
class _Fit:
    # The logarithm of the chance of such a fit. A simpler condition has fewer rivals, and so wins a tie.
    luck: float
    text: str
    holds: np.ndarray


def failure_rules(failed: Sequence[Mapping[str, Any]], passed: Sequence[Mapping[str, Any]]) -> list[Rule]:
    """The one that explains most comes first. There is none for what could be chance."""
    if len(failed) < _FEWEST_EXPLAINED or not passed:
        return []
    columns = [column for column in columns_of([*failed, *passed]) if column.varies]
    has_failed = np.arange(len(failed) + len(passed)) < len(failed)
    is_open, rules = np.ones(len(has_failed), bool), list[Rule]()
    while len(rules) < _MOST_RULES and (has_failed & is_open).sum() >= _FEWEST_EXPLAINED:
        rows = np.concatenate([_sample(has_failed & is_open), _sample(~has_failed)])
        fit = _best_rule(columns, rows, has_failed[rows])
        if fit is None or fit.luck > math.log(_BY_LUCK):
            break
        explained = fit.holds & has_failed & is_open
        rules.append(Rule(fit.text, int(explained.sum()), int((fit.holds & ~has_failed).sum())))
        is_open &= ~explained
    return rules


def _sample(chosen: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(chosen))[:_MOST_TRIALS_SEARCHED]


def _best_rule(columns: Sequence[Column], rows: np.ndarray, has_failed: np.ndarray) -> _Fit | None:
    """One condition, or two of which the first holds for every failure."""
    families = _families(columns)
    contexts: list[_Term | None] = [None]
    necessary = [term for term in _bounds(columns, rows[has_failed]) if not term.values[rows].all()]
    contexts += sorted(necessary, key=lambda term: term.values[rows].sum())[:_MOST_CONTEXTS]
    fits = []
    for context in contexts:
        within = context.values[rows] == 1 if context else np.ones(len(rows), bool)
        for terms, tried in zip(families, accumulate(map(len, families)), strict=True):
            # A second condition had to be chosen too, and is worth it only if it fits clearly better.
            rivals = math.log(2 * tried * (10 * len(necessary) if context else 1))
            for term in terms:
                for luck, text, holds in _conditions(term, rows, has_failed, within):
                    if context:
                        text, holds = f"{context.text} and {text}", holds & (context.values == 1)
                    fits.append(_Fit(luck + rivals, text, holds))
                fits = sorted(fits, key=lambda fit: fit.luck)[:1]
    return fits[0] if fits else None


def _families(columns: Sequence[Column]) -> list[list[_Term]]:
    """The simplest first."""
    numeric = {column.name: _numbers(column) for column in columns if len(column.numbers) > 1}
    sizes = {name: values for name, values in numeric.items() if np.nanmin(values) > 0}
    whole = [name for name, values in sizes.items() if not np.nansum(values % 1)]
    families = [
        [_Term(name, values, 1) for name, values in numeric.items()]
        + [term for column in columns for term in _equalities(column, ordered=False)],
        [term for column in columns for term in _equalities(column, ordered=True)],
    ]
    with np.errstate(over="ignore"):
        families += [
            [
                _Term(" * ".join(names), math.prod(sizes[name] for name in names) + np.zeros(1), count)
                for names in combinations(sizes if len(sizes) <= most else (), count)
            ]
            for count, most in _MOST_FACTORS.items()
        ]
    pairs = permutations(whole if len(whole) <= _MOST_FACTORS[2] else (), 2)
    families.append([_Term(f"{one} % {other} != 0", sizes[one] % sizes[other] > 0) for one, other in pairs])
    return list(filter(None, families))


def _numbers(column: Column) -> np.ndarray:
    return np.array([*column.numbers, *[math.nan] * len(column.words)], dtype=float)[column.codes]


def _equalities(column: Column, *, ordered: bool) -> Iterator[_Term]:
    """With each of its numbers, or each of its words."""
    labels = [*map(_exact, column.numbers), *column.words]
    codes = range(len(column.numbers)) if ordered else range(len(column.numbers), len(labels))
    for code in codes if len(codes) <= _MOST_VALUES else ():
        if labels[code]:
            yield _Term(f"{column.name} == {_literal(labels[code], ordered)}", column.codes == code)


def _literal(label: str, is_number: bool) -> str:
    """As a constraint has it."""
    return label if is_number or label in ("true", "false", "null") or label[0] in '"[{' else repr(label)


def _bounds(columns: Sequence[Column], failures: np.ndarray) -> Iterator[_Term]:
    """The conditions on one parameter that all these trials meet."""
    for column in columns:
        yield from (term for term in _equalities(column, ordered=False) if term.values[failures].all())
        if not np.isnan((values := _numbers(column))[failures]).any():
            for sign in (1, -1):
                if len(outside := values[sign * values < (edge := (sign * values[failures]).min())]):
                    text, holds = _beyond(column.name, values, sign, (sign * outside).max(), edge)
                    yield _Term(text, holds)


def _conditions(
    term: _Term, rows: np.ndarray, has_failed: np.ndarray, within: np.ndarray
) -> Iterator[tuple[float, str, np.ndarray]]:
    """The best threshold from above and from below, each with the logarithm of its chance."""
    for sign in (1, -1) if term.factors else (1,):
        known = within & np.isfinite(values := sign * term.values[rows])
        order = np.argsort(-values[known], kind="stable")
        falling, failures = values[known][order], has_failed[known][order].cumsum()
        ends = np.flatnonzero(falling[:-1] > falling[1:])
        explained, exceptions = failures[ends], ends + 1 - failures[ends]
        fitting = (explained >= _FEWEST_EXPLAINED) & (exceptions <= _EXCEPTIONS_PER_FAILURE * explained)
        if not fitting.any():
            continue
        luck = (
            _log_choices(has_failed.sum(), explained)
            + _log_choices((~has_failed).sum(), exceptions)
            - _log_choices(len(rows), ends + 1)
        )
        best = np.where(fitting, luck, np.inf).argmin()
        if term.factors:
            yield luck[best], *_beyond(term.text, term.values, sign, *falling[[ends[best] + 1, ends[best]]])
        else:
            yield luck[best], term.text, term.values


def _log_choices(count: Any, chosen: np.ndarray) -> np.ndarray:
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)


def _beyond(text: str, values: np.ndarray, sign: int, safe: float, unsafe: float) -> tuple[str, np.ndarray]:
    """`safe` and `unsafe` lie on either side of the threshold, and are multiplied by `sign`."""
    if safe % 1 or unsafe % 1:
        rounded = (float(f"{safe / 2 + unsafe / 2:.{digits}g}") for digits in range(1, 17))
        safe = next((each for each in rounded if safe <= each < unsafe), safe)
    return f"{text} {'>' if sign > 0 else '<'} {_exact(sign * safe + 0.0)}", sign * values > safe


def _exact(value: float) -> str:
    return number(value, 15)
