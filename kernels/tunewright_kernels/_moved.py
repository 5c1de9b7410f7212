"""Lets a module that has moved still be imported by the path that it had in a release."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED: dict[str, str] = {
    "arrays": "library.arrays",
    "compilation": "measurement.testbed",
    "cpu_driver": "backends.cpu_driver",
    "cuda": "backends.cuda",
    "device": "backends.device",
    "discovery": "backends.discovery",
    "drafts": "files",
    "forest": "profiles.forest",
    "measure": "measurement.testbed",
    "network": "library.network",
    "nvrtc": "backends.nvrtc",
    "opencl": "backends.opencl",
    "operands": "measurement.operands",
    "operations": "library",
    "operations.custom": "library.custom",
    "operations.gemm": "library.gemm",
    "operations.streaming": "library.streaming",
    "plan": "launching.plan",
    "recipe": "templates.recipe",
    "runtime": "library.runtime",
    "templates.gemm_cpu_rules": "templates.gemm.cpu_rules",
    "templates.gemm_cuda_recipe": "templates.gemm.cuda_recipe",
    "templates.gemm_cuda_space": "templates.gemm.cuda_space",
    "templates.gemm_pipelined_space": "templates.gemm.pipelined_space",
    "templates.gemm_recipe": "templates.gemm.recipe",
    "templates.gemm_space": "templates.gemm.space",
    "templates.gemm_workload": "templates.gemm.workload",
    "templates.streaming_data": "templates.streaming.data",
    "templates.streaming_recipe": "templates.streaming.recipe",
    "templates.streaming_space": "templates.streaming.space",
    "timing": "measurement.timing",
    "user_cache": "files",
    "vendors.installed": "vendors.routine",
    "workload": "templates.workload",
}


def forwarding(module: str, *names: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module that these names have left."""

    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(name)
        return getattr(import_module(module), name)

    return find


class Forwarder:
    """An import hook. The old path gives the very module that the new one does."""

    def __init__(self, package: str, moved: Mapping[str, str]) -> None:
        self._moved = {f"{package}.{old}": f"{package}.{new}" for old, new in moved.items()}

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._moved else None  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._moved[module.__name__])
