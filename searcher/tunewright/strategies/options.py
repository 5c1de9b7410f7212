"""The `search` section of a search file: the strategy, its options, and when the search ends."""

import re
import reprlib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PrivateAttr, WithJsonSchema, field_validator, model_validator

from tunewright.core.errors import suggest
from tunewright.core.groups import by_dotted_names
from tunewright.core.options import EarlyStopping
from tunewright.core.validation import Section, any_case, any_case_pattern, any_case_schema
from tunewright.strategies import STRATEGIES, Strategy
from tunewright.strategies.loading import load_strategy, name_of

STRATEGY_NAMES = tuple(STRATEGIES)
_STRATEGY_SCHEMA = {
    "anyOf": [*any_case_schema(STRATEGY_NAMES)["anyOf"], {"type": "string", "pattern": ".:."}]
}
DEFAULT_BUDGET = 100
_DEFAULT_FINALISTS, _DEFAULT_REPEATS = 5, 3
GENETIC_OPTIONS = {"population", "crossover", "mutation", "flip_probability"}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_TIME_PART = re.compile(r"\s*(\d{1,12}(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*")
_TIME_UNIT = any_case_pattern(_SECONDS).strip("^$")
_TimeText = Annotated[str, Field(pattern=rf"^(\d+|(\s*[\d.]+\s*{_TIME_UNIT}\s*)+)$")]


class SearchOptions(Section):
    _users_strategy: type[Strategy] | None = PrivateAttr(None)

    strategy: Annotated[str, WithJsonSchema(_STRATEGY_SCHEMA)] = Field(
        "guided", description="How configurations are chosen: a built-in's name, or your own FILE.py:CLASS."
    )
    budget: int | None = Field(
        None,
        ge=1,
        description="Distinct configurations to run. Default: 100, a whole grid, or no limit with `time`.",
    )
    seed: int = Field(0, ge=0, lt=2**31, description="On one worker, the same seed gives the same search.")
    start: dict[str, Any] | list[dict[str, Any]] | None = Field(
        None, description="A configuration to run first, or a list of them."
    )
    prior: list[str] = Field(
        default_factory=list, description="Earlier run folders or recorded tables to learn from."
    )
    population: int = Field(20, ge=2, le=1000, description="The number of survivors in `genetic`.")
    crossover: float = Field(0.4, ge=0, le=1, description="In `genetic`: the chance of two-point crossover.")
    mutation: float = Field(
        0.4, ge=0, le=1, description="In `genetic`: the chance that an offspring mutates."
    )
    flip_probability: float | None = Field(
        None, gt=0, le=1, description="The chance of each bit to flip in a mutation. Default: 1 / bits."
    )
    time: float | None = Field(
        None, gt=0, description="Ends the search after this long: seconds, or as in 90s, 10m or 1h30m."
    )
    target: float | None = Field(None, description="Ends the search once the objective is this good.")
    patience: int | None = Field(
        None, ge=1, description="Ends the search after this many trials without improvement."
    )
    early_stopping: EarlyStopping | None = Field(
        None, description="`true` stops poor trials early. `forecast` or `asha` also names the rule."
    )
    finalists: int | None = Field(
        None, ge=1, le=1000, description="How many of the best trials are repeated. Default: 5."
    )
    repeats: int | None = Field(
        None,
        ge=0,
        le=1000,
        description="Runs of each finalist on fresh seeds. Default: 3 with `finalists`, else none.",
    )

    @model_validator(mode="before")
    @classmethod
    def _its_options_choose_genetic(cls, data: Any) -> Any:
        if isinstance(data, dict) and not GENETIC_OPTIONS.isdisjoint(data):
            return {"strategy": "genetic", **data}
        return data

    @field_validator("prior", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_needs_no_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("start", mode="before")
    @classmethod
    def _configurations(cls, start: Any) -> Any:
        for each in [] if start is None else start if isinstance(start, list) else [start]:
            if not (isinstance(each, dict) and all(isinstance(name, str) for name in each)):
                raise ValueError(
                    f"should be a mapping such as {{x: 1}}, or a list of them, not {reprlib.repr(each)}"
                )
        return start

    @field_validator("time", mode="before", json_schema_input_type=PositiveFloat | _TimeText | None)
    @classmethod
    def _time_in_seconds(cls, time: Any) -> Any:
        if not isinstance(time, str) or time.isdecimal():
            return time
        text = time.lower()
        parts = _TIME_PART.findall(text)
        if not parts or _TIME_PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
            raise ValueError(f"should be seconds, or a time like 90s, 10m or 1h30m, not {time!r}")
        return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)

    @field_validator(
        "early_stopping",
        mode="before",
        json_schema_input_type=any_case(["asha", "forecast"]) | bool | EarlyStopping | None,
    )
    @classmethod
    def _early_stopping_by_name(cls, value: Any) -> Any:
        if value is None or isinstance(value, dict | EarlyStopping):
            return value
        if (name := str(value).lower()) not in ("asha", "forecast", "true", "false"):
            raise ValueError(
                "should be `asha`, `forecast`, `true`, `false` or a mapping like {grace_epochs: 2}, "
                f"not {value!r}"
            )
        return None if name == "false" else {"rule": "auto" if name == "true" else name}

    @field_validator("strategy", mode="before")
    @classmethod
    def _known_strategy(cls, given: Any) -> Any:
        name = name_of(given) if isinstance(given, type) else given
        if not isinstance(name, str) or ":" in name or name.endswith(".py"):
            return name
        if name.lower() not in STRATEGIES:
            raise ValueError(f"unknown strategy `{name}`; {suggest(name, STRATEGIES)}")
        return name.lower()

    @model_validator(mode="after")
    def _some_variation(self) -> Self:
        if self.crossover + self.mutation == 0:
            raise ValueError("`crossover` and `mutation` are both 0, so nothing new is bred; raise one")
        return self

    def load_strategy(self, folder: Path) -> type[Strategy]:
        """A user's is imported once, from a path that starts at `folder`."""
        if self.strategy in STRATEGIES:
            return STRATEGIES[self.strategy]
        self._users_strategy = self._users_strategy or load_strategy(self.strategy, folder)
        return self._users_strategy

    @property
    def strategy_class(self) -> type[Strategy]:
        return self.load_strategy(Path())

    @property
    def finalist_count(self) -> int:
        return self.finalists or _DEFAULT_FINALISTS

    @property
    def repeat_count(self) -> int:
        return _DEFAULT_REPEATS if self.repeats is None and self.finalists else self.repeats or 0

    def starts(self, parameters: Collection[str]) -> dict[str, dict[str, Any]]:
        """The configurations under `start`, each by the key that names it in a message."""
        if isinstance(self.start, list):
            given = {f"search.start.{at}": each for at, each in enumerate(self.start)}
        else:
            given = {} if self.start is None else {"search.start": self.start}
        return {key: by_dotted_names(each, parameters) for key, each in given.items()}

    @property
    def trial_limit(self) -> int | None:
        return self.budget or (None if self.time or self.strategy_class.exhaustive else DEFAULT_BUDGET)

    def planned_trials(self, size: int | None) -> int | None:
        """`size` is the number of valid configurations, where that is known."""
        return min(filter(None, [size, self.trial_limit]), default=None)
