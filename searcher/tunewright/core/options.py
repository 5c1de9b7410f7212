"""The parts of a search file that workers and trainables read: resources, limits and early stopping."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, WithJsonSchema, field_validator, model_validator

from tunewright.core.errors import suggest
from tunewright.core.validation import Section, any_case_schema
from tunewright_kernels._moved import forwarding

if not TYPE_CHECKING:
    __getattr__ = forwarding(
        "tunewright.strategies.options", "SearchOptions", "STRATEGY_NAMES", "DEFAULT_BUDGET"
    )

_RULES = ("asha", "forecast", "auto")


class EarlyStopping(Section):
    rule: Annotated[str, WithJsonSchema(any_case_schema(_RULES))] = Field(
        "asha", description="What decides. `auto` is `forecast`, except in runs from before that rule."
    )
    grace_epochs: int = Field(1, ge=1, le=10**9, description="The epochs before trials are first compared.")
    reduction_factor: int = Field(
        3, ge=2, le=100, description="In `asha`: one in this many trials goes on at each comparison."
    )

    @field_validator("rule")
    @classmethod
    def _known_rule(cls, name: str) -> str:
        if name.lower() not in _RULES:
            raise ValueError(f"unknown rule `{name}`; {suggest(name, _RULES)}")
        return name.lower()

    @model_validator(mode="after")
    def _factor_needs_asha(self) -> Self:
        if self.rule != "asha" and "reduction_factor" in self.model_dump(exclude_defaults=True):
            raise ValueError(f"`reduction_factor` belongs to `asha`, not to `{self.rule}`; remove one")
        return self


class Resources(Section):
    gpus: float | None = Field(None, ge=0, description="GPUs for each trial. Default: 1 where there is one.")
    cpus: float | None = Field(None, gt=0, description="CPUs for each trial, and its thread count.")
    workers: int | None = Field(None, ge=1, description="Trials at once. Default: as many as fit.")

    @field_validator("gpus", "cpus")
    @classmethod
    def _whole_above_one(cls, amount: float | None) -> float | None:
        if amount is not None and amount > 1 and amount != int(amount):
            raise ValueError(f"above 1 it must be a whole number, not {amount}")
        return amount


class TrialOptions(Section):
    timeout: float | None = Field(
        None,
        gt=0,
        description="Seconds until a trial is killed. Default: no limit, but 60 or 300 for a kernel.",
    )
    fresh_process: bool = Field(False, description="Gives each trial a process that no other has used.")
    keep: int | None = Field(
        None, ge=1, description="Keeps the files of only this many best trials, and every log. Default: all."
    )
    max_size_mb: float = Field(
        1000,
        gt=0,
        le=100_000,
        description="The most of a trial's log that is kept, and of its files that come from another node.",
    )
