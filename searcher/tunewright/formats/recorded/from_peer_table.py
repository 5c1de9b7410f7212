"""Reads the tables of trials that Optuna, Ray Tune, MLflow, scikit-learn and Weights & Biases write."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tunewright.core.errors import InputError, suggest
from tunewright.core.trial import Status
from tunewright.core.validation import find_ignoring_case
from tunewright.formats.files import warn_about
from tunewright.formats.recorded.from_table import NO_RESULT, numbers_if_any, parameter_cells
from tunewright.formats.recorded.results import Columns, refuse_too_many_columns
from tunewright.formats.tables import Cell, Table


@dataclass(frozen=True)
class _Layout:
    owner: str
    # Any of these columns gives it away, together with a parameter's.
    marks: str
    # In these patterns, the group that matches is the name to use. None where parameters are not marked.
    parameter: str | None
    metric: str
    bookkeeping: str = ""
    state: str = ""
    # The columns that the tuner itself optimised.
    objective: str = "value"
    direction: str | None = None


_LAYOUTS = (
    _Layout(
        "Optuna",
        marks="number|state|datetime_start|values?(_.+)?",
        parameter="params_(.+)",
        metric="(value|values_[0-9]+)|(?:values?|user_attrs)_(.+)|(.+)",
        bookkeeping="number|datetime_.+|duration|(system_attrs|intermediate_values|distributions)_.+",
        state="state",
        objective="values?(_.+)?",
    ),
    _Layout(
        "Ray Tune",
        marks="trial_id|training_iteration|logdir",
        parameter="config[/.](.+)",
        metric="(.+)",
        bookkeeping="trial_id|timestamp|pid|date|done|logdir|hostname|node_ip|checkpoint_dir_name|"
        "experiment_(id|tag)|training_iteration|time_t(otal|his_iter)_s|.+_since_restore|warmup_time",
        objective="value|_metric",
    ),
    _Layout("MLflow", marks="run_id", parameter=r"params\.(.+)", metric=r"metrics\.(.+)", state="status"),
    _Layout(
        "scikit-learn",
        marks="mean_fit_time",
        parameter="param_(.+)",
        metric="((?:mean|std)_.+)",
        objective="mean_test_score",
        direction="maximize",
    ),
    _Layout(
        "Weights & Biases",
        marks="Runtime|Created|Sweep",
        parameter=None,
        metric="(.+)",
        bookkeeping="Name|ID|Notes|User|Tags|Created|Updated|Runtime|Sweep|Agent|Group|Job Type|Hostname|"
        "End Time|Description|Commit|GitHub|GPU (Count|Type)|_.+",
        state="State",
    ),
)
_SUCCEEDED = ("complete", "finished", "")
_UNFINISHED = ("running", "waiting", "scheduled", "pending")
_FAILURES = {"pruned": Status.PRUNED, "crashed": Status.CRASHED}


def peer_columns(table: Table, metrics: Sequence[str], parameters: Sequence[str] | None) -> Columns | None:
    """None for a table of another kind."""
    layout = next((each for each in _LAYOUTS if _fits(each, table.names)), None)
    if layout is None:
        return None
    refuse_too_many_columns(len(table.names))
    names = [
        name for name in table.names if name != layout.state and not re.fullmatch(layout.bookkeeping, name)
    ]
    varied = _named(layout.parameter, names) if layout.parameter else {}
    results = _named(layout.metric, [name for name in names if name not in varied.values()])
    results = {name: column for name, column in results.items() if _is_measured(table, column)}
    # An objective may also name a column in full, even one of bookkeeping.
    results |= {name: table.find(name) for name in metrics if name not in results and name in table}
    main = _main_metric(layout, results, metrics)
    if parameters is not None:
        varied = {name: varied.get(name) or table.find(name) for name in parameters}
    elif layout.parameter is None:
        first = min(table.names.index(results[name]) for name in (main, *metrics) if name in results)
        varied = {name: name for name in names if name in table.names[:first]}
        doubt = f"{layout.owner} does not mark its parameters, so they are taken to be {', '.join(varied)}"
        warn_about(table.path, f"{doubt}; a replay can list others under `settings.parameters`")
    states = table.texts(layout.state) if layout.state in table.names else [""] * len(table)
    # Optuna 1 wrote TrialState.COMPLETE.
    states = [state.lower().rpartition(".")[2] for state in states]
    rows = [row for row, state in enumerate(states) if state not in _UNFINISHED]
    if not rows:
        raise InputError("has no trial that has ended; export it again later")
    cells = {name: _parameter(table, column, layout) for name, column in varied.items()}
    figures = {
        name: table.numbers(column, {*NO_RESULT, "-"})
        for name, column in results.items()
        if column not in varied.values() or name == main
    }
    return Columns(
        {name: [column[row] for row in rows] for name, column in cells.items()},
        {name: [column[row] for row in rows] for name, column in figures.items()},
        main,
        {
            place: (_FAILURES.get(states[row], Status.FAILED), "")
            for place, row in enumerate(rows)
            if states[row] not in _SUCCEEDED
        },
        layout.direction if re.fullmatch(layout.objective, main) else None,
        from_peer=True,
    )


def _fits(layout: _Layout, names: Sequence[str]) -> bool:
    has_parameters = bool(_named(layout.parameter, names)) if layout.parameter else "Name" in names
    # Our own export has this column, and a user's parameter in it may be called anything.
    is_ours = {"seconds", "error", "status"} <= {*names}
    return has_parameters and not is_ours and any(re.fullmatch(layout.marks, name) for name in names)


def _named(pattern: str, columns: Sequence[str]) -> dict[str, str]:
    """The columns that match, by their names without a prefix, unless that name is taken."""
    named: dict[str, str] = {}
    for column in columns:
        if found := re.fullmatch(pattern, column):
            name = found[found.lastindex or 0]
            named[column if name in named else name] = column
    return named


def _is_measured(table: Table, column: str) -> bool:
    return len(set(table.texts(column)) - {*table.words(column), ""}) > 0 and (
        set(table.words(column)) <= {"-"} or numbers_if_any(table, column) is not None
    )


def _main_metric(layout: _Layout, results: dict[str, str], metrics: Sequence[str]) -> str:
    own = [name for name, column in results.items() if re.fullmatch(layout.objective, column)]
    named = [name for name in metrics if name in results]
    if len(own) == 1:
        return own[0]
    if named or len(results) == 1:
        return (named or list(results))[0]
    if not results:
        raise InputError(f"is {layout.owner}'s table of trials, and has no result in it; record some")
    wanted = next((name for name in metrics if not find_ignoring_case(["value"], name)), None)
    raise InputError(
        f"is {layout.owner}'s table of trials, and does not say which result counts; name it under "
        f"`objective`: {suggest(wanted or '', results)}"
    )


def _parameter(table: Table, column: str, layout: _Layout) -> Sequence[Cell]:
    cells = parameter_cells(table, column, exported=False)
    if layout.parameter is None:
        cells = [None if cell == '"-"' else cell for cell in cells]
    # pandas turns a column of whole numbers into floats once it has a gap.
    if None in cells and all(cell is None or (isinstance(cell, float) and cell % 1 == 0) for cell in cells):
        return [None if cell is None else int(cell) for cell in cells]
    return cells
