"""Reads the results that other tuners record: Kernel Tuner's cache files, KTT's output, and T4."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from tunewright.core.errors import InputError
from tunewright.core.parameters import is_number
from tunewright.core.trial import Status
from tunewright.core.validation import validate
from tunewright.core.values import canonical
from tunewright.formats.numerals import number_in
from tunewright.formats.recorded.results import FAILURE_WORDS, MAX_CELLS, Columns, refuse_too_many_columns
from tunewright.formats.tables import Cell

T4_STATUSES = {
    "correct": Status.OK,
    "compile": Status.BUILD_FAILED,
    "runtime": Status.FAILED,
    "timeout": Status.TIMED_OUT,
    "correctness": Status.WRONG_RESULT,
    "constraints": Status.INVALID,
}
_KTT_FAILURES = {
    "CompilationFailed": Status.BUILD_FAILED,
    "ValidationFailed": Status.WRONG_RESULT,
    "DeviceLimitsExceeded": Status.INVALID,
}
# What the tuning itself cost, which says nothing about a configuration.
_CACHE_OVERHEADS = {"compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time"}
# How many closing braces before a cut to try as the end of the last whole entry.
_CLOSING_ATTEMPTS = 4


class _Cache(BaseModel):
    tune_params_keys: list[str]
    # Newer versions write a list.
    objective: str | list[str] | None = None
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


class _KttPart(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal)


class _KttPair(_KttPart):
    name: str
    value: Any


class _KttResult(_KttPart):
    configuration: list[_KttPair]
    status: str = "Ok"
    total_duration: Any = None


class _Ktt(_KttPart):
    results: list[_KttResult]


def json_columns(text: str) -> Columns:
    document = _parse(text)
    if "cache" in document:
        return _cache_columns(validate(_Cache, document))
    if "results" in document:
        return _t4_columns(validate(_T4, document))
    if "Results" in document:
        return _ktt_columns(validate(_Ktt, document))
    if "ConfigurationSpace" in document:
        raise InputError("is a T1 problem, which has no results; give it to `tunewright import`")
    raise InputError("is neither a Kernel Tuner cache nor KTT or T4 results; it needs `cache` or `results`")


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
    main = (
        (file.objective[0] if isinstance(file.objective, list) else file.objective)
        if file.objective
        else "time"
    )
    for row, entry in enumerate(entries):
        for word in (entry.get(name) for name in ("__error__", main, "time")):
            if isinstance(word, str) and number_in(word) is None:
                failures[row] = FAILURE_WORDS.get(word.lower(), Status.FAILED), word
                break
    return _columns(
        _untexted([{name: entry[name] for name in names if name in entry} for entry in entries]),
        [{name: entry[name] for name in entry if name not in unmeasured} for entry in entries],
        main,
        failures,
    )


def _ktt_columns(file: _Ktt) -> Columns:
    return _columns(
        [{pair.name: pair.value for pair in result.configuration} for result in file.results],
        [{"time": result.total_duration} for result in file.results],
        "time",
        {
            row: (_KTT_FAILURES.get(result.status, Status.FAILED), result.status)
            for row, result in enumerate(file.results)
            if result.status != "Ok"
        },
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
    stated = directions.get(main) if isinstance(directions, dict) else None
    several = len({canonical(result.circumstances) for result in file.results}) > 1
    configurations = [
        (result.circumstances if several else {}) | result.configuration for result in file.results
    ]
    # Only our own export has directions, and in it text is text.
    if stated in ("minimize", "maximize"):
        return _columns(configurations, measured, main, failures, stated)
    return _columns(_untexted(configurations), measured, main, failures)


def _untexted(configurations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """KTT writes every value as text. Where two texts mean one number, as 3.1 and 3.10, they stay text."""
    meanings: dict[str, dict[str, Any]] = {}
    for row in configurations:
        for name, value in row.items():
            if isinstance(value, str) and value not in meanings.setdefault(name, {}):
                meanings[name][value] = _meaning(value)
    for name, column in meanings.items():
        if len(set(column.values())) == len(column):
            for row in configurations:
                if isinstance(row.get(name), str):
                    row[name] = column[row[name]]
    return configurations


def _meaning(text: str) -> Any:
    if text in ("true", "false"):
        return text == "true"
    # Leading zeros mark a code, such as a mask of bits.
    return text if re.match(r"0\d", text) or not is_number(number := number_in(text)) else number


def _figure(value: Any) -> Any:
    number = number_in(value) if isinstance(value, str) else value
    return number if is_number(number) else None


def _mean(values: Any) -> float | None:
    figures = list(map(_figure, values)) if isinstance(values, list) else []
    return sum(map(float, figures)) / len(figures) if figures and None not in figures else None


def _columns(
    configurations: Sequence[dict[str, Any]],
    measured: Sequence[dict[str, Any]],
    main: str,
    failures: dict[int, tuple[Status, str]],
    direction: str | None = None,
) -> Columns:
    if not configurations:
        raise InputError("has no results yet; record some")
    parameters = dict.fromkeys(name for configuration in configurations for name in configuration)
    metrics = dict.fromkeys(
        [main, *(name for row in measured for name in row if _figure(row[name]) is not None)]
    )
    refuse_too_many_columns(len(parameters) + len(metrics))
    if len(configurations) * (len(parameters) + len(metrics)) > MAX_CELLS:
        raise InputError(f"has over {MAX_CELLS:,} cells, as results times names; give a part of it")
    return Columns(
        {name: [_cell(row[name]) if name in row else None for row in configurations] for name in parameters},
        {name: [_figure(row.get(name)) for row in measured] for name in metrics},
        main,
        failures,
        direction,
        from_peer=True,
    )


def _cell(value: Any) -> Cell:
    return value if is_number(value) else canonical(value)
