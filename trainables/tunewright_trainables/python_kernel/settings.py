"""The settings of the `python_kernel` trainable."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from tunewright.core.errors import InputError
from tunewright.core.validation import Section, any_case_schema
from tunewright_trainables.kernels.measured import CACHE_MEANING, Cache
from tunewright_trainables.kernels.user_settings import Tolerance

_Expression = Annotated[Any, WithJsonSchema({"type": ["string", "number"]})]
_Device = Annotated[
    Literal["cpu", "cuda"],
    BeforeValidator(lambda value: str(value).lower()),
    WithJsonSchema(any_case_schema(["cpu", "cuda"])),
]


class PythonKernelSettings(Section):
    function: str = Field(
        description="FILE.py:FUNCTION that takes (params, **inputs), launches, and returns {output: array}."
    )
    inputs: str = Field(description="FILE.py:FUNCTION that takes (sizes, rng), and returns {input: value}.")
    reference: str | None = Field(
        None, description="FILE.py:FUNCTION that gives the expected outputs, or `none` to tune unchecked."
    )
    verify: str | None = Field(
        None, description="In place of `reference`: takes (outputs, inputs, params), and returns a bool."
    )
    sizes: dict[str, _Expression] = Field(
        default_factory=dict, description="Whole numbers by name, or expressions over those before."
    )
    tolerance: Tolerance = Field(
        Tolerance(), description="The error allowed: `atol` and `rtol`, or one number for both."
    )
    flops: _Expression | None = Field(
        None, description="An expression over the sizes, which adds the metric `gflops`."
    )
    bytes: _Expression | None = Field(
        None, description="An expression over the sizes, which adds the metric `gbps`."
    )
    dtype: str | None = Field(
        None, description="What its profiles are filed under. Default: the first floating-point input's type."
    )
    device: _Device | None = Field(
        None, description="`cpu` or `cuda`: where it runs. Default: by its inputs and its imports."
    )
    cache: Cache | None = Field(None, description=CACHE_MEANING)

    @model_validator(mode="after")
    def _checked_in_one_way(self) -> Self:
        if self.reference is None and self.verify is None:
            raise InputError(
                "is required; give FILE.py:FUNCTION, or `verify`, or write `none` to tune unchecked",
                "reference",
            )
        if self.verify and self.has_reference:
            raise InputError("takes the place of `reference`; keep one", "verify")
        return self

    @property
    def has_reference(self) -> bool:
        return str(self.reference).lower() != "none"
