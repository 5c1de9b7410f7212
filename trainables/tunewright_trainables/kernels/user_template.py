"""A user's kernel in the form of the built-in ones, so that it is checked and timed as they are."""

import math
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.space import parse_expression
from tunewright_kernels.backends import BACKEND_OF_SUFFIX
from tunewright_kernels.backends.c_types import STRUCT, VECTORS, as_array, as_scalar, stored_lanes
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.backends.dtypes import is_bfloat16
from tunewright_kernels.errors import DescriptionError, InvalidConfiguration, UnsupportedError
from tunewright_kernels.expressions import ExpressionError
from tunewright_kernels.profiles.kernel_source import (
    GeneratedSource,
    KernelArgument,
    KernelLaunch,
    KernelSource,
)
from tunewright_kernels.templates import Operand, TuningSpace
from tunewright_kernels.templates.base import GIVEN, ConfigurableTemplate
from tunewright_kernels.templates.recipe import Recipe
from tunewright_kernels.templates.workload import Expected, Workload
from tunewright_trainables.kernels.user_arguments import describe_argument, describe_file, generate
from tunewright_trainables.kernels.user_functions import (
    Function,
    call,
    generated_text,
    named_parameters,
    takes_any_keyword,
    verifier,
)
from tunewright_trainables.kernels.user_settings import DTYPES, KernelSettings

RELATIVE_TOLERANCES = {"bfloat16": 2e-2, "float16": 1e-2, "float32": 1e-4, "float64": 1e-9}
# Headers are joined to the source, so the compiler needs no folders.
INCLUDE_OPTION = re.compile(r"(?:-I|--include-path=)\s*(\S+)")
_SAMPLE_ELEMENTS = 100_000
_INFINITIES = (math.inf, -math.inf)


def evaluate(text: Any, sizes: Mapping[str, Any], key: str) -> Any:
    try:
        value = parse_expression(str(text), key, list(sizes))(sizes)
    except ExpressionError as error:
        raise InputError(f"{error}; correct it", key) from None
    numbers = [value]
    if key.endswith(".value"):
        numbers = [
            each for each in (value if isinstance(value, list) else numbers) if each not in _INFINITIES
        ]
    if not all(map(is_number, numbers)):
        raise InputError(f"should be a number, not {value!r}", key)
    return value


class UserTemplate(ConfigurableTemplate):
    def __init__(
        self,
        settings: KernelSettings,
        source: str,
        data: Mapping[str, Path],
        reference: Function | None = None,
        *,
        inputs: Function | None = None,
        verify: Function | None = None,
        generator: Function | None = None,
        backend: str | None = None,
    ) -> None:
        """What `generator` writes follows `source`. The settings name the backend, unless it is given."""
        self._settings, self._source, self._data, self._reference = settings, source, data, reference
        self._inputs, self._verify, self._generator = inputs, verify, generator
        self.backend = self._backend = (
            backend or settings.language or BACKEND_OF_SUFFIX[Path(settings.sources[-1]).suffix.lower()]
        )
        self._stored = {
            name: describe_file(path, f"settings.arguments.{name}.file") for name, path in data.items()
        }
        self._arguments = {name: self._describe(name) for name in settings.arguments}
        outputs = [each for each in self._arguments.values() if each.output]
        self.name = settings.name or settings.keyed_launches()[0][1].entry
        self.size_names = tuple(settings.sizes)
        # A profile is filed under a type of NumPy's.
        numeric = (each.dtype for each in (*outputs, *self._arguments.values()) if each.dtype in DTYPES)
        self.dtypes = (next(numeric, "uint8"),)
        self._asked_for = [name for name in named_parameters(reference) if name not in settings.arguments]
        used = (self._names_in(name) for name, each in self._arguments.items() if not each.local)
        self.data_names = frozenset(self._asked_for).union(*used).difference(settings.sizes)
        self.reads_its_data = bool(settings.inputs)
        # The latest answers of `inputs` and `reference`, which all configured copies share.
        self._remembered: dict[str, tuple[str, Any]] = {}

    def _describe(self, name: str) -> KernelArgument:
        given, key = self._settings.arguments[name], f"settings.arguments.{name}"
        if given.dtype is None and name in self._stored and self._stored[name].dtype == STRUCT:
            raise InputError("is required for structs; write {NAME: TYPE, ...}", f"{key}.dtype")
        argument = describe_argument(name, given, self._stored.get(name), self._backend)
        if not argument.sampler:
            argument.element(self._backend)  # so that NumPy knows bfloat16
        names = {
            each for side in given.shape or () for each in parse_expression(side, f"{key}.shape", None).names
        }
        if names.isdisjoint(self.open_names):
            return argument
        if given.output or given.workspace or given.local or given.image or given.constant:
            raise InputError(
                "only a plain input can take its shape from `inputs`; use a size", f"{key}.shape"
            )
        return argument.model_copy(update={"shape": None, "fill": GIVEN})

    @property
    def open_names(self) -> list[str]:
        """The arguments that `inputs` must give. The shapes of its arrays may use those that are scalars."""
        arguments = self._settings.arguments
        return [name for name in arguments if arguments[name].is_open and name not in self._settings.sizes]

    def _names_in(self, name: str) -> set[str]:
        argument, key = self._arguments[name], f"settings.arguments.{name}"
        texts = [(side, "shape") for side in argument.shape or ()] + [(argument.value, "value")]
        return {
            each
            for text, part in texts
            if text
            for each in parse_expression(text, f"{key}.{part}", None).names
        }

    def is_guarded(self, name: str) -> bool:
        return not self._arguments[name].constant

    def check_dtype(self, dtype: str, info: DeviceInfo | None = None) -> None:
        if (
            info
            and any(each.dtype == "float64" for each in self._arguments.values())
            and "float64" not in info.dtypes
        ):
            raise UnsupportedError(f"{info.name} lacks float64; use float32")

    def space(self, info: DeviceInfo, dtype: str, sizes: Mapping[str, int] | None = None) -> TuningSpace:
        """The search file has all of it."""
        return TuningSpace()

    def recipe(self, params: Mapping[str, Any], dtype: str) -> Recipe:
        if not self._generator:
            return self.description.recipe(params)
        generated = GeneratedSource(params=dict(params), source=generated_text(self._generator, params))
        return self.description.model_copy(update={"generated": (generated,)}).recipe(params)

    @cached_property
    def description(self) -> KernelSource:
        """All that it takes to run the kernel, which a profiles file carries."""
        settings = self._settings
        launches = [
            KernelLaunch(
                **dict(each)
                | {"arguments": list(settings.arguments) if each.arguments is None else each.arguments}
            )
            for _, each in settings.keyed_launches()
        ]
        return KernelSource(
            source=self._source,
            backend=self._backend,
            entry=launches[0].entry,
            global_size=launches[0].global_size,
            local_size=launches[0].local_size,
            arguments=list(self._arguments.values()),
            derived_sizes={name: size for name, size in settings.sizes.items() if isinstance(size, str)},
            launches=launches if settings.launches else (),
            options=[option for option in settings.options if not INCLUDE_OPTION.fullmatch(option)],
            defines=settings.formulas,
        )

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
        return {
            name: Operand(self._shape(name, sizes), self._type_of(name), guarded=self.is_guarded(name))
            for name, argument in self._arguments.items()
            if argument.shape is not None and not argument.local and self.can_work_out(*argument.shape)
        }

    def _type_of(self, name: str) -> Any:
        argument = self._arguments[name]
        return argument.element(self._backend) if argument.members else argument.dtype

    def _shape(self, name: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
        key, stored = f"settings.arguments.{name}.shape", self._stored.get(name)
        shape = tuple(
            math.ceil(self._evaluate(text, sizes, key)) for text in self._arguments[name].shape or ()
        )
        if min(shape, default=1) < 1:
            raise self._refusal(f"comes to {list(shape)}; every side must be at least 1", key)
        if stored and math.prod(shape) != math.prod(stored.shape):
            raise self._refusal(
                f"comes to {list(shape)}, but the file holds {list(stored.shape)}; match them", key
            )
        return shape

    def scalars(self, sizes: Mapping[str, int]) -> dict[str, np.generic]:
        scalars = {}
        for name, argument in self._arguments.items():
            if argument.value is not None and self.can_work_out(argument.value):
                key = f"settings.arguments.{name}.value"
                value = self._evaluate(argument.value, sizes, key)
                try:
                    scalars[name] = as_scalar(value, argument.element(self._backend))
                except ValueError as error:
                    raise self._refusal(f"{error}; use another type", key) from None
        return scalars

    def workload(self, dtype: str, sizes: Mapping[str, int], rng: np.random.Generator) -> Workload:
        arguments, operands = self._settings.arguments, self.operands(dtype, sizes)
        problem = repr((dict(sizes), rng.bit_generator.state))
        inputs, scalars = self._from_function(problem, sizes, operands, rng.spawn(1)[0])
        scalars |= self.scalars(sizes)
        # Those that the configuration shapes are drawn last, so that the others are alike for all.
        order = sorted(
            operands, key=lambda name: (arguments[name].workspace, bool(self._parameters_in(name)))
        )
        for name in (name for name in order if name not in inputs):
            argument, spec = arguments[name], operands[name]
            if name in self._data:
                inputs[name] = self._from_file(name, spec)
            elif argument.fill is not None or argument.range or not (argument.output or argument.workspace):
                inputs[name] = generate(argument, spec.shape, np.dtype(spec.dtype), rng)
        outputs: dict[str, Expected | None] = {name: None for name in operands if arguments[name].output}
        numbers = {name: _plain(scalar) for name, scalar in scalars.items()}
        if self._reference:
            outputs |= self._expectations(problem, sizes, operands, inputs, numbers)
        shown = {name: array for name, array in inputs.items() if not arguments[name].workspace} | numbers
        verify = verifier(self._verify, shown) if self._verify else None
        return Workload(inputs, outputs, scalars, *self.work(sizes), verify=verify)

    def _parameters_in(self, name: str) -> set[str]:
        return self._names_in(name) & self.data_names

    def _recall(self, role: str, key: str, make: Function) -> Any:
        if self._remembered.get(role, (None,))[0] != key:
            self._remembered.pop(role, None)
            self._remembered[role] = key, make()
        return self._remembered[role][1]

    def _from_file(self, name: str, spec: Operand) -> np.ndarray:
        array, dtype = np.load(self._data[name]), np.dtype(spec.dtype)
        try:
            return (as_array if dtype.names else np.ascontiguousarray)(array, dtype).reshape(spec.shape)
        except (TypeError, ValueError) as error:
            raise DescriptionError(f"settings.arguments.{name}.file: {error}") from None

    def _from_function(
        self,
        problem: str,
        sizes: Mapping[str, int],
        operands: Mapping[str, Operand],
        rng: np.random.Generator,
    ) -> tuple[dict[str, np.ndarray], dict[str, np.generic]]:
        """The arrays and the scalars that `inputs` gives."""
        if not (function := self._inputs):
            return {}, {}
        key = "settings.inputs"
        given = self._recall(key, problem, lambda: call(key, function, dict(sizes), rng))
        if not isinstance(given, Mapping):
            raise DescriptionError(f"{key}: should return a dict of arguments, and returned {given!r:.60}")
        for name in given:
            if name not in self._arguments:
                raise DescriptionError(
                    f"{key}: gives `{name}`, which is no argument; {suggest(name, self._arguments)}"
                )
        arrays, scalars = {}, {}
        for name, argument in self._arguments.items():
            try:
                if name not in given:
                    if argument.is_open:
                        raise ValueError(
                            "is missing; return it, or give that argument a `shape` or a `value`"
                        )
                elif argument.local or argument.workspace or argument.sampler or name in self._data:
                    raise ValueError("has a file, or is no input; leave it out")
                elif argument.value is not None:
                    scalar = as_scalar(given[name], argument.element(self._backend))
                    if scalar != (own := self.scalars(sizes)[name]):
                        raise ValueError(f"is {scalar}, and its `value` is {own}; remove one")
                elif self._is_scalar(name, given[name]):
                    scalars[name] = as_scalar(given[name], argument.element(self._backend))
                else:
                    arrays[name] = self._as_input(name, given, sizes, operands.get(name))
            except ValueError as error:
                raise DescriptionError(f"{key}: `{name}` {error}") from None
        return arrays, scalars

    def _is_scalar(self, name: str, value: Any) -> bool:
        declared = self._settings.arguments[name]
        return declared.is_open and np.ndim(value) == (self._arguments[name].dtype in VECTORS)

    def _as_input(
        self, name: str, given: Mapping[str, Any], sizes: Mapping[str, int], spec: Operand | None
    ) -> np.ndarray:
        argument, sides = self._arguments[name], self._settings.arguments[name].shape
        if argument.dtype in VECTORS:
            array = as_array(given[name], np.dtype(VECTORS[argument.dtype][0]))
            if array.shape[-1:] != (lanes := stored_lanes(argument.dtype, self._backend),):
                raise ValueError(f"has the shape {list(array.shape)}, whose last side should be {lanes}")
            return array
        array = as_array(given[name], argument.element(self._backend))
        if not spec and sides is None:
            return array
        if spec:
            shape = spec.shape
        else:
            known = {
                each: np.asarray(given[each]).item()
                for each in self.open_names
                if np.size(given.get(each, ())) == 1
            }
            key = f"settings.arguments.{name}.shape"
            shape = tuple(math.ceil(self._evaluate(side, {**known, **sizes}, key)) for side in sides or ())
            shape += array.shape[-1:] if self._settings.arguments[name].dtype in list(VECTORS) else ()
        if not _has_shape(array, shape):
            raise ValueError(
                f"has the shape {list(array.shape)}, and the argument has {list(shape)}; match them"
            )
        return array.reshape(shape)

    def _expectations(
        self,
        problem: str,
        sizes: Mapping[str, int],
        operands: Mapping[str, Operand],
        inputs: Mapping[str, np.ndarray],
        numbers: Mapping[str, Any],
    ) -> dict[str, Expected]:
        """The reference gets what it names, and for `**others` all arguments that a caller would pass."""
        reference, arguments = self._reference, self._arguments
        assert reference
        named, takes_all = named_parameters(reference), takes_any_keyword(reference)
        taken = [
            name
            for name, each in arguments.items()
            if name in named or (takes_all and not (each.local or each.workspace or each.sampler))
        ]
        outputs = [name for name in operands if arguments[name].output]

        def start_of(name: str) -> Any:
            if name in inputs:
                return np.array(inputs[name])
            return (
                np.zeros(operands[name].shape, operands[name].dtype)
                if name in operands
                else numbers.get(name)
            )

        def ask() -> dict[str, Expected]:
            known = {**(self.data_values or {}), **sizes}
            asked = {name: known[name] for name in self._asked_for if name in known}
            results = reference(**{name: start_of(name) for name in taken}, **asked)
            if not isinstance(results, Mapping) or set(results) != set(outputs):
                found = list(results) if isinstance(results, Mapping) else f"a {type(results).__name__}"
                raise InputError(
                    f"should return a dict of the outputs {outputs}, and returned {found}",
                    "settings.reference",
                )
            return {name: self._expected(name, np.asarray(results[name]), operands[name]) for name in outputs}

        shaping = [
            name
            for name in arguments
            if name in (*taken, *outputs) or (name in inputs and not arguments[name].workspace)
        ]
        read = set(self._asked_for).union(*map(self._parameters_in, shaping))
        values = {name: value for name, value in (self.data_values or {}).items() if name in read}
        return self._recall("reference", f"{problem}{values}", ask)

    def work(self, sizes: Mapping[str, int]) -> tuple[int | None, int | None]:
        """The operations and the bytes of one run, where the user gave them."""
        flops, moved = self._settings.flops, self._settings.bytes
        return (
            int(evaluate(flops, sizes, "settings.flops")) if flops else None,
            int(evaluate(moved, sizes, "settings.bytes")) if moved else None,
        )

    def _expected(self, name: str, values: np.ndarray, spec: Operand) -> Expected:
        key = "settings.reference"
        if not _has_shape(values, spec.shape):
            raise InputError(f"gives {name} the shape {values.shape}, not {spec.shape}; correct one", key)
        if members := (dtype := np.dtype(spec.dtype)).names:
            if set(values.dtype.names or ()) != set(members):
                raise InputError(f"should give {name} as structs with the members {', '.join(members)}", key)
            specs = {each: Operand(spec.shape + dtype[each].shape, dtype[each].base.name) for each in members}
            values = values.reshape(spec.shape)
            return Expected(
                values, members={each: self._expected(name, values[each], specs[each]) for each in members}
            )
        values = values.astype(np.float32) if is_bfloat16(values.dtype) else values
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


def _has_shape(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Either may be flat."""
    return array.size == math.prod(shape) and (min(array.ndim, len(shape)) <= 1 or array.shape == shape)


def _plain(scalar: Any) -> Any:
    """A Python number, a vector's array, or NumPy's struct."""
    if names := scalar.dtype.names:
        return scalar["lanes"].copy() if names == ("lanes",) else scalar
    return scalar.item()


def _typical_size(values: np.ndarray) -> float:
    """A fixed absolute tolerance would pass anything where all the outputs are tiny."""
    sample = np.abs(values.reshape(-1)[:: max(1, values.size // _SAMPLE_ELEMENTS)].astype(np.float64))
    sample = sample[(sample > 0) & np.isfinite(sample)]
    return float(np.median(sample)) if sample.size else 0.0
