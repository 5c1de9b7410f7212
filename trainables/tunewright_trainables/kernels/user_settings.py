"""The settings of the `kernel` trainable."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.validation import Section, respelt

BACKENDS = {".cl": "opencl", ".opencl": "opencl", ".cu": "cuda"}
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


def _as_expressions(value: Any) -> Any:
    return value if value is None else [str(item) for item in (value if isinstance(value, list) else [value])]


class Tolerance(Section):
    atol: float | None = Field(None, ge=0)
    rtol: float | None = Field(None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _one_number_is_both(cls, data: Any) -> Any:
        return {"atol": data, "rtol": data} if is_number(data) else data


class Argument(Section):
    dtype: str | None = None
    shape: list[str] | None = None
    fill: Any = None
    range: tuple[float, float] | None = None
    file: str | None = None
    value: Any = None
    output: bool = False
    tolerance: Tolerance | None = None

    _shape_as_expressions = field_validator("shape", mode="before")(_as_expressions)

    @model_validator(mode="before")
    @classmethod
    def _a_fill_may_name_a_file(cls, data: Any) -> Any:
        data = respelt(data, cls.model_fields) if isinstance(data, dict) else data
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
        if not (fill is None or is_number(fill) or fill in FILLS):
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
    source: str
    entry: str
    includes: list[str] = Field(default_factory=list)
    sizes: dict[str, Any] = Field(default_factory=dict)
    global_size: list[str] = Field(min_length=1, max_length=3)
    local_size: list[str] = Field(min_length=1, max_length=3)
    arguments: dict[str, Argument] = Field(min_length=1)
    reference: str | None = None
    tolerance: Tolerance = Tolerance()
    flops: Any = None
    bytes: Any = None
    device: str | None = None

    _lists_of_text = field_validator("global_size", "local_size", "includes", mode="before")(_as_expressions)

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

    @property
    def is_checked(self) -> bool:
        return str(self.reference).lower() != "none"
