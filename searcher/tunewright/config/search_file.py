"""The keys of a search file."""

from typing import Any

from pydantic import Field, field_validator, model_validator

from tunewright.core.options import Resources, SearchOptions, TrialOptions
from tunewright.core.validation import Section


class SearchFile(Section):
    name: str | None = Field(None, description="Names the search. Default: the file's stem.")
    trainable: str | list[str] = Field(
        description="What is evaluated: a built-in's name, FILE.py:FUNCTION or MODULE:FUNCTION."
    )
    settings: dict[str, Any] = Field(
        default_factory=dict,
        description="The trainable's fixed inputs. `tunewright list NAME` shows a built-in's.",
    )
    files: list[str] = Field(
        default_factory=list, description="Data files and folders that a function reads."
    )
    space: dict[str, Any] = Field(
        default_factory=dict, description="The parameters. Entries replace or add to a built-in's."
    )
    constraints: list[Any] = Field(
        default_factory=list,
        description="Expressions over parameters and settings. A violation is never run.",
    )
    objective: Any = Field(None, description="The metrics to minimize or maximize. Default: the trainable's.")
    require: Any = Field(
        None, description="Expressions over results. A violation is recorded, but is never the best."
    )
    search: SearchOptions = Field(SearchOptions(), description="The strategy, and when the search ends.")
    resources: Resources = Field(Resources(), description="What each trial gets.")
    trial: TrialOptions = Field(TrialOptions(), description="Limits on one trial.")
    shapes: Any = Field(None, description="For `tunewright profile`: a level, a CSV file or a list of sizes.")
    max_profiles: int | None = Field(
        default=None,
        ge=1,
        strict=True,
        description="For `tunewright profile`: the most to keep for each operation and type.",
    )

    @model_validator(mode="before")
    @classmethod
    def _an_empty_section_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}

    @field_validator("name", mode="before", json_schema_input_type=str | float)
    @classmethod
    def _a_number_is_a_name(cls, name: Any) -> Any:
        return str(name) if isinstance(name, int | float) else name

    @field_validator("trainable", mode="before")
    @classmethod
    def _one_name_or_several(cls, value: Any) -> Any:
        names = value if isinstance(value, list) else [value]
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(f"should be a name or a list of built-in kernels, not {value!r}")
        return value

    @field_validator("files", "constraints", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_needs_no_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value
