"""A T1 file's arguments, and their expected results, as the `arguments` of the `kernel` trainable."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tunewright.config.t1.data import DataModule
from tunewright.config.t1.schema import Argument, Contents, Kernel, Reference
from tunewright.core.errors import InputError
from tunewright.core.space import parse_expression
from tunewright_kernels.expressions import ExpressionError

_TYPE = re.compile(r"(?P<element>u?int(8|16|32|64)|bool|half|float|double)(?P<lanes>2|4|8|16)?")
_DTYPES = {"bool": "uint8", "half": "float16", "float": "float32", "double": "float64"}


class ArgumentTranslation:
    def __init__(
        self,
        kernel: Kernel,
        sizes: Mapping[str, int],
        parameters: Collection[str],
        notes: list[str],
        data: DataModule | None,
        *,
        spelt: Callable[[int | str], str],
        located: Callable[[str], str],
    ) -> None:
        """`spelt` gives a size in our names, and `located` a file's path from the search file."""
        self._kernel, self._sizes, self._parameters, self._notes = kernel, sizes, parameters, notes
        self._data, self._spelt, self._located = data, spelt, located
        self._is_cuda = kernel.language.lower() == "cuda"
        self._arguments: dict[str, dict[str, Any]] = {}

    def arguments(self) -> dict[str, dict[str, Any]]:
        names = {}
        for position, argument in enumerate(self._kernel.arguments):
            name = argument.name or f"argument_{position}"
            forms = [argument]
            if self._is_cuda and (argument.mem_type or "").lower() == "constant":
                # Kernel Tuner fills the variable of that name, and passes a buffer too.
                forms.insert(0, argument.model_copy(update={"memory_type": "Symbol"}))
            for form in forms:
                names[argument.name] = own = self._unused(name)
                try:
                    self._arguments[own] = self._argument(own, form)
                except InputError as error:
                    self._notes.append(f"Argument `{own}`: left out: {error.message}")
        if size := self._kernel.shared_memory:
            self._arguments[self._unused("shared_memory")] = {
                "dtype": "uint8",
                "shape": [size],
                "local": True,
            }
        for reference in self._kernel.reference_arguments:
            try:
                self._expect(names.get(reference.target_name, reference.target_name), reference)
            except InputError as error:
                self._notes.append(f"ReferenceArguments: left out `{reference.target_name}`: {error.message}")
        if self._data and self._data.expected:
            for name in self._arguments.keys() - self._data.expected:
                self._arguments[name].pop("output", None)
        return self._arguments

    def _unused(self, name: str) -> str:
        while name in self._arguments or name in self._parameters:
            name += "_"
        return name

    def _argument(self, name: str, argument: Argument) -> dict[str, Any]:
        kind = argument.memory_type.lower()
        if kind not in ("scalar", "vector", "local", "symbol"):
            raise InputError(f"there is no {argument.memory_type} memory")
        memory = {"local": {"local": True}, "symbol": {"constant": True}}.get(kind, {})
        if kind == "scalar" or (kind == "symbol" and argument.size is None):
            return self._scalar(name, argument) | memory
        if argument.size is None:
            raise InputError("it has no Size")
        dtype, lanes = _element(argument)
        known = [*self._sizes, *self._parameters]
        size = parse_expression(self._spelt(argument.size), name, known).text
        shape = [int(size) if size.isdecimal() else size, *([lanes] if lanes > 1 else [])]
        buffer: dict[str, Any] = {"dtype": dtype, "shape": shape}
        if kind == "local":
            return buffer | memory
        if argument.mem_type and argument.mem_type.lower() != "constant":
            self._notes.append(f"Argument `{name}`: is an ordinary buffer, not {argument.mem_type} memory")
        # To KTT a buffer is writable by default. Kernel Tuner's files mark their outputs.
        marked = any(each.output for each in self._kernel.arguments)
        access = argument.access_type or ("ReadOnly" if marked else "ReadWrite")
        is_output = kind == "vector" and (argument.output or access in ("WriteOnly", "ReadWrite"))
        return buffer | self._contents(name, argument, buffer) | ({"output": True} if is_output else memory)

    def _scalar(self, name: str, argument: Argument) -> dict[str, Any]:
        dtype, lanes = _element(argument)
        if argument.type == "custom":
            self._notes.append(f"Argument `{name}`: is {lanes} bytes of zeros; list the struct's members")
            return {"dtype": {"bytes": f"uint8[{lanes}]"}, "value": {"bytes": [0] * min(lanes, 1000)}}
        if argument.fill_value is None:
            raise InputError("it has no FillValue")
        if lanes == 1:
            return {"dtype": dtype, "value": argument.fill_value}
        return {"dtype": argument.type, "value": [argument.fill_value] * lanes}

    def _contents(self, name: str, argument: Argument, buffer: Mapping[str, Any]) -> dict[str, Any]:
        kind, value = argument.fill_type or "Constant", argument.fill_value
        if argument.type == "custom" and kind != "BinaryRaw" and (value or kind != "Constant"):
            self._notes.append(f"Argument `{name}`: is bytes of zeros; list the struct's members")
            return {"fill": "zeros"}
        if kind == "Constant":
            return {"fill": value or "zeros"}
        if kind == "Generator" and (argument.data_source or "").strip() == "i":
            return {"fill": "arange"}
        if kind == "Random":
            # KTT draws between 0 and FillValue.
            return {"fill": "random"} | ({"range": sorted([0, value])} if value and value != 1 else {})
        try:
            self._module().inputs[name] = self._array(argument, buffer)
        except InputError as error:
            self._notes.append(f"Argument `{name}`: random in place of {kind}: {error.message}")
            return {"fill": "random"}
        return {}

    def _expect(self, name: str, reference: Reference) -> None:
        target = self._arguments.get(name, {})
        if "shape" not in target or target.keys() & {"local", "constant"}:
            raise InputError("it is no buffer")
        self._module().expected[name] = self._array(reference, target)
        target["output"] = True
        if (threshold := reference.validation_threshold) is not None:
            method = reference.validation_method or "SideBySideComparison"
            is_relative = method == "SideBySideRelativeComparison"
            target["tolerance"] = {"atol": 0 if is_relative else threshold, "rtol": threshold * is_relative}
            if method == "AbsoluteDifference":
                self._notes.append(f"Argument `{name}`: the threshold holds for each element, not their sum")

    def _module(self) -> DataModule:
        if not self._data:
            raise InputError("its data needs a Python file, which `--to` writes")
        return self._data

    def _array(self, contents: Contents, buffer: Mapping[str, Any]) -> str:
        """As a Python expression."""
        kind, source, dtype = contents.fill_type or "Constant", contents.data_source, buffer["dtype"]
        if kind == "BinaryRaw" and source:
            return self._module().read(self._located(source), dtype)
        if not (kind == "Constant" or (kind == "Generator" and source)):
            raise InputError(f"{kind} data cannot be made; give it by `inputs` or `reference`")
        sides = (parse_expression(str(side), "Size", list(self._sizes)) for side in buffer["shape"])
        try:
            count = math.prod(math.ceil(side(self._sizes)) for side in sides)
        except (ExpressionError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"its Size is no number ({error})") from None
        if kind == "Constant":
            return f"np.full({count}, {contents.fill_value or 0!r}, {dtype!r})"
        return self._module().generated(str(source), dtype, count)


def _element(argument: Argument) -> tuple[str, int]:
    """The type of the numbers in one element, and their count. A struct is its bytes."""
    if argument.type == "custom":
        if not argument.type_size:
            raise InputError("it has no TypeSize")
        return "uint8", argument.type_size
    if not (parts := _TYPE.fullmatch(argument.type)):
        raise InputError(f"there is no type {argument.type}")
    return _DTYPES.get(parts["element"], parts["element"]), int(parts["lanes"] or 1)
