"""A BLAS for the CPU. A CPU device's buffers are host memory, so nothing is copied."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..backends.device import Device
from ..errors import InvalidConfiguration
from ..templates import Template
from ..templates.gemm.strides import Strides
from .routine import Routine, blas_placements


class HostBlas(Routine):
    """The library multiplies, and NumPy applies the epilogue."""

    name: str
    takes_host_arrays = True

    def __init__(
        self,
        device: Any,
        template: Template,
        dtype: str,
        sizes: Mapping[str, int],
        strides: Strides | None = None,
    ) -> None:
        self._device, self._dtype, self._strides = device, np.dtype(dtype), strides
        self._shapes = {name: spec.shape for name, spec in template.operands(dtype, sizes).items()}
        if not (product := template.product):
            raise InvalidConfiguration(f"{self.name} has no plain sum")
        self._factors, self._output, self._relu = product.factors, product.output, product.relu
        self._transposed = [letter == "t" for letter in product.layout]
        if strides:
            blas_placements(self.name, template, dtype, sizes, strides)

    @staticmethod
    @abstractmethod
    def is_installed() -> bool: ...

    @staticmethod
    @abstractmethod
    def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> Callable[[], object]:
        """A call that does as `np.matmul`, so that getting it ready need not be timed."""

    @classmethod
    def runs_on(cls, device: Device) -> bool:
        return device.info.backend == "opencl" and device.info.type == "cpu" and cls.is_installed()

    def launch(self, arguments: Mapping[str, Any]) -> None:
        with self._on_host(arguments) as mapped, np.errstate(all="ignore"):
            out = mapped[self._output]
            read_later = (mapped[name] for name in ("addend", "bias") if name in self._shapes)
            overlaps = any(np.may_share_memory(out, array) for array in read_later)
            result = np.empty(out.shape, out.dtype) if overlaps else out
            self.matmul(*self._oriented(mapped), result)()
            self._apply_epilogue(result, mapped)
            if overlaps:
                out[...] = result

    def time_ms(self, arguments: Mapping[str, Any]) -> float:
        # Only the work is timed, as a kernel's time leaves out its launch.
        with self._on_host(arguments) as mapped, np.errstate(all="ignore"):
            out = mapped[self._output]
            multiply = self.matmul(*self._oriented(mapped), out)
            started = time.perf_counter_ns()
            multiply()
            self._apply_epilogue(out, mapped)
            return max(time.perf_counter_ns() - started, 1) / 1e6

    def compute(self, arguments: Mapping[str, Any], out: np.ndarray | None) -> np.ndarray:
        if (
            out is not None
            and out.flags.c_contiguous
            and not any(
                np.may_share_memory(out, arguments[name]) for name in self._shapes if name != self._output
            )
        ):
            result = np.asarray(out)
        else:
            result = np.empty(self._shapes[self._output], self._dtype)
        # BLAS takes no other strides.
        factors = {
            name: np.ascontiguousarray(arguments[name]).reshape(self._shapes[name]) for name in self._factors
        }
        with np.errstate(all="ignore"):  # kernels overflow silently too
            self.matmul(*self._oriented(factors), result)()
            self._apply_epilogue(result, arguments)
        if out is None:
            return result
        if not np.may_share_memory(out, result):
            out[...] = result
        return out

    def _oriented(self, arguments: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        left, right = (
            arguments[name].swapaxes(-1, -2) if transposed else arguments[name]
            for name, transposed in zip(self._factors, self._transposed, strict=True)
        )
        return left, right

    def _apply_epilogue(self, result: np.ndarray, arguments: Mapping[str, Any]) -> None:
        if (alpha := arguments.get("alpha", 1)) != 1:
            result *= alpha
        if "addend" in self._shapes:
            beta, addend = arguments["beta"], arguments["addend"]
            result += addend if beta == 1 else beta * addend
        if "bias" in self._shapes:
            result += arguments["bias"]
        if self._relu:
            np.maximum(result, 0, out=result)

    @contextmanager
    def _on_host(self, arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        with self._device.mapped({name: arguments[name] for name in self._shapes}, self._output) as memory:
            yield {**arguments, **{name: self._view(name, memory[name]) for name in self._shapes}}

    def _view(self, name: str, memory: np.ndarray) -> np.ndarray:
        shape, itemsize = self._shapes[name], self._dtype.itemsize
        if self._strides is None:
            return np.ndarray(shape, self._dtype, memory)
        offset, ld, stride = (int(elements) * itemsize for elements in self._strides.of(name))
        if name == "bias":
            return np.ndarray(shape, self._dtype, memory, offset)
        return np.ndarray((self._strides.batch, *shape), self._dtype, memory, offset, (stride, ld, itemsize))
