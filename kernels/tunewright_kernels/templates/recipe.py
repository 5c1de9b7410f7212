"""How to run one configuration on any shape, as plain data."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

import numpy as np

from ..backends import BACKENDS
from ..backends.device import Sampler
from .compiler_line import as_c, filled_in


@dataclass(frozen=True)
class Extent:
    """An array with expressions for its sides. The last three fields are an image's."""

    element: np.dtype
    shape: tuple[str, ...]
    channels: int = 1
    normalized: bool = False
    output: bool = False


@dataclass(frozen=True)
class Launch:
    """One kernel. Launches with the same source, defines and entry share one compilation."""

    source: str = field(repr=False)
    defines: Mapping[str, int | str]
    entry: str
    global_size: tuple[str, ...]
    """Work-items, as expressions; each is rounded up to a multiple of the local size."""
    local_size: tuple[int | str, ...]
    arguments: tuple[str, ...]
    """Names of sizes, scalars, workspaces and what the caller passes, in the kernel's order."""
    local_array_bytes: int = 0
    """Local memory that the source declares, so that too much is refused before compiling."""
    scratch_bytes: int = 0
    """Local memory that the launch provides, as one more argument."""
    portable: bool = True
    """Whether the source is written for the preludes, and not in one backend's own language."""
    passed: tuple[str, ...] = ()
    """Arguments that the caller passes, in a type of its own, even if a size has that name."""
    options: tuple[str, ...] = ()
    """The compiler's, with expressions in braces."""
    formulas: Mapping[str, str] = field(default_factory=dict)
    """More defines, as expressions."""
    local_arguments: Mapping[str, Extent] = field(default_factory=dict)
    """In CUDA they are no arguments, but lie one after another in dynamic shared memory."""
    images: Mapping[str, Extent] = field(default_factory=dict)
    samplers: Mapping[str, Sampler] = field(default_factory=dict)
    symbols: Mapping[str, Extent] = field(default_factory=dict)
    """CUDA's `__constant__` variables, which get what the caller passes under their names."""

    def worked_out(self, values: Mapping[str, Any]) -> "Launch":
        """With no expression left in its defines and options. Raises InvalidConfiguration."""
        if not (self.formulas or self.options):
            return self
        defines = {name: as_c(formula, values) for name, formula in self.formulas.items()}
        return replace(
            self,
            defines={**self.defines, **{name: text for name, text in defines.items() if text is not None}},
            formulas={},
            options=tuple(each for option in self.options for each in filled_in(option, values)),
        )

    def text(self, backend: str) -> str:
        """What the compiler gets. Defines are lines of source, so that no value is read as an option."""
        defines = "".join(f"#define {name} {value}\n" for name, value in sorted(self.defines.items()))
        return f"{defines}{_prelude(backend) if self.portable else ''}{self.source}"


@dataclass(frozen=True)
class Workspace:
    dtype: str
    elements: str


@dataclass(frozen=True)
class Recipe:
    """Its expressions are over the template's size names, the scalars and `compute_units`."""

    launches: tuple[Launch, ...]
    scalars: Mapping[str, str] = field(default_factory=dict)
    """int32 values, as expressions over the sizes and the scalars before them."""
    workspaces: Mapping[str, Workspace] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    """More names for the expressions."""
    repeatable: bool = False
    """A promise that it changes no input and reads nothing that an earlier run left, as the built-ins make.

    Its arguments' types are then taken on trust, and only operands that it updates in place are restored.
    """


@functools.cache
def _prelude(backend: str) -> str:
    name = f"prelude{BACKENDS[backend].suffixes[0]}"
    return (resources.files(__package__) / "sources" / name).read_text(encoding="utf-8")
