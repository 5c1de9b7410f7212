"""Reads the results that other tuners record: Kernel Tuner's cache files, and T4."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from tunewright.core.errors import InputError
from tunewright.core.parameters import is_number
from tunewright.core.trial import Status
from tunewright.core.validation import validate
from tunewright.core.values import canonical
from tunewright.formats.recorded.results import FAILURE_WORDS, Columns, refuse_too_many_columns
from tunewright.formats.tables import Cell

T4_STATUSES = {
    "correct": Status.OK,
    "compile": Status.BUILD_FAILED,
    "runtime": Status.FAILED,
    "timeout": Status.TIMED_OUT,
    "correctness": Status.WRONG_RESULT,
    "constraints": Status.INVALID,
}
# What the tuning itself cost, which says nothing about a configuration.
_CACHE_OVERHEADS = {"compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"}
# How many closing braces before a cut to try as the end of the last whole entry.
_CLOSING_ATTEMPTS = 4


class _Cache(BaseModel):
    tune_params_keys: list[str]
    objective: str = "time"
    cache: dict[str, dict[str, Any]]


class _Measurement(BaseModel):
    name: str
    value: Any = None


class _Result(BaseModel):
    configuration: dict[str, Any]
    invalidity: str = "correct"
    correctness: float = 1
    measurements: list[_Measurement] = Field(default_factory=list)
    objectives: list[Any] = Field(default_factory=list)
    times: dict[str, Any] = Field(default_factory=dict)
    # Our own export adds these, as T4 has fewer kinds of failure, and one problem on one device.
    status: Any = None
    error: Any = None
    device: Any = None
    problem: Any = None

    @property
    def circumstances(self) -> dict[str, Any]:
        match self.problem:
            case {"operation": operation, "dtype": dtype, "sizes": dict(sizes)}:
                return {"device": self.device, "operation": operation, "dtype": dtype, **sizes}
        return {}


class _T4(BaseModel):
    metadata: dict[str, Any] = Field(default_factory=dict)
    results: list[_Result]


def json_columns(text: str) -> Columns:
    document = _parse(text)
    if "cache" in document:
        return _cache_columns(validate(_Cache, document))
    if "results" in document:
        return _t4_columns(validate(_T4, document))
    if "ConfigurationSpace" in document:
        raise InputError("is a T1 problem, which has no results; give it to `tunewright import`")
    raise InputError("is neither a Kernel Tuner cache nor T4 results; it needs `cache` or `results`")


def _parse(text: str) -> dict[str, Any]:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        # Damage in the middle is not an interruption, and must not drop the entries after it.
        at_end = "}" not in text[error.pos :] or error.msg.startswith("Unterminated string")
        if at_end and (document := _interrupted_cache(text)):
            return document
        raise InputError(f"not valid JSON ({error.msg}); correct it", f"line {error.lineno}") from None
    except ValueError:
        raise InputError("holds a number with thousands of digits; correct it") from None


def _interrupted_cache(text: str) -> dict[str, Any] | None:
    """Kernel Tuner appends entries as it goes, and writes the two last braces when it ends."""
    end = len(text)
    for _ in range(_CLOSING_ATTEMPTS):
        for braces in ("}}", "}"):
            try:
                document = json.loads(text[:end] + braces)
            except ValueError:
                continue
            return document if "cache" in document else None
        end = text.rfind("}", 0, end - 1) + 1
    return None


def _cache_columns(file: _Cache) -> Columns:
    entries, names = list(file.cache.values()), file.tune_params_keys
    failures, unmeasured = {}, {*names, *_CACHE_OVERHEADS}
    for row, entry in enumerate(entries):
        for word in (entry.get(name) for name in ("__error__", file.objective, "time")):
            if isinstance(word, str):
                failures[row] = FAILURE_WORDS.get(word.lower(), Status.FAILED), word
                break
    return _columns(
        [{name: entry[name] for name in names if name in entry} for entry in entries],
        [{name: entry[name] for name in entry if name not in unmeasured} for entry in entries],
        file.objective,
        failures,
    )


def _t4_columns(file: _T4) -> Columns:
    failures, measured = {}, []
    for row, result in enumerate(file.results):
        status = T4_STATUSES.get(result.invalidity.lower(), Status.FAILED)
        if status is not Status.OK:
            own = result.status in list(Status) and result.status != Status.OK
            failures[row] = Status(result.status) if own else status, str(result.error or "")
        elif not result.correctness:
            failures[row] = Status.WRONG_RESULT, ""
        values = {each.name: each.value for each in result.measurements}
        measured.append(values or {"time": _mean(result.times.get("runtimes"))})
    named = [str(name) for result in file.results for name in result.objectives[:1]]
    main = next(iter(named or [name for values in measured for name in values]), "time")
    directions = file.metadata.get("directions")
    maximized = isinstance(directions, dict) and directions.get(main) == "maximize"
    several = len({canonical(result.circumstances) for result in file.results}) > 1
    configurations = [
        (result.circumstances if several else {}) | result.configuration for result in file.results
    ]
    return _columns(configurations, measured, main, failures, "maximize" if maximized else "minimize")


def _mean(values: Any) -> float | None:
    usable = isinstance(values, list) and values and all(map(is_number, values))
    return sum(map(float, values)) / len(values) if usable else None


def _columns(
    configurations: Sequence[dict[str, Any]],
    measured: Sequence[dict[str, Any]],
    main: str,
    failures: dict[int, tuple[Status, str]],
    direction: str = "minimize",
) -> Columns:
    if not configurations:
        raise InputError("has no results yet; record some")
    parameters = dict.fromkeys(name for configuration in configurations for name in configuration)
    metrics = dict.fromkeys([main, *(name for row in measured for name in row if is_number(row[name]))])
    refuse_too_many_columns(len(parameters) + len(metrics))
    return Columns(
        {name: [_cell(row[name]) if name in row else None for row in configurations] for name in parameters},
        {name: [row[name] if is_number(row.get(name)) else None for row in measured] for name in metrics},
        main,
        failures,
        direction,
    )


def _cell(value: Any) -> Cell:
    return value if is_number(value) else canonical(value)
