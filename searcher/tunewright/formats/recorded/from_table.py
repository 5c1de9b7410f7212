"""Tells the parameters of a table of results from its metrics. It knows `export --format csv` too."""

import json
import re
from collections.abc import Sequence
from itertools import dropwhile

from tunewright.core.errors import InputError
from tunewright.core.trial import Status
from tunewright.core.validation import find_ignoring_case
from tunewright.core.values import canonical
from tunewright.formats.files import warn_about
from tunewright.formats.margins import is_identifier
from tunewright.formats.numerals import Number
from tunewright.formats.recorded.results import FAILURE_WORDS, Columns, refuse_too_many_columns
from tunewright.formats.tables import Cell, Table

NO_RESULT = {*FAILURE_WORDS, *Status, "", "na", "n/a", "#n/a", "null", "none", "error"} - {Status.OK}
_PROBLEM = ("device", "operation", "dtype")
# The columns that every export has, and those that it adds after `error` where they apply.
_EXPORT_COLUMNS = ("number", "status", "seconds", "error")
_EXPORT_NOTES = ("missed", "replaced_by", "first_metric")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)|Err:\d+")
# Among this many numbers, a single cell of text is a slip or a row of totals, and not a value like `auto`.
_MANY_NUMBERS = 10


def table_columns(table: Table, metrics: Sequence[str], parameters: Sequence[str] | None) -> Columns:
    """Sorts the columns. Unless `parameters` lists them, those before the first metric are parameters."""
    refuse_too_many_columns(len(table.names))
    has_status = "status" in table and {*map(str.lower, table.texts("status"))} <= {*Status, ""}
    own = _export_columns(table, metrics) if has_status else {}
    exported, status = bool(own), has_status and table.find("status")
    names = [name for name in table.names if name not in (*own.values(), status)]
    if exported:
        names = _without_a_lone_problem(table, names)
    spelt = {name: _metric_column(table, name) for name in ("value", *metrics, *["time_ms"] * exported)}
    results = list(dict.fromkeys(column for column in spelt.values() if column in names))
    if not results:
        raise InputError(
            f"has no column `{next(iter(metrics), 'value')}`; give the column of results that name, "
            f"or name it under `objective` (the columns are {', '.join(table.names)})"
        )
    if parameters is None:
        if not exported:
            names = _without_identifiers(table, names, results)
        boundary = _metric_column(table, table.texts("first_metric")[0]) if "first_metric" in own else None
        first = names.index(boundary) if boundary in names else min(map(names.index, results))
        varied = names[:first] or [name for name in names if name not in results]
        if "replaced_by" not in own:  # a retry has the parameters of the trial that it replaces
            _refuse_doubt(table, varied, [name for name in names if name not in (*varied, *results)])
    else:
        varied = [table.find(name) for name in parameters]
    for name in varied:
        _refuse_stray_text(table, name, vouched_for=exported or parameters is not None)
    label = {
        name: _unmarked(name).removeprefix("params.").removeprefix("metrics.") if exported else name
        for name in names
    }
    label |= {column: name for name, column in spelt.items() if column}
    measured = {label[name]: table.numbers(name, NO_RESULT) for name in results}
    for name in names:
        if name not in (*varied, *results) and (numbers := numbers_if_any(table, name)):
            measured[label[name]] = numbers
    return Columns(
        {label.get(name, name): parameter_cells(table, name, exported=exported) for name in varied},
        measured,
        label[results[0]],
        _failures(table, results[0], has_status=has_status),
        "minimize" if label[results[0]] == "time_ms" else None,
    )


def _metric_column(table: Table, metric: str) -> str | None:
    return next((table.find(name) for name in (f"metrics.{metric}", metric) if name in table), None)


def _export_columns(table: Table, metrics: Sequence[str]) -> dict[str, str]:
    """The columns that our export adds to a trial's own, as the file spells them; none in another table."""
    own = {name: found for name in _EXPORT_COLUMNS if (found := find_ignoring_case(table.names, name))}
    # In an export, a metric with one of these names has a column of its own.
    if len(own) < len(_EXPORT_COLUMNS) or any(
        _metric_column(table, each) in own.values() for each in metrics
    ):
        return {}
    last = table.names[table.names.index(own["error"]) :]
    return own | {name: found for name in _EXPORT_NOTES if (found := find_ignoring_case(last, name))}


def _without_a_lone_problem(table: Table, names: list[str]) -> list[str]:
    """Leaves out the columns of a kernel's problem where there is only one."""
    if tuple(names[: len(_PROBLEM)]) != _PROBLEM:
        return names
    # Nothing marks where the sizes end, but at least one parameter follows them.
    end = names.index("time_ms") - 1 if "time_ms" in names else len(_PROBLEM)
    return [*dropwhile(lambda name: len(set(table.texts(name))) == 1, names[:end]), *names[end:]]


def _without_identifiers(table: Table, names: list[str], results: Sequence[str]) -> list[str]:
    """As a parameter, a row number would keep the repeats of a configuration apart."""
    others = [name for name in names if name not in results]
    found = [name for name in others if is_identifier(name, table.texts(name))]
    if found == others:
        return names
    for name in found:
        remedy = "if it is a parameter, list it with the others under `settings.parameters`"
        warn_about(table.path, f"`{name}` only labels the rows, so it is left out; {remedy}")
    return [name for name in names if name not in found]


def _refuse_doubt(table: Table, parameters: Sequence[str], others: Sequence[str]) -> None:
    """A column among the metrics that tells rows apart may be a parameter."""
    if not others:
        return
    rows = list(zip(*map(table.texts, parameters), strict=True))
    distinct = len(set(rows))
    for name in others:
        if distinct < len(rows) and len(set(zip(rows, table.texts(name), strict=True))) > distinct:
            raise InputError(
                f"`{name}` differs between rows with the same {', '.join(parameters)}, so it could be a "
                "parameter or a metric; list the parameters under `settings.parameters`"
            )


def _refuse_stray_text(table: Table, name: str, *, vouched_for: bool) -> None:
    """It would become one more value of the parameter, and take the order from the others."""
    words = table.words(name)
    if not words:
        return
    texts = table.texts(name)
    for word in filter(_SPREADSHEET_ERROR.fullmatch, words):
        message = f"`{word}` is a spreadsheet's error; write the value, or delete the row"
        raise table.error(texts.index(word), name, message)
    lone = len(words) == texts.count(words[0]) == 1 and len(texts) - texts.count("") > _MANY_NUMBERS
    if lone and not vouched_for:
        raise table.error(
            texts.index(words[0]),
            name,
            f"`{words[0]}` is the only text among numbers; correct or delete the row, "
            "or if it is meant, list the parameters under `settings.parameters`",
        )


def numbers_if_any(table: Table, name: str) -> Sequence[Number | None] | None:
    try:
        return table.numbers(name, NO_RESULT)
    except InputError:
        return None  # a column of notes


def parameter_cells(table: Table, name: str, *, exported: bool) -> Sequence[Cell]:
    if not table.words(name):
        # NumPy and pandas fill the gaps of a conditional parameter with NaN.
        return table.numbers(name, () if exported else ("nan",))
    texts = table.texts(name)
    cells = {text: canonical(_value_of(text, exported=exported)) for text in set(texts) if text}
    return list(map({**cells, **table.fractions(name)}.get, texts))


def _value_of(text: str, *, exported: bool) -> object:
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text, parse_constant=str)
    except (ValueError, RecursionError):
        return _unmarked(text) if exported else text


def _unmarked(text: str) -> str:
    """The export puts an apostrophe before what a spreadsheet would take for a formula."""
    return text[1:] if re.match(r"'\s*[-=+@]", text) else text


def _failures(table: Table, main: str, *, has_status: bool) -> dict[int, tuple[Status, str]]:
    statuses = FAILURE_WORDS | {status.value: status for status in Status if status is not Status.OK}
    words = table.texts("status" if has_status else main)
    errors = table.texts("error") if has_status and "error" in table else [""] * len(table)
    return {
        row: (statuses[word], errors[row])
        for row, word in enumerate(map(str.lower, words))
        if word in statuses
    }
