"""The keys of a search file."""

from typing import Any

from pydantic import Field, field_validator, model_validator

from tunewright.core.options import Resources, SearchOptions, TrialOptions
from tunewright.core.validation import Section


class SearchFile(Section):
    name: str | None = None
    trainable: str | list[str]
    settings: dict[str, Any] = Field(default_factory=dict)
    files: list[str] = Field(default_factory=list)
    space: dict[str, Any] = Field(default_factory=dict)
    constraints: list[Any] = Field(default_factory=list)
    objective: Any = None
    require: Any = None
    search: SearchOptions = SearchOptions()
    resources: Resources = Resources()
    trial: TrialOptions = TrialOptions()
    shapes: Any = None
    max_profiles: int | None = Field(default=None, ge=1, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _an_empty_section_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}

    @field_validator("name", mode="before")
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

    @field_validator("files", "constraints", mode="before")
    @classmethod
    def _one_needs_no_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value
