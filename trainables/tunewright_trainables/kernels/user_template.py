"""A user's kernel in the form of the built-in ones, so that it is checked and timed as they are."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.parameters import is_number
from tunewright.core.space import parse_expression
from tunewright_kernels.backends import BACKEND_OF_SUFFIX
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.errors import InvalidConfiguration, UnsupportedError
from tunewright_kernels.expressions import ExpressionError, parse
from tunewright_kernels.profiles import KernelArgument, KernelSource
from tunewright_kernels.templates import Operand, TuningSpace
from tunewright_kernels.templates.base import ARANGE, GIVEN, ConfigurableTemplate
from tunewright_kernels.templates.recipe import Recipe
from tunewright_kernels.templates.workload import Expected, Workload
from tunewright_trainables.kernels.user_settings import DTYPES, Argument, KernelSettings

RELATIVE_TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-9}
_NAMED_FILLS: dict[Any, int] = {"zeros": 0, "ones": 1}
_SAMPLE_ELEMENTS = 100_000


def evaluate(text: Any, sizes: Mapping[str, Any], key: str) -> Any:
    try:
        value = parse_expression(str(text), key, list(sizes))(sizes)
    except ExpressionError as error:
        raise InputError(f"{error}; correct it", key) from None
    if not is_number(value):
        raise InputError(f"should be a number, not {value!r}", key)
    return value


class UserTemplate(ConfigurableTemplate):
    def __init__(
        self,
        settings: KernelSettings,
        source: str,
        data: Mapping[str, Path],
        reference: Callable[..., Any] | None = None,
    ) -> None:
        self._settings, self._source, self._data, self._reference = settings, source, data, reference
        self._stored = {
            name: _describe_file(path, f"settings.arguments.{name}.file") for name, path in data.items()
        }
        self._dtypes = {
            name: arg.dtype or self._stored[name].dtype for name, arg in settings.arguments.items()
        }
        outputs = [name for name, argument in settings.arguments.items() if argument.output]
        self.name = settings.entry
        self.size_names = tuple(settings.sizes)
        self.dtypes = (self._dtypes[next(iter(outputs or settings.arguments))],)
        self._asked_for = [name for name in _named_parameters(reference) if name not in settings.arguments]
        used = (parse_expression(text, key, None).names for key, text in settings.argument_expressions())
        self.data_names = frozenset(self._asked_for).union(*used).difference(settings.sizes)

    def check_dtype(self, dtype: str, info: DeviceInfo | None = None) -> None:
        if info and "float64" in self._dtypes.values() and "float64" not in info.dtypes:
            raise UnsupportedError(f"{info.name} lacks float64; use float32")

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        """The search file has all of it."""
        return TuningSpace()

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        return self.description.recipe(params)

    @cached_property
    def description(self) -> KernelSource:
        """All that it takes to run the kernel, which a profiles file carries."""
        settings, arguments = self._settings, []
        for name, argument in settings.arguments.items():
            stored = name in self._stored and argument.shape is None
            shape = list(map(str, self._stored[name].shape)) if stored else argument.shape
            value = None if argument.value is None else str(argument.value)
            arguments.append(
                KernelArgument(
                    name=name,
                    dtype=self._dtypes[name],
                    shape=shape,
                    value=value,
                    output=argument.output,
                    fill=self._fill(name),
                )
            )
        return KernelSource(
            source=self._source,
            backend=BACKEND_OF_SUFFIX[Path(settings.source).suffix.lower()],
            entry=settings.entry,
            global_size=settings.global_size,
            local_size=settings.local_size,
            arguments=arguments,
            derived_sizes={name: size for name, size in settings.sizes.items() if isinstance(size, str)},
        )

    def _fill(self, name: str) -> str | None:
        """As text, which keeps an infinity and all 64 bits in JSON."""
        argument = self._settings.arguments[name]
        if argument.file:
            return GIVEN
        if argument.fill in (None, "random", ARANGE):
            return ARANGE if argument.fill == ARANGE else None
        try:
            return str(np.dtype(self._dtypes[name]).type(_filler(argument, self._dtypes[name])).item())
        except (OverflowError, ValueError):
            raise InputError(
                f"does not fit {self._dtypes[name]}; use another type", f"settings.arguments.{name}.fill"
            ) from None

    def _evaluate(self, text: Any, sizes: Mapping[str, int], key: str) -> Any:
        try:
            return evaluate(text, {**(self.data_values or {}), **sizes}, key)
        except InputError as error:
            raise self._refusal(error.message, key) from None

    def _refusal(self, message: str, key: str) -> Exception:
        """What is wrong with one configuration does not end the search."""
        if self.data_values is None:
            return InputError(message, key)
        return InvalidConfiguration(f"{key}: {message}")

    def operands(self, dtype: str, sizes: Mapping[str, int]) -> dict[str, Operand]:
        arguments = self._settings.arguments
        buffers = [
            name
            for name, argument in arguments.items()
            if argument.value is None and self.can_work_out(*argument.shape or ())
        ]
        return {name: Operand(self._shape(name, sizes), self._dtypes[name]) for name in buffers}

    def _shape(self, name: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
        key, texts, stored = (
            f"settings.arguments.{name}.shape",
            self._settings.arguments[name].shape,
            self._stored.get(name),
        )
        if texts is None and stored:
            return stored.shape
        shape = tuple(math.ceil(self._evaluate(text, sizes, key)) for text in texts or ())
        if min(shape, default=1) < 1:
            raise self._refusal(f"comes to {list(shape)}; every side must be at least 1", key)
        if stored and math.prod(shape) != math.prod(stored.shape):
            raise self._refusal(
                f"comes to {list(shape)}, but the file holds {list(stored.shape)}; match them", key
            )
        return shape

    def scalars(self, sizes: Mapping[str, int]) -> dict[str, np.generic]:
        scalars = {}
        for name, argument in self._settings.arguments.items():
            if argument.value is not None and self.can_work_out(str(argument.value)):
                key, dtype = f"settings.arguments.{name}.value", np.dtype(self._dtypes[name])
                value = self._evaluate(argument.value, sizes, key)
                if dtype.kind != "f" and not (
                    value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
                ):
                    raise self._refusal(f"{value} does not fit {dtype}; use another type", key)
                scalars[name] = dtype.type(value)
        return scalars

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        arguments, operands, scalars = (
            self._settings.arguments,
            self.operands(dtype, sizes),
            self.scalars(sizes),
        )
        inputs = {}
        # Those that the configuration shapes are drawn last, so that the others are alike for all.
        for name in sorted(operands, key=self._is_shaped_by_parameters):
            argument, spec = arguments[name], operands[name]
            if name in self._data:
                inputs[name] = np.ascontiguousarray(np.load(self._data[name]), spec.dtype).reshape(spec.shape)
            elif argument.fill is not None or argument.range or not argument.output:
                inputs[name] = _generate(argument, spec, rng)
        outputs: dict[str, Expected | None] = {name: None for name in operands if arguments[name].output}
        if self._reference:
            given = {
                name: np.array(inputs[name]) if name in inputs else np.zeros(spec.shape, spec.dtype)
                for name, spec in operands.items()
            }
            known = {**(self.data_values or {}), **sizes}
            given |= {name: known[name] for name in self._asked_for if name in known}
            results = self._reference(**given, **{name: scalar.item() for name, scalar in scalars.items()})
            if not isinstance(results, Mapping) or set(results) != set(outputs):
                found = list(results) if isinstance(results, Mapping) else f"a {type(results).__name__}"
                raise InputError(
                    f"should return a dict of the outputs {list(outputs)}, and returned {found}",
                    "settings.reference",
                )
            outputs = {
                name: self._expected(name, np.asarray(results[name]), operands[name]) for name in outputs
            }
        return Workload(inputs, outputs, scalars, *self.work(sizes))

    def _is_shaped_by_parameters(self, name: str) -> bool:
        return any(self.data_names & parse(side).names for side in self._settings.arguments[name].shape or ())

    def work(self, sizes: Mapping[str, int]) -> tuple[int | None, int | None]:
        """The operations and the bytes of one run, where the user gave them."""
        flops, moved = self._settings.flops, self._settings.bytes
        return (
            int(evaluate(flops, sizes, "settings.flops")) if flops else None,
            int(evaluate(moved, sizes, "settings.bytes")) if moved else None,
        )

    def _expected(self, name: str, values: np.ndarray, spec: Operand) -> Expected:
        key = "settings.reference"
        if values.size != math.prod(spec.shape) or (
            min(values.ndim, len(spec.shape)) > 1 and values.shape != spec.shape
        ):
            raise InputError(f"gives {name} the shape {values.shape}, not {spec.shape}; correct one", key)
        if np.isnan(values).any():
            raise InputError(f"gives NaN in {name}, which nothing matches; set the inputs' `range`", key)
        tolerances = [self._settings.arguments[name].tolerance, self._settings.tolerance]
        rtol = next(
            (t.rtol for t in tolerances if t and t.rtol is not None), RELATIVE_TOLERANCES.get(spec.dtype, 0)
        )
        atol = next((t.atol for t in tolerances if t and t.atol is not None), None)
        return Expected(
            np.ascontiguousarray(values), rtol * _typical_size(values) if atol is None else atol, rtol
        )


def _named_parameters(function: Callable[..., Any] | None) -> list[str]:
    parameters = inspect.signature(function).parameters.values() if function else ()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]


def _typical_size(values: np.ndarray) -> float:
    """A fixed absolute tolerance would pass anything where all the outputs are tiny."""
    sample = np.abs(values.reshape(-1)[:: max(1, values.size // _SAMPLE_ELEMENTS)].astype(np.float64))
    sample = sample[(sample > 0) & np.isfinite(sample)]
    return float(np.median(sample)) if sample.size else 0.0


def _describe_file(path: Path, key: str) -> Operand:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{path} cannot be read ({error}); save an array of numbers with np.save", key
        ) from None
    if array.dtype.name not in DTYPES or not array.size:
        raise InputError(f"holds {array.size} {array.dtype} values; save some of {', '.join(DTYPES)}", key)
    return Operand(array.shape, array.dtype.name)


def _filler(argument: Argument, dtype: str) -> float:
    number: Any = _NAMED_FILLS.get(argument.fill, argument.fill)
    return number if np.dtype(dtype).kind == "f" else int(number)


def _generate(argument: Argument, spec: Operand, rng: np.random.Generator) -> np.ndarray:
    if argument.fill == "arange":
        return np.arange(math.prod(spec.shape)).astype(spec.dtype).reshape(spec.shape)
    if argument.fill not in (None, "random"):
        return np.full(spec.shape, _filler(argument, spec.dtype), spec.dtype)
    if np.dtype(spec.dtype).kind == "f":
        low, high = argument.range or (0, 1)
        return rng.uniform(low, high, spec.shape).astype(spec.dtype)
    low, high = argument.range or (0, 100)
    return rng.integers(int(low), int(high), spec.shape, np.dtype(spec.dtype).type)
