"""The parts of a T1 problem file that can be carried over. Any other key is kept, to be named."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from tunewright.core.space import MAX_PARAMETERS


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, extra="allow", allow_inf_nan=False)

    def other_keys(self, prefix: str = "") -> Iterator[str]:
        """The keys that hold something and that no field reads, at any depth."""
        yield from (prefix + key for key, value in (self.model_extra or {}).items() if value)
        for name in type(self).model_fields:
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, _Part):
                    yield from part.other_keys(f"{prefix}{to_pascal(name)}.")


class Parameter(_Part):
    name: str
    type: str = ""
    values: Any
    default: Any = None


class Condition(_Part):
    expression: str
    parameters: Any = None


class ConfigurationSpace(_Part):
    tuning_parameters: list[Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    conditions: list[Condition] = Field(default_factory=list)


class Contents(_Part):
    name: str | None = None
    fill_type: str | None = None
    fill_value: int | float | None = None
    data_source: str | None = None


class Argument(Contents):
    type: str
    type_size: int | None = Field(None, ge=0)
    memory_type: str
    mem_type: str | None = None
    access_type: str | None = None
    size: int | str | None = None
    output: bool = False


class Reference(Contents):
    target_name: str
    validation_method: str | None = None
    validation_threshold: float | None = Field(None, ge=0)


class Kernel(_Part):
    language: str
    kernel_name: str
    kernel_file: str
    kernel_type_names: list[str] = Field(default_factory=list)
    shared_memory: int | None = Field(None, ge=0)
    compiler_options: list[str] = Field(default_factory=list)
    simulation_input: str | None = None
    global_size_type: str | None = None
    global_size: dict[str, int | str]
    local_size: dict[str, int | str]
    problem_size: int | list[int] = Field(default_factory=list)
    grid_div_x: list[int | str] | None = None
    grid_div_y: list[int | str] | None = None
    grid_div_z: list[int | str] | None = None
    arguments: list[Argument] = Field(default_factory=list)
    reference_arguments: list[Reference] = Field(default_factory=list)


class Attribute(_Part):
    name: str
    value: Any


class Strategy(_Part):
    name: str
    attributes: list[Attribute] = Field(default_factory=list)


class Budget(_Part):
    type: str
    budget_value: float = Field(gt=0)


class General(_Part):
    benchmark_name: str | None = None
    format_version: Any = None


class T1(_Part):
    general: General = General()
    configuration_space: ConfigurationSpace
    kernel_specification: Kernel
    search: Strategy | None = None
    budget: list[Budget] = Field(default_factory=list)
