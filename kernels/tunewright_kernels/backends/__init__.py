"""The devices that kernels run on. Each backend registers here, and is imported only when it is asked for."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Backend:
    title: str
    device_class: str
    """MODULE:CLASS in this package. The module has `list_devices` too."""
    bindings: str
    """The Python package that it needs."""
    suffixes: tuple[str, ...]
    """Those of its source files, the usual one first. Its prelude is templates/sources/prelude.SUFFIX."""
    install_hint: str
    drivers: tuple[str, ...] = ()
    """Libraries of which one must load. Trying them is far quicker than importing the bindings to ask."""
    is_native: bool = False
    """Whether it is a vendor's own, and so preferred on a GPU that has several."""
    metrics: tuple[str, ...] = ()
    """What its compiler reports of a kernel."""

    def module(self) -> Any:
        return resolve_name(f"{__name__}.{self.device_class.partition(':')[0]}:")

    def open(self, info: Any) -> Any:
        return resolve_name(f"{__name__}.{self.device_class}")(info)


BACKENDS = {
    "opencl": Backend(
        "OpenCL",
        "opencl:OpenCLDevice",
        "pyopencl",
        (".cl", ".opencl"),
        "Install your GPU vendor's OpenCL driver, or PoCL to use the CPU: "
        "`sudo apt-get install pocl-opencl-icd` on Debian and Ubuntu, `sudo dnf install pocl` on Fedora, "
        "or `conda install -c conda-forge pocl`.",
    ),
    "cuda": Backend(
        "CUDA",
        "cuda:CudaDevice",
        "cupy",
        (".cu",),
        "CUDA needs an NVIDIA GPU, its driver and `pip install 'tunewright[cuda]'`.",
        drivers=("libcuda.so.1", "nvcuda.dll"),
        is_native=True,
        metrics=("registers", "spill_bytes"),
    ),
}
DEFAULT_BACKEND = "opencl"
BACKEND_OF_SUFFIX = {suffix: name for name, backend in BACKENDS.items() for suffix in backend.suffixes}


def backend_named_in(text: str) -> str | None:
    """The backend that a device's id or kind starts with."""
    return name if (name := text.partition(":")[0]) in BACKENDS else None
