"""The settings of the `kernel` trainable."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.validation import Section, any_case_pattern, case_folded
from tunewright_kernels.backends.c_types import MEMBER, VECTORS
from tunewright_kernels.backends.signatures import OPENCL_TYPES
from tunewright_kernels.templates.compiler_line import PLACEHOLDER
from tunewright_trainables.kernels.measured import CACHE_MEANING, Cache

DTYPES = (
    *("float16", "float32", "float64", "int8", "int16", "int32", "int64"),
    *("uint8", "uint16", "uint32", "uint64", "bfloat16"),
)
FILLS = ("random", "zeros", "ones", "arange")
_C_TYPES = {name: dtype for name, (dtype, lanes) in OPENCL_TYPES.items() if lanes == 1}
_IMAGE_DTYPES = ("float16", "float32", "int8", "int16", "int32", "uint8", "uint16", "uint32")
# A define that is one of these is meant as it stands: C's types, and its numbers with a suffix.
_C_TEXT = re.compile(rf"(unsigned )?({'|'.join(OPENCL_TYPES)}|long long)|-?[\d.]+(e-?\d+)?[fFuUlL]{{1,3}}")
# The forms that editors allow. The validators below say what is wrong with any other.
_Expression = Annotated[Any, WithJsonSchema({"type": ["string", "number"]})]
_Dtype = Annotated[
    str | dict[str, str],
    WithJsonSchema(
        {
            "anyOf": [
                {"enum": list(DTYPES)},
                {"type": "string", "pattern": any_case_pattern(dict.fromkeys([*DTYPES, *OPENCL_TYPES]))},
                {"type": "object"},
            ]
        }
    ),
]
_Value = Annotated[Any, WithJsonSchema({"type": ["string", "number", "array", "object"]})]
_Define = Annotated[Any, WithJsonSchema({"type": ["string", "number", "boolean", "null"]})]
_Fill = Annotated[
    Any,
    WithJsonSchema(
        {"anyOf": [{"enum": list(FILLS)}, {"type": ["number", "string"], "pattern": r"\.[nN][pP][yY]$"}]}
    ),
]
_Expressions = str | int | list[str | int]


def _as_expressions(value: Any) -> Any:
    return value if value is None else [str(item) for item in (value if isinstance(value, list) else [value])]


def _type_name(given: str) -> str:
    name = _C_TYPES.get(given.lower(), given.lower())
    if name not in (*DTYPES, *VECTORS):
        raise ValueError(f"unknown type `{given}`; {suggest(given, DTYPES)}")
    return name


def _member_type(given: str) -> str:
    if not (member := MEMBER.fullmatch(given.replace(" ", ""))):
        raise ValueError(f"`{given}` is no member's type; write one such as float32, float4 or int32[3]")
    return _type_name(member["type"]) + (f"[{member['count']}]" if member["count"] else "")


def _flat(value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for each in value for text in _flat(each)]
    # Expressions have no name for infinity, but read a number that is too large as one.
    return [re.sub(r"(?i)^([+-]?)\.?inf(inity)?$", r"\g<1>1e999", str(value))]


class Sampler(Section):
    filter: Literal["nearest", "linear"] = Field("nearest", description="How it reads between pixels.")
    address: Literal["none", "clamp", "clamp_to_edge", "repeat", "mirrored_repeat"] = Field(
        "clamp_to_edge", description="How it reads outside the image."
    )
    normalized: bool = Field(False, description="Whether coordinates run from 0 to 1.")


class Tolerance(Section):
    model_config = ConfigDict(json_schema_extra={"type": ["object", "number"], "minimum": 0})

    atol: float | None = Field(None, ge=0, description="The absolute error allowed.")
    rtol: float | None = Field(None, ge=0, description="The relative error allowed.")

    @model_validator(mode="before")
    @classmethod
    def _one_number_is_both(cls, data: Any) -> Any:
        return {"atol": data, "rtol": data} if is_number(data) else data


class Argument(Section):
    dtype: _Dtype | None = Field(
        None,
        description="Its type, also by C's name such as `uint` or `float4`, or a struct's types by member. "
        "Required unless `file` gives it.",
    )
    shape: list[str] | None = Field(
        None, description="Makes it a buffer: expressions over sizes and parameters."
    )
    fill: _Fill | None = Field(None, description="A buffer's contents; `random` for an input.")
    range: tuple[float, float] | None = Field(None, description="For `random`: [low, high).")
    file: str | None = Field(None, description="A .npy file with its contents.")
    value: _Value | None = Field(
        None, description="Makes it a scalar: an expression over sizes and parameters."
    )
    output: bool = Field(False, description="Whether it is checked against the reference.")
    tolerance: Tolerance | None = Field(None, description="For this output alone.")
    workspace: bool = Field(False, description="Whether only the launches use it, and no caller.")
    local: bool = Field(False, description="Whether it is local memory; in CUDA, dynamic shared memory.")
    constant: bool = Field(
        False, description="Whether it is constant memory; in CUDA, the `__constant__` variable of its name."
    )
    image: bool | Literal["normalized"] = Field(
        False, description="Whether it is an OpenCL image; `normalized` if its integers are read as 0 to 1."
    )
    sampler: Sampler | None = Field(None, description="Makes it an OpenCL sampler.")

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
    def _known_dtype(cls, dtype: Any) -> Any:
        if dtype == {}:
            raise ValueError("a struct needs members; write {NAME: TYPE, ...}")
        if isinstance(dtype, dict):
            return {name: _member_type(given) for name, given in dtype.items()}
        return None if dtype is None else _type_name(dtype)

    @field_validator("fill")
    @classmethod
    def _known_fill(cls, fill: Any) -> Any:
        if not (fill is None or is_number(fill) or fill in (*FILLS, math.inf, -math.inf)):
            raise ValueError(f"`{fill}` is no number, .npy file or known fill; {suggest(fill, FILLS)}")
        return fill

    @model_validator(mode="after")
    def _a_scalar_or_a_buffer(self) -> Self:
        said = {name for name in self.model_fields_set if getattr(self, name) is not None}
        said -= {name for name in said if getattr(self, name) is False}
        if self.sampler:
            if said != {"sampler"}:
                raise ValueError("is a `sampler`; give it nothing beside that")
            return self
        if self.dtype is None and self.file is None:
            raise InputError("is required; add it", "dtype")
        if self.value is not None and said - {"dtype", "value", "constant"}:
            raise ValueError("has a `value`, so it is a scalar; give it only `dtype` beside that")
        if self.local and (others := said - {"dtype", "shape", "local"}):
            raise ValueError(f"is `local`, so it cannot have `{min(others)}`; remove one")
        for pair in (
            ("workspace", "output"),
            ("workspace", "file"),
            ("constant", "output"),
            ("constant", "workspace"),
            ("constant", "image"),
        ):
            if said.issuperset(pair):
                raise ValueError(f"has both `{pair[0]}` and `{pair[1]}`; keep one")
        if self.is_open and (needing := said - {"dtype", "constant"}):
            raise ValueError(f"has `{min(needing)}`, so it needs a `shape`")
        if isinstance(self.dtype, dict):
            self._check_struct()
        elif isinstance(self.value, dict) or (isinstance(self.value, list) and self.dtype not in VECTORS):
            raise InputError(f"should be one expression, as its type is {self.dtype}", "value")
        if self.image and self.dtype and VECTORS.get(str(self.dtype), [self.dtype])[0] not in _IMAGE_DTYPES:
            raise InputError(f"an image holds one of {', '.join(_IMAGE_DTYPES)}", "dtype")
        if self.file and self.fill is not None:
            raise ValueError("has both `file` and `fill`; keep one")
        if self.range and (self.range[0] >= self.range[1] or self.fill not in (None, "random") or self.file):
            raise InputError("should be [low, high], for `fill: random`", "range")
        return self

    def _check_struct(self) -> None:
        members = list(self.dtype or ())
        if isinstance(self.value, dict) and set(self.value) != set(members):
            raise InputError(f"should have the members {', '.join(members)}", "value")
        if self.fill not in (None, "random", "zeros", 0):
            raise InputError("structs are `random` or `zeros`; give others by `inputs`", "fill")

    @property
    def is_open(self) -> bool:
        """Whether the `inputs` function decides its length, or its value."""
        return self.shape is None and self.value is None and not (self.file or self.sampler)

    @property
    def formula(self) -> str | None:
        """Its value as one expression: a list for a vector or a struct."""
        value = (
            [self.value[name] for name in self.dtype or ()] if isinstance(self.value, dict) else self.value
        )
        if isinstance(value, list):
            return f"[{', '.join(_flat(value))}]"
        return None if value is None else _flat(value)[0]


class LaunchSettings(Section):
    entry: str = Field(description="The kernel's name.")
    global_size: list[str] = Field(min_length=1, max_length=3, description="Work-items.")
    local_size: list[str] = Field(min_length=1, max_length=3, description="Work-items in a group.")
    arguments: list[str] | None = Field(None, description="Their names in the kernel's order. Default: all.")

    _lists_of_text = field_validator(
        "global_size", "local_size", "arguments", mode="before", json_schema_input_type=_Expressions
    )(_as_expressions)

    @model_validator(mode="after")
    def _dimensions_agree(self) -> Self:
        if len(self.global_size) != len(self.local_size):
            raise InputError("needs as many dimensions as `global_size`; pad it with 1", "local_size")
        return self


def _requiring_one_of(*choices: list[str]) -> dict[str, Any]:
    return {"anyOf": [{"required": keys} for keys in choices]}


class KernelSettings(Section):
    # `_consistent` requires these, to say what to write.
    model_config = ConfigDict(
        json_schema_extra={
            "allOf": [
                _requiring_one_of(["reference"], ["verify"]),
                _requiring_one_of(["entry", "global_size", "local_size"], ["launches"]),
            ]
        }
    )

    source: str | list[str] = Field(
        min_length=1,
        description="The .cl or .cu file, a list of files, or FILE.py:FUNCTION that gets the parameters.",
    )
    language: Literal["opencl", "cuda"] | None = Field(
        None, description="Needed only where the source's name or its function does not show it."
    )
    entry: str | None = Field(None, description="The kernel's name in it. Required without `launches`.")
    name: str | None = Field(None, description="What its profiles are filed under. Default: the first entry.")
    options: list[str] = Field(
        default_factory=list,
        description="For the compiler. Braces hold expressions over sizes and parameters.",
    )
    defines: dict[str, _Define] = Field(
        default_factory=dict, description="Macros by name: expressions over sizes and parameters."
    )
    includes: list[str] = Field(default_factory=list, description="More folders to search for headers.")
    sizes: dict[str, _Expression] = Field(
        default_factory=dict, description="Whole numbers by name, or expressions over those before."
    )
    global_size: list[str] | None = Field(
        None,
        min_length=1,
        max_length=3,
        description="Work-items: one to three expressions over sizes and parameters.",
    )
    local_size: list[str] | None = Field(
        None, min_length=1, max_length=3, description="Work-items in a group, in as many dimensions."
    )
    launches: list[LaunchSettings] | None = Field(
        None, min_length=1, description="Timed together, in place of `entry`, `global_size` and `local_size`."
    )
    inputs: str | None = Field(
        None, description="FILE.py:FUNCTION that gets `sizes` and `rng`, and gives arguments by name."
    )
    arguments: dict[str, Argument] = Field(
        min_length=1, description="The buffers and scalars by name, in the kernel's order."
    )
    reference: str | None = Field(
        None, description="FILE.py:FUNCTION that gives the expected outputs, or `none` to tune unchecked."
    )
    verify: str | None = Field(
        None,
        description="FILE.py:FUNCTION that says from `outputs`, `inputs` and `params` if a run is right.",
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
        "global_size", "local_size", "includes", "options", mode="before", json_schema_input_type=_Expressions
    )(_as_expressions)

    @field_validator("language", mode="before")
    @classmethod
    def _in_any_case(cls, language: Any) -> Any:
        return language.lower() if isinstance(language, str) else language

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in ("entry", "global_size", "local_size"):
            if self.launches and getattr(self, key):
                raise InputError("belongs in each of `launches`; move it there", key)
            if not (self.launches or getattr(self, key)):
                raise InputError("is required; add it", key)
        if len(self.global_size or ()) != len(self.local_size or ()):
            raise InputError("needs as many dimensions as `global_size`; pad it with 1", "local_size")
        if self.reference is None and self.verify is None:
            raise InputError(
                "is required; give FILE.py:FUNCTION here or as `verify`, or write `none` to tune unchecked",
                "reference",
            )
        if (self.is_checked or self.verify) and not any(each.output for each in self.arguments.values()):
            raise InputError("has nothing to check; mark a buffer with `output: true`", "arguments")
        for name, argument in self.arguments.items():
            if argument.is_open and not self.inputs:
                raise InputError(
                    "needs a `shape` or a `file` if it is a buffer, or a `value` if it is a scalar",
                    f"arguments.{name}",
                )
        for name in self.defines:
            if not (name.isidentifier() and name.isascii()):
                raise InputError("is no name for a C macro; use letters, digits and _", f"defines.{name}")
        self._check_launches()
        return self

    def _check_launches(self) -> None:
        unused = {name for name, argument in self.arguments.items() if not argument.constant}
        for key, launch in self.keyed_launches():
            for name in launch.arguments or ():
                if name not in self.arguments:
                    remedy = suggest(name, self.arguments)
                    raise InputError(
                        f"unknown argument `{name}`; {remedy}", f"{key.removeprefix('settings.')}.arguments"
                    )
            unused.difference_update(self.arguments if launch.arguments is None else launch.arguments)
        if forgotten := [name for name in self.arguments if name in unused and self.arguments[name].output]:
            raise InputError("is an output that no launch takes; add it to one", f"arguments.{forgotten[0]}")

    def keyed_launches(self) -> list[tuple[str, LaunchSettings]]:
        if self.launches:
            return [(f"settings.launches.{place}", launch) for place, launch in enumerate(self.launches)]
        fields = {"entry": self.entry, "global_size": self.global_size, "local_size": self.local_size}
        return [("settings", LaunchSettings.model_validate(fields))]

    @property
    def sources(self) -> list[str]:
        return [self.source] if isinstance(self.source, str) else self.source

    @property
    def formulas(self) -> dict[str, str]:
        """The defines as expressions. One without a value is 1, as on a compiler's line."""
        texts = {name: "1" if value is None else str(value) for name, value in self.defines.items()}
        return {
            name: repr(text) if not text or (_C_TEXT.fullmatch(text) and text not in self.sizes) else text
            for name, text in texts.items()
        }

    def compiler_expressions(self) -> Iterator[tuple[str, str]]:
        """Each after its key."""
        for name, formula in self.formulas.items():
            yield f"settings.defines.{name}", formula
        for option in self.options:
            for formula in PLACEHOLDER.findall(option):
                yield "settings.options", formula

    def argument_expressions(self) -> Iterator[tuple[str, str]]:
        """The shapes' sides and the scalars' values, each after its key."""
        for name, argument in self.arguments.items():
            for side in argument.shape or ():
                yield f"settings.arguments.{name}.shape", side
            if argument.formula is not None:
                yield f"settings.arguments.{name}.value", argument.formula

    @property
    def is_checked(self) -> bool:
        """Whether it has a reference."""
        return str(self.reference).lower() != "none"
