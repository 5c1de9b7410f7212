"""Finds what stands round a table's data: columns that label its rows, and rows that sum it up."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright.formats.numerals import DECIMAL, is_numeral

if TYPE_CHECKING:
    from tunewright.formats.tables import Table

# What pandas, R and Polars call their row labels, also once they have read a file that had them.
_LIBRARY_LABEL = re.compile(r"Unnamed: 0(\.\d+)*|\.\.\.1|row[._]?names?|row_nr|__index_level_0__")
_IDENTIFIER = re.compile(
    r"#|(row|trial|run|sample|record|obs|s|sr|sl)?[ ._]*(id|idx|index|no|nr|num|number|#)?\.?", re.IGNORECASE
)
_TOTAL = "(grand |sub-? ?)?totals?|totale|totaal|gesamt(ergebnis|summe)?|summe|итого|合計|合计|总计|総計|합계"
# These may also be a parameter's values, as for a pooling layer.
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    f"{_TOTAL}|sum|all|overall": np.sum,
    "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media|平均值?|all|overall": np.mean,
    "geo(metric)? ?mean": lambda values: np.exp(np.log(values).mean()),
    "median": np.median,
    "min(imum)?": np.min,
    "max(imum)?": np.max,
    "count": len,
    "std|sd|st(d|andard)?[ .]*dev(iation)?": lambda values: np.std(values, ddof=1),
}
_ANY_STATISTIC = re.compile(f"({'|'.join(_STATISTICS)}) ?:?", re.IGNORECASE)
_MAX_SUMMARY_ROWS = 10


def are_row_labels(name: str, texts: Sequence[str]) -> bool:
    """Whether a data frame's index was saved with it. A nameless column of words may be data."""
    return bool(_LIBRARY_LABEL.fullmatch(name)) if name else all(map(str.isdecimal, texts))


def counts_rows(texts: Sequence[str]) -> bool:
    """Whether they are all the numbers from 0 or 1 on, in any order."""
    return texts[0].isdecimal() and any(
        set(texts) == set(map(str, range(start, start + len(texts)))) for start in (0, 1)
    )


def is_identifier(name: str, texts: Sequence[str]) -> bool:
    """Whether it has a name such as `id` or `trial`, and a different label in every row."""
    if not _IDENTIFIER.fullmatch(name) or (len(name) == 1 and name != "#") or len(texts) < 2:
        return False
    return len(set(texts)) == len(texts) if re.search("id$", name, re.IGNORECASE) else counts_rows(texts)


def data_row_count(table: "Table") -> int:
    """How many rows come before those such as Total and Average. One that may be either is refused."""
    tail = list(zip(*(table.last_texts(name, _MAX_SUMMARY_ROWS) for name in table.names), strict=True))
    labels = {}
    for row, cells in zip(range(len(table) - 1, 1, -1), reversed(tail), strict=False):
        if (label := _label(cells)) is None or _recurs(table, cells, label):
            break
        labels[row] = label
    count = len(table)
    for start in sorted(labels):
        checks = {row: _agreements(table, row, start, labels[row]) for row in range(start, len(table))}
        if all(_is_proof(labels[row], agreed) for row, agreed in checks.items()):
            count = start
            break
        if any(checks[start]) and (all(checks[start]) or labels[start][:1].isupper()):
            raise _doubt(table, start, table.names[0])
    _refuse_other_totals(table, count)
    return count


def _label(cells: Sequence[str]) -> str | None:
    """The word of a row that may be a summary. It is empty for figures that stand under blank labels."""
    word = next((cell.rstrip(": ") for cell in cells if cell and not is_numeral(cell)), None)
    if word is None:
        return None if cells[0] else ""
    return word if _statistics(word) else None


def _recurs(table: "Table", cells: Sequence[str], label: str) -> bool:
    """Then it is a value like any other, as Average is between Poor and Good."""
    place = next(place for place, cell in enumerate(cells) if cell.startswith(label))
    return table.texts(table.names[place]).count(cells[place]) > 1


def _statistics(label: str) -> list[Callable[[np.ndarray], Any]]:
    named = [each for words, each in _STATISTICS.items() if re.fullmatch(words, label, re.IGNORECASE)]
    # A row called Total often has the mean where a sum makes no sense.
    return [np.sum, np.mean] if not label or np.sum in named else named


def _agreements(table: "Table", row: int, count: int, label: str) -> list[bool]:
    """For each figure in the row, whether it is the label's statistic of the first `count` rows."""
    agreements = []
    for name in table.names:
        texts = table.texts(name)
        try:
            figure = table.number_at(name, texts[row])
            numbers = {text: table.number_at(name, text) for text in set(texts[:count]) if is_numeral(text)}
        except InputError:
            continue
        above = np.array([numbers[text] for text in texts[:count] if text in numbers], float)
        above = above[np.isfinite(above)]
        # A constant says nothing, and neither does a row number that runs on.
        runs_on = counts_rows(texts[: row + 1]) and (above < figure).all()
        if len(above) < 2 or (above == figure).all() or runs_on:
            continue
        with np.errstate(all="ignore"):
            results = [float(statistic(above)) for statistic in _statistics(label)]
        margin = _rounding(texts[row])
        agreements.append(any(math.isclose(each, figure, rel_tol=1e-6, abs_tol=margin) for each in results))
    return agreements


def _rounding(text: str) -> float:
    """Just over half a unit in the last place that is shown."""
    if not DECIMAL.fullmatch(text) or "e" in text.lower():
        return 0
    return 0.501 * 10.0 ** int(Decimal(text.replace(",", ".")).as_tuple().exponent)


def _is_proof(label: str, agreements: Sequence[bool]) -> bool:
    if re.fullmatch(_TOTAL, label, re.IGNORECASE):
        return any(agreements)
    # One figure may agree by chance, where `mean` or `max` is a parameter's value.
    return all(agreements) and len(agreements) >= (1 if label[:1].isupper() else 2)


def _refuse_other_totals(table: "Table", count: int) -> None:
    """Subtotals, and totals that were sorted in among the rows or no longer add up."""
    for name in table.names[:2]:
        texts = table.texts(name)[:count]
        for word in filter(_ANY_STATISTIC.fullmatch, dict.fromkeys(texts)):
            row, label = texts.index(word), word.rstrip(": ")
            is_total = bool(re.fullmatch(_TOTAL, label, re.IGNORECASE))
            if is_total and (texts.count(word) == 1 or label.lower().startswith("sub")):
                raise _doubt(table, row, name)
            agreements = _agreements(table, row, row, label) if label[0].isupper() else []
            if all(agreements) and len(agreements) >= (1 if is_total else 2):
                raise _doubt(table, row, name)


def _doubt(table: "Table", row: int, name: str) -> InputError:
    message = (
        "this looks like a row of totals or averages; delete it, or if it is data, give it another label"
    )
    return table.error(row, name, message)
