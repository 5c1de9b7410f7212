"""How to run one configuration on any shape, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Launch:
    """One kernel. Launches with the same source, defines and entry share one compilation."""

    source: str = field(repr=False)
    defines: Mapping[str, int | str]
    entry: str
    global_size: tuple[str, ...]
    """Work-items, as expressions; each is rounded up to a multiple of the local size."""
    local_size: tuple[int, ...]
    arguments: tuple[str, ...]
    """Names of sizes, scalars, operands and workspaces, in the kernel's order."""
    local_array_bytes: int = 0
    """Local memory that the source declares, so that too much is refused before compiling."""
    scratch_bytes: int = 0
    """Local memory that the launch provides, as one more argument."""


@dataclass(frozen=True)
class Workspace:
    dtype: str
    elements: str


@dataclass(frozen=True)
class Recipe:
    """Its expressions are over the template's size names and the scalars."""

    launches: tuple[Launch, ...]
    scalars: Mapping[str, str] = field(default_factory=dict)
    """int32 values, as expressions over the sizes and the scalars before them."""
    workspaces: Mapping[str, Workspace] = field(default_factory=dict)
