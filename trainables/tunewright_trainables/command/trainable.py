"""`trainable: command` runs a program once for each trial, and never through a shell."""

import re
import shlex
import signal
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from tunewright.core.errors import InputError, suggest
from tunewright.core.running import FOLDER_VARIABLE, RunningTrial, current_trial
from tunewright.core.trainable import Evaluator, Outline, Placement, Trainable
from tunewright.core.trial import Job, Metrics, Params, Status, TrialFailure
from tunewright.core.validation import Section, case_folded, validate
from tunewright_trainables.command.arguments import (
    PLACEHOLDER,
    THE_REST,
    Booleans,
    Spelling,
    Style,
    dotted,
    hydra_value,
)
from tunewright_trainables.command.output import Reader
from tunewright_trainables.command.process import Process
from tunewright_trainables.command.sources import KEY, Sources

_FACTS = ("trial.dir", "trial.number", "trial.seed")
_SHELL_OPERATORS = {"|", "||", "&&", ">", ">>", "<", "2>&1"}


class _Settings(Section):
    run: list[str] = Field(description="The program and its fixed arguments, as in [python, train.py].")
    args: Style = Field(
        "flags", description="How values are passed: `flags` gives --rate=0.1, and `hydra` gives rate=0.1."
    )
    booleans: Booleans = Field(
        "lower", description="How flags spell false: --x=false, --x=False, no flag at all, or --no-x."
    )
    pattern: list[str] = Field(
        [], description="Regular expressions whose named groups are metrics, for a script without JSON lines."
    )

    @field_validator("run", mode="before", json_schema_input_type=str | list[str | float | bool])
    @classmethod
    def _words(cls, run: Any) -> Any:
        if isinstance(run, str):
            if re.search(r"[|&;<>$`*\n]", run):
                raise ValueError("no shell reads it; write a list of words, or put the line in a script")
            run = shlex.split(run)
        if not isinstance(run, list):
            return run
        if not run or run[0] == "":
            raise ValueError("names no program; write it as in [python, train.py]")
        for word in run:
            if isinstance(word, Mapping | list | None):
                raise ValueError(f"should hold only words; put quotes around {word!r}")
            if word in _SHELL_OPERATORS:
                raise ValueError(f"no shell reads it, so `{word}` would not work; put the line in a script")
        return [str(word).lower() if isinstance(word, bool) else str(word) for word in run]

    @field_validator("args", "booleans", mode="before")
    @classmethod
    def _in_any_case(cls, name: Any) -> Any:
        return name.lower() if isinstance(name, str) else name

    @field_validator("pattern", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_needs_no_list(cls, pattern: Any) -> Any:
        return [pattern] if isinstance(pattern, str) else pattern


class Command(Trainable):
    """Settings other than its own go to the command, as parameters do."""

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self.settings = settings
        given = case_folded(settings, _Settings.model_fields, "settings")
        own = {name: given.pop(name) for name in _Settings.model_fields if name in given}
        options = validate(_Settings, own, "settings")
        self._run, self._fixed = options.run, dict(dotted(given))
        _require_passable([*self._run, *self._fixed.values()], "settings")
        self._spelling = Spelling(options.args, options.booleans)
        self._sources = Sources(options.run, folder)
        self.patterns = list(map(_compiled, options.pattern))
        if self.patterns:
            self.metrics = list(dict.fromkeys(name for each in self.patterns for name in each.groupindex))

    @classmethod
    def outline(cls) -> Outline:
        note = "It has no space of its own. Your parameters and other settings go to the command."
        return Outline(_Settings, cls.objective, other_settings=True, space_note=note)

    def files(self) -> list[Path]:
        return self._sources.files

    def check_names(self, parameters: Iterable[str]) -> None:
        known = [*parameters, *self._fixed, *_FACTS]
        for name in (name for word in self._run if word != THE_REST for name in PLACEHOLDER.findall(word)):
            if name not in known:
                raise InputError(f"`{{{{{name}}}}}` is no parameter or setting; {suggest(name, known)}", KEY)

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        _require_passable([name, *values], f"space.{name}")

    def open(self, placement: Placement) -> Evaluator:
        return _CommandEvaluator(self, self._sources.run_on(placement))

    def command_line(self, run: Sequence[str], params: Params, trial: RunningTrial) -> list[str]:
        # A parameter replaces the setting of its name, with all that lies inside that.
        inner = tuple(f"{name}." for name in params)
        values = {name: value for name, value in self._fixed.items() if not name.startswith(inner)} | params
        facts = dict(zip(_FACTS, (str(trial.dir), trial.number, trial.seed), strict=True))
        line = self._spelling.command_line(run, values, facts)
        if self._sources.uses_hydra and not any("hydra.run.dir=" in word for word in line):
            # Hydra names its folder after the current second, which parallel trials would share.
            line.append(f"hydra.run.dir={hydra_value(str(trial.dir))}")
        return line


class _CommandEvaluator(Evaluator):
    def __init__(self, command: Command, run: Sequence[str]) -> None:
        self._command, self._run = command, run

    def evaluate(self, job: Job) -> Metrics:
        trial, reader = current_trial(), Reader(self._command.searched_for, self._command.patterns)
        # One that goes on from a checkpoint may have no epoch left to run.
        has_result = any(path.name != "log" for path in trial.dir.iterdir())
        with closing(_start(self._command.command_line(self._run, job.params, trial), trial)) as process:
            for line in process.lines():
                for epoch in reader.epochs(line):
                    trial.report(epoch)
                    has_result = True
        if process.status < 0:
            cause = f"signal {-process.status} ({signal.strsignal(-process.status)})"
            raise TrialFailure(Status.CRASHED, f"the command was killed by {cause}; {reader.last_lines()}")
        if process.status:
            cause = f"exited with status {process.status}"
        elif not has_result:
            cause = f"reported no metric: {reader.why_silent()}"
        else:
            return reader.carried
        raise TrialFailure(Status.FAILED, f"the command {cause}; {reader.last_lines()}")


def _start(line: Sequence[str], trial: RunningTrial) -> Process:
    variables = {
        FOLDER_VARIABLE: str(trial.dir.absolute()),
        "TUNEWRIGHT_TRIAL_NUMBER": str(trial.number),
        "TUNEWRIGHT_TRIAL_SEED": str(trial.seed),
    }
    try:
        return Process(line, variables)
    except OSError as error:
        # The program itself was found earlier.
        is_interpreter = isinstance(error, FileNotFoundError)
        cause = "its `#!` line names no program, or ends as on Windows" if is_interpreter else error.strerror
    raise TrialFailure(Status.FAILED, f"`{line[0]}` cannot be started: {cause}")


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"`{pattern}` is no regular expression: {error}", "settings.pattern") from None
    if not compiled.groupindex:
        raise InputError(
            rf"`{pattern}` names no metric; write it as in loss=(?P<loss>\S+)", "settings.pattern"
        )
    return compiled


def _require_passable(values: Iterable[Any], key: str) -> None:
    if any(isinstance(value, str) and "\0" in value for value in values):
        raise InputError("has a NUL character, which no argument can hold; remove it", key)
