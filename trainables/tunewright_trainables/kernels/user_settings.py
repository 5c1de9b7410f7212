"""The settings of the `kernel` trainable."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.validation import Section, any_case_schema, case_folded
from tunewright_trainables.kernels.measured import CACHE_MEANING, Cache

DTYPES = (
    *("float16", "float32", "float64", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64"),
)
FILLS = ("random", "zeros", "ones", "arange")
_C_TYPES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
}
# The forms that editors allow. The validators below say what is wrong with any other.
_Expression = Annotated[Any, WithJsonSchema({"type": ["string", "number"]})]
_Dtype = Annotated[str, WithJsonSchema(any_case_schema([*DTYPES, *_C_TYPES]))]
_Fill = Annotated[
    Any,
    WithJsonSchema(
        {"anyOf": [{"enum": list(FILLS)}, {"type": ["number", "string"], "pattern": r"\.[nN][pP][yY]$"}]}
    ),
]
_Expressions = str | int | list[str | int]


def _as_expressions(value: Any) -> Any:
    return value if value is None else [str(item) for item in (value if isinstance(value, list) else [value])]


class Tolerance(Section):
    model_config = ConfigDict(json_schema_extra={"type": ["object", "number"], "minimum": 0})

    atol: float | None = Field(None, ge=0, description="The absolute error allowed.")
    rtol: float | None = Field(None, ge=0, description="The relative error allowed.")

    @model_validator(mode="before")
    @classmethod
    def _one_number_is_both(cls, data: Any) -> Any:
        return {"atol": data, "rtol": data} if is_number(data) else data


class Argument(Section):
    dtype: _Dtype | None = Field(None, description="Its type. Required unless `file` gives it.")
    shape: list[str] | None = Field(
        None, description="Makes it a buffer: expressions over sizes and parameters."
    )
    fill: _Fill | None = Field(None, description="A buffer's contents; `random` for an input.")
    range: tuple[float, float] | None = Field(None, description="For `random`: [low, high).")
    file: str | None = Field(None, description="A .npy file with its contents.")
    value: _Expression | None = Field(
        None, description="Makes it a scalar: an expression over sizes and parameters."
    )
    output: bool = Field(False, description="Whether it is checked against the reference.")
    tolerance: Tolerance | None = Field(None, description="For this output alone.")

    _shape_as_expressions = field_validator(
        "shape", mode="before", json_schema_input_type=_Expressions | None
    )(_as_expressions)

    @model_validator(mode="before")
    @classmethod
    def _a_fill_may_name_a_file(cls, data: Any) -> Any:
        data = case_folded(data, cls.model_fields) if isinstance(data, dict) else data
        if isinstance(data, dict) and str(data.get("fill")).lower().endswith(".npy") and "file" not in data:
            return data | {"file": data["fill"], "fill": None}
        return data

    @field_validator("dtype")
    @classmethod
    def _known_dtype(cls, dtype: str | None) -> str | None:
        if dtype is None:
            return None
        name = _C_TYPES.get(dtype.lower(), dtype.lower())
        if name not in DTYPES:
            raise ValueError(f"unknown type `{dtype}`; {suggest(dtype, DTYPES)}")
        return name

    @field_validator("fill")
    @classmethod
    def _known_fill(cls, fill: Any) -> Any:
        if not (fill is None or is_number(fill) or fill in (*FILLS, math.inf, -math.inf)):
            raise ValueError(f"`{fill}` is no number, .npy file or known fill; {suggest(fill, FILLS)}")
        return fill

    @model_validator(mode="after")
    def _a_scalar_or_a_buffer(self) -> Self:
        if self.dtype is None and self.file is None:
            raise InputError("is required; add it", "dtype")
        if self.value is not None and self.model_fields_set - {"dtype", "value"}:
            raise ValueError("has a `value`, so it is a scalar; give it only `dtype` beside that")
        if self.value is None and self.shape is None and self.file is None:
            raise ValueError("needs a `shape` or a `file` if it is a buffer, or a `value` if it is a scalar")
        if self.file and self.fill is not None:
            raise ValueError("has both `file` and `fill`; keep one")
        if self.range and (self.range[0] >= self.range[1] or self.fill not in (None, "random") or self.file):
            raise InputError("should be [low, high], for `fill: random`", "range")
        return self


class KernelSettings(Section):
    # `_consistent` requires it, to say what to write.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema["required"].append("reference"))

    source: str = Field(description="The .cl or .cu file.")
    entry: str = Field(description="The kernel's name in it.")
    includes: list[str] = Field(default_factory=list, description="More folders to search for headers.")
    sizes: dict[str, _Expression] = Field(
        default_factory=dict, description="Whole numbers by name, or expressions over those before."
    )
    global_size: list[str] = Field(
        min_length=1,
        max_length=3,
        description="Work-items: one to three expressions over sizes and parameters.",
    )
    local_size: list[str] = Field(
        min_length=1, max_length=3, description="Work-items in a group, in as many dimensions."
    )
    arguments: dict[str, Argument] = Field(
        min_length=1, description="The buffers and scalars by name, in the kernel's order."
    )
    reference: str | None = Field(
        None, description="FILE.py:FUNCTION that gives the expected outputs, or `none` to tune unchecked."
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
    device: str | None = Field(None, description="An id from `tunewright devices`, or part of a name.")
    cache: Cache | None = Field(None, description=CACHE_MEANING)

    _lists_of_text = field_validator(
        "global_size", "local_size", "includes", mode="before", json_schema_input_type=_Expressions
    )(_as_expressions)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.global_size) != len(self.local_size):
            raise InputError("needs as many dimensions as `global_size`; pad it with 1", "local_size")
        if self.reference is None:
            raise InputError(
                "is required; give FILE.py:FUNCTION, or write `none` to tune unchecked", "reference"
            )
        if self.is_checked and not any(argument.output for argument in self.arguments.values()):
            raise InputError("has nothing to check; mark a buffer with `output: true`", "arguments")
        return self

    def argument_expressions(self) -> Iterator[tuple[str, str]]:
        """The shapes' sides and the scalars' values, each after its key."""
        for name, argument in self.arguments.items():
            for side in argument.shape or ():
                yield f"settings.arguments.{name}.shape", side
            if argument.value is not None:
                yield f"settings.arguments.{name}.value", str(argument.value)

    @property
    def is_checked(self) -> bool:
        return str(self.reference).lower() != "none"
