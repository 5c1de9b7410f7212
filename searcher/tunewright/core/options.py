"""The sections of a search file that steer a search: `search`, `resources` and `trial`."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from tunewright.core.errors import suggest
from tunewright.core.validation import Section

STRATEGY_NAMES = ("grid", "random", "genetic")
DEFAULT_BUDGET = 100


class SearchOptions(Section):
    strategy: str = "genetic"
    budget: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0, lt=2**31)
    start: dict[str, Any] | None = None
    prior: list[str] = Field(default_factory=list)
    population: int = Field(20, ge=2, le=1000)
    crossover: float = Field(0.4, ge=0, le=1)
    mutation: float = Field(0.4, ge=0, le=1)
    flip_probability: float | None = Field(None, gt=0, le=1)

    @field_validator("strategy")
    @classmethod
    def _known_strategy(cls, name: str) -> str:
        if name.lower() not in STRATEGY_NAMES:
            raise ValueError(f"unknown strategy `{name}`; {suggest(name, STRATEGY_NAMES)}")
        return name.lower()

    @model_validator(mode="after")
    def _some_variation(self) -> Self:
        if self.crossover + self.mutation == 0:
            raise ValueError("`crossover` and `mutation` are both 0, so nothing new is bred; raise one")
        return self

    @property
    def trial_limit(self) -> int | None:
        return self.budget or (None if self.strategy == "grid" else DEFAULT_BUDGET)


class Resources(Section):
    gpus: float | None = Field(None, ge=0)
    cpus: float | None = Field(None, gt=0)
    workers: int | None = Field(None, ge=1)

    @field_validator("gpus", "cpus")
    @classmethod
    def _whole_above_one(cls, amount: float | None) -> float | None:
        if amount is not None and amount > 1 and amount != int(amount):
            raise ValueError(f"above 1 it must be a whole number, not {amount}")
        return amount


class TrialOptions(Section):
    timeout: float | None = Field(None, gt=0)
