"""A user's kernel as a profiles file carries it: all that it takes to run any of its profiles."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..backends.c_types import element_type
from ..backends.device import Sampler
from ..backends.dtypes import as_dtype
from ..errors import InvalidConfiguration
from ..templates.base import ARANGE, GIVEN
from ..templates.recipe import Extent, Launch, Recipe
from .forest import Record


class KernelImage(Record):
    """Unless a pixel has one channel, the channels are the last side of the shape."""

    channels: Literal[1, 2, 4] = 1
    normalized: bool = False


class KernelSampler(Record):
    filter: Literal["nearest", "linear"] = "nearest"
    address: Literal["none", "clamp", "clamp_to_edge", "repeat", "mirrored_repeat"] = "clamp_to_edge"
    normalized: bool = False


class KernelArgument(Record):
    """A buffer with a shape, or a scalar with a value, as expressions over the sizes and parameters."""

    name: str
    dtype: str
    shape: tuple[str, ...] | None = None
    value: str | None = None
    """For a vector or a struct, a list of all its numbers."""
    output: bool = False
    fill: str | None = None
    """What a buffer started with when it was checked: a number, `arange`, or `given` for a file's data."""
    members: dict[str, str] | None = None
    """The types in a struct."""
    callers_scalar: bool = False
    """Without a shape or a value, it is the caller's: this, or a buffer of any length."""
    workspace: bool = False
    local: bool = False
    constant: bool = False
    image: KernelImage | None = None
    sampler: KernelSampler | None = None

    @model_validator(mode="after")
    def _fill_fits(self) -> Self:
        if self.fill not in (None, ARANGE, GIVEN):
            try:
                self.filler()
            except (TypeError, ValueError, OverflowError):
                raise ValueError(f"the fill of {self.name} is no {self.dtype}") from None
        return self

    @property
    def is_open(self) -> bool:
        """Whether only its caller knows its length or its value."""
        return self.shape is None and self.value is None and not self.sampler

    def element(self, backend: str) -> np.dtype:
        return element_type(self.dtype, self.members, backend)

    def filler(self) -> np.generic:
        """A struct is filled by bytes."""
        dtype = as_dtype("uint8" if self.members else self.dtype)
        return dtype.type(self.fill if dtype.kind in "iu" else float(self.fill or 0))


class KernelLaunch(Record):
    entry: str
    global_size: tuple[str, ...]
    local_size: tuple[str, ...]
    arguments: tuple[str, ...]


class GeneratedSource(Record):
    params: dict[str, Any]
    source: str


class KernelSource(Record):
    source: str
    backend: str
    entry: str
    global_size: tuple[str, ...]
    local_size: tuple[str, ...]
    arguments: tuple[KernelArgument, ...]
    derived_sizes: dict[str, str] = Field(default_factory=dict)
    """The sizes that the search worked out from others."""
    launches: tuple[KernelLaunch, ...] = ()
    """If there are any, they stand in place of the entry and its sizes."""
    options: tuple[str, ...] = ()
    """The compiler's, with expressions in braces."""
    defines: dict[str, str] = Field(default_factory=dict)
    """Expressions over the sizes and parameters."""
    generated: tuple[GeneratedSource, ...] | None = None
    """If a function writes the kernel, what follows `source` for each profile."""

    @model_validator(mode="after")
    def _launches_name_arguments(self) -> Self:
        known = {argument.name for argument in self.arguments}
        if unknown := [name for launch in self.launches for name in launch.arguments if name not in known]:
            raise ValueError(f"a launch has the unknown argument {unknown[0]}")
        return self

    def recipe(self, params: Mapping[str, Any]) -> Recipe:
        defines = {
            name: int(value) if isinstance(value, bool) else str(value)
            for name, value in params.items()
            if value is not None
        }
        whole = KernelLaunch(
            entry=self.entry,
            global_size=self.global_size,
            local_size=self.local_size,
            arguments=tuple(argument.name for argument in self.arguments),
        )
        source = self.source + self._generated_for(params)
        return Recipe(
            tuple(self._launch(launch, source, defines) for launch in self.launches or [whole]),
            constants=params,
        )

    def _generated_for(self, params: Mapping[str, Any]) -> str:
        if self.generated is None:
            return ""
        for each in self.generated:
            if each.params == params:
                return each.source
        raise InvalidConfiguration(f"the generated source of {self.entry} is not recorded for {dict(params)}")

    def _launch(self, launch: KernelLaunch, source: str, defines: Mapping[str, int | str]) -> Launch:
        by_name = {argument.name: argument for argument in self.arguments}
        taken = [by_name[name] for name in launch.arguments]
        symbols = {each.name: self._extent(each) for each in self.arguments if self._is_symbol(each)}
        return Launch(
            source,
            defines,
            launch.entry,
            launch.global_size,
            launch.local_size,
            tuple(name for name in launch.arguments if name not in symbols),
            portable=False,
            passed=launch.arguments,
            options=self.options,
            formulas=self.defines,
            local_arguments={each.name: self._extent(each) for each in taken if each.local},
            images={each.name: self._extent(each) for each in taken if each.image},
            samplers={
                each.name: Sampler(each.sampler.filter, each.sampler.address, each.sampler.normalized)
                for each in taken
                if each.sampler
            },
            symbols=symbols,
        )

    def _is_symbol(self, argument: KernelArgument) -> bool:
        return argument.constant and self.backend == "cuda"

    def _extent(self, argument: KernelArgument) -> Extent:
        image = argument.image or KernelImage()
        element = argument.element(self.backend)
        return Extent(element, argument.shape or (), image.channels, image.normalized, argument.output)
