"""One set of inputs for a user's function, with the check of what it returns."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunewright.core.errors import InputError, suggest
from tunewright.core.trainable import Misdescribed
from tunewright.core.trial import Params
from tunewright.core.user_code import blaming_user_code
from tunewright_kernels.errors import WrongResult
from tunewright_kernels.templates.workload import Expected, check_output
from tunewright_trainables.kernels.user_settings import Tolerance
from tunewright_trainables.kernels.user_template import RELATIVE_TOLERANCES, _typical_size
from tunewright_trainables.python_kernel import arrays

_TOLERANCES = {"complex64": 1e-4, "complex128": 1e-9} | RELATIVE_TOLERANCES


@dataclass(frozen=True)
class Functions:
    """By their settings' names."""

    function: Callable[..., Any]
    inputs: Callable[..., Any]
    reference: Callable[..., Any] | None = None
    verify: Callable[..., Any] | None = None


class Mismatch(WrongResult):
    """The outputs' names or shapes are not the reference's, which may be the fault of either."""

    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


class _Sizes(dict[str, int]):
    def __missing__(self, name: str) -> int:
        remedy = suggest(name, self) if self else "add it"
        raise InputError(f"reads the size `{name}`, which `sizes` lacks; {remedy}", "settings.inputs")


class Case:
    """Making one raises Misdescribed for any mistake that shows without a launch."""

    def __init__(
        self, functions: Functions, sizes: Mapping[str, int], tolerance: Tolerance, rng: np.random.Generator
    ) -> None:
        self._functions, self._sizes, self._tolerance = functions, sizes, tolerance
        _require_call(functions.inputs, "inputs", ["sizes", "rng"], {})
        with _blaming("inputs"):
            self.inputs = dict(_by_name(functions.inputs(_Sizes(sizes), rng), "inputs"))
        self._saved = {name: arrays.duplicate(value) for name, value in self.inputs.items()}
        self._array_names = {name for name, value in self.inputs.items() if arrays.is_array(value)}
        self._asked_for = self._sizes_named_by(functions.function)
        _require_call(functions.function, "function", ["params"], self.inputs | self._asked_for)
        if functions.verify:
            _require_call(functions.verify, "verify", ["outputs", "inputs", "params"], {})
        self._expected = self._run_reference(functions.reference) if functions.reference else {}

    @functools.cached_property
    def dtypes(self) -> list[str]:
        """Of the input arrays, the floating-point ones first."""
        names = [arrays.dtype_name(value) for value in self.inputs.values() if arrays.is_array(value)]
        return sorted(names, key=lambda name: "float" not in name and name not in _TOLERANCES)

    def restored(self) -> dict[str, Any]:
        """The inputs as they were made. Arrays keep their places and strides, and the rest are copies."""
        for name in self._array_names:
            arrays.restore(self.inputs[name], self._saved[name])
        return {
            name: value if name in self._array_names else arrays.duplicate(self._saved[name])
            for name, value in self.inputs.items()
        }

    def call(self, params: Params) -> Callable[[], Any]:
        """Good for one launch."""
        return functools.partial(self._functions.function, dict(params), **self.restored(), **self._asked_for)

    def discard(self, outputs: Any) -> None:
        for output in outputs.values() if isinstance(outputs, Mapping) else [outputs]:
            if not any(output is value for value in self.inputs.values()):
                arrays.spoil(output)

    def require_form(self, outputs: Any) -> None:
        """Raises Mismatch."""
        if not (isinstance(outputs, Mapping) and outputs):
            message = (
                f"the function should return a dict of its outputs by name, and returned {_sort(outputs)}"
            )
            raise Mismatch(message, "settings.function")
        for name, expected in self._expected.items():
            if name not in outputs:
                message = f"the reference gives `{name}`, but the function returns {_listed(outputs)}"
                raise Mismatch(message, "settings.reference")
            shape = tuple(np.shape(outputs[name]))
            is_flat = min(len(shape), expected.ndim) <= 1 and np.prod(shape) == expected.size
            if shape != expected.shape and not is_flat:
                message = f"the reference gives {name} the shape {expected.shape}, but the function {shape}"
                raise Mismatch(message, "settings.reference")
        if self._expected and (extra := [name for name in outputs if name not in self._expected]):
            message = f"the function returns {_listed(extra)}, which the reference lacks"
            raise Mismatch(message, "settings.reference")

    def check(self, outputs: Any, params: Params) -> None:
        """Raises WrongResult."""
        self.require_form(outputs)
        for name, values in self._expected.items():
            output = arrays.to_host(outputs[name])
            check_output(name, np.atleast_1d(output), self._within_tolerance(values, output.dtype.name))
        if verify := self._functions.verify:
            # Copied first, as restoring the inputs would undo a result that was written in place.
            results = {name: arrays.duplicate(value) for name, value in outputs.items()}
            try:
                verdict = verify(results, self.restored(), dict(params))
            except AssertionError as error:
                raise WrongResult(f"`verify` refused the result: {str(error).strip()}") from None
            finally:
                self.discard(results)
            if verdict is None or np.ndim(verdict):
                raise Misdescribed(f"should return True or False, not {_sort(verdict)}", "settings.verify")
            if not verdict:
                raise WrongResult("`verify` refused the result")

    def _within_tolerance(self, values: np.ndarray, output_dtype: str) -> Expected:
        if (rtol := self._tolerance.rtol) is None:
            # The output's own type counts last, or a variant could pass by rounding its result.
            dtypes = [name for name in self.dtypes if name in _TOLERANCES] or [output_dtype]
            own = _TOLERANCES.get(values.dtype.name, 0)
            rtol = own and max(own, *(_TOLERANCES.get(name, 0) for name in dtypes))
        if values.dtype.name in ("float16", "bfloat16"):
            values = values.astype(np.float32)
        if (atol := self._tolerance.atol) is None:
            atol = rtol and rtol * _typical_size(np.abs(values) if values.dtype.kind == "c" else values)
        return Expected(values, atol, rtol)

    def _sizes_named_by(self, function: Callable[..., Any]) -> dict[str, int]:
        names = inspect.signature(function).parameters
        return {name: size for name, size in self._sizes.items() if name in names and name not in self.inputs}

    def _run_reference(self, reference: Callable[..., Any]) -> dict[str, np.ndarray]:
        key, arguments = "settings.reference", self.restored() | self._sizes_named_by(reference)
        _require_call(reference, "reference", [], arguments)
        with _blaming("reference"):
            results = _by_name(reference(**arguments), "reference")
            expected = {name: arrays.to_host(value) for name, value in results.items()}
        # Freed, its memory could come back as a kernel's unwritten output.
        self._reference_results = results
        self.restored()
        if not expected:
            raise Misdescribed("returned no outputs, so nothing would be checked", key)
        for name, values in expected.items():
            if values.dtype.kind in "OSU":
                raise Misdescribed(
                    f"gives {name} as {_sort(results[name])}; return an array or a number", key
                )
            if (values != values).any():
                raise Misdescribed(f"gives NaN in {name}, which nothing matches; change the inputs", key)
        return expected


@contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        with blaming_user_code("it", f"settings.{setting}"):
            yield
    except InputError as error:
        raise Misdescribed(error.message, error.key) from None


def _sort(value: Any) -> str:
    if value is None or (isinstance(value, Mapping) and not value):
        return "nothing"
    return f"a value of type {type(value).__name__}"


def _listed(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _by_name(returned: Any, setting: str) -> Mapping[str, Any]:
    if not (isinstance(returned, Mapping) and all(isinstance(name, str) for name in returned)):
        message = f"should return a dict of arrays by name, and returned {_sort(returned)}"
        raise InputError(message, f"settings.{setting}")
    return returned


def _require_call(function: Any, setting: str, leading: list[str], named: Mapping[str, Any]) -> None:
    key = f"settings.{setting}"
    if not callable(function):
        raise Misdescribed(f"names {_sort(function)}, not a function", key)
    signature = inspect.signature(function)
    try:
        signature.bind(*leading, **named)
    except TypeError as error:
        name = getattr(function, "__name__", setting)
        raise Misdescribed(
            f"is called as {name}({', '.join([*leading, *(f'{each}=...' for each in named)])}), "
            f"but takes ({', '.join(signature.parameters)}): {error}",
            key,
        ) from None
