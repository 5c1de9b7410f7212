"""Translates a T1 problem, the input format of the Auto-Tuning Association, section by section."""

import json
import math
import os
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

from tunewright.config.search import Search
from tunewright.config.t1.data import DataModule
from tunewright.config.t1.kernel import KernelTranslation, locate_recording, relative
from tunewright.config.t1.schema import T1, ConfigurationSpace
from tunewright.config.t1.values import as_space_entry, read_values
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.sampling import count
from tunewright.core.space import Space, parse_expression
from tunewright.core.validation import validate
from tunewright.formats.files import reading_text
from tunewright.formats.yaml import dump_document, plain
from tunewright.strategies.options import SearchOptions

_STRATEGIES = {
    **dict.fromkeys(("brute_force", "deterministic", "exhaustive", "grid"), "grid"),
    **dict.fromkeys(("random_sample", "random"), "random"),
    **dict.fromkeys(("genetic_algorithm", "genetic"), "genetic"),
}
_OPTIONS = {
    "ConfigurationCount": "budget",
    "max_fevals": "budget",
    "TuningDuration": "time",
    "time_limit": "time",
    "popsize": "population",
    "seed": "seed",
}
MAX_BYTES = 10_000_000
_COUNT_SECONDS = 20
_MAX_VALUES = 1_000_000


@dataclass(frozen=True)
class Imported:
    document: dict[str, Any]
    # What was left out or changed, a line each.
    notes: list[str]
    # The text of each file that belongs beside the search file.
    companions: dict[Path, str] = field(default_factory=dict)

    def text(self) -> str:
        comments = "".join(f"# - {note}\n" for note in self.notes)
        sections = (
            dump_document({key: value}, compact=key in ("settings", "space"))
            for key, value in self.document.items()
        )
        return "# Imported from T1.\n" + comments + "".join(sections)


def import_t1(path: Path, folder: Path, data_name: str | None = None) -> Imported:
    """`folder` is where the search file will be. `data_name` names a Python file there, for its data."""
    try:
        return _translate(_read(path), path, folder, DataModule(folder / data_name) if data_name else None)
    except InputError as error:
        error.file = error.file or str(path)
        raise


def _read(path: Path) -> T1:
    with reading_text(path, MAX_BYTES) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON ({error}); give a T1 problem file") from None
    if isinstance(document, dict) and document.keys() & {"cache", "results", "Results"}:
        raise InputError("holds results, not a T1 problem; search it with `trainable: replay`")
    return validate(T1, plain(document))


def _translate(problem: T1, path: Path, folder: Path, data: DataModule | None) -> Imported:
    notes: list[str] = []
    kernel = problem.kernel_specification
    values = _values(problem.configuration_space)
    entries = {name: as_space_entry(listed) for name, listed in values.items()}
    constraints = _constraints(problem.configuration_space, notes)
    recording = locate_recording(kernel.simulation_input, path) if kernel.simulation_input else None
    if recording:
        trainable, settings = "replay", {"file": relative(recording, folder)}
        notes.append("KernelSpecification: left out, as the search replays its SimulationInput")
    else:
        trainable, settings = "kernel", KernelTranslation(kernel, values, notes).settings(path, folder, data)
        if name := kernel.simulation_input:
            notes.append(f"SimulationInput: left out, as neither {name} nor {name}.json exists")
    document = {
        "name": problem.general.benchmark_name or path.stem,
        "trainable": trainable,
        "settings": settings,
        "space": entries,
        "constraints": constraints,
        "search": _options(problem, Space(entries, constraints), notes),
    }
    document = {key: value for key, value in document.items() if value}
    notes += [f"{key}: left out" for key in dict.fromkeys(problem.other_keys())]
    try:
        search = Search(document, folder.resolve(), None)
        search.space({}, search.problem())
    except TunewrightError as error:
        notes.append(f"Before it can run: {error}")
    companions = {}
    # Added after the check, since the file is not yet written.
    if data and data.settings():
        settings |= data.settings()
        document |= {"files": list(dict.fromkeys(data.files))} if data.files else {}
        missing = (name for name in data.files if not os.access(folder / name, os.R_OK))
        notes += [f"Before it can run: {name} cannot be read" for name in missing]
        companions[data.path] = data.text()
    # A line break would end a comment.
    lines = ["".join(c if c.isprintable() else " " for c in note) for note in notes]
    return Imported(document, lines, companions)


def _values(space: ConfigurationSpace) -> dict[str, list[Any]]:
    values = {}
    for parameter in space.tuning_parameters:
        key = f"TuningParameters.{parameter.name}"
        if parameter.name in values:
            raise InputError("is given twice; keep one", key)
        values[parameter.name] = read_values(str(parameter.values), f"{key}.Values")
        if sum(map(len, values.values())) > _MAX_VALUES:
            raise InputError(f"the parameters list over {_MAX_VALUES:,} values in all; list fewer", key)
    return values


def _constraints(space: ConfigurationSpace, notes: list[str]) -> list[str]:
    names = [parameter.name for parameter in space.tuning_parameters]
    constraints = []
    for condition in space.conditions:
        try:
            constraints.append(parse_expression(condition.expression, "Conditions", names).text)
        except InputError as error:
            notes.append(f"Conditions: left one out, so the space may be larger: {error.message}")
    return constraints


def _options(problem: T1, space: Space, notes: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    given: list[tuple[str, Any]] = []
    if search := problem.search:
        given += [(attribute.name, attribute.value) for attribute in search.attributes]
        if search.name.lower() in _STRATEGIES:
            options["strategy"] = _STRATEGIES[search.name.lower()]
        else:
            notes.append(f"Search: there is no `{search.name}`; the default strategy takes its place")
    for budget in problem.budget:
        if budget.type == "ConfigurationFraction" and (size := count(space, _COUNT_SECONDS)):
            given.append(("ConfigurationCount", math.ceil(round(size * Fraction(budget.budget_value), 6))))
        else:
            given.append((budget.type, budget.budget_value))
    for name, value in given:
        try:
            key = _OPTIONS[name]
            value = getattr(validate(SearchOptions, {key: value}), key)
            options[key] = min(value, options.get(key, value))
        except (KeyError, InputError):
            notes.append(f"{name}: left out {value!r}")
    return options | _start(problem.configuration_space, space, notes)


def _start(given: ConfigurationSpace, space: Space, notes: list[str]) -> dict[str, Any]:
    defaults = {
        each.name: each.default[0] if isinstance(each.default, list) and each.default else each.default
        for each in given.tuning_parameters
        if each.default is not None
    }
    try:
        return {"start": space.snap(defaults)} if defaults else {}
    except InputError as error:
        notes.append(f"Default: left out as the first trial: {error}")
        return {}
