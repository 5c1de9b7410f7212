"""`Library.choice` for users' kernels, which may be launched without us, and so without a driver."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InvalidConfiguration, NoDeviceError, UnsupportedError
from ..expressions import parse
from ..profiles import Entry
from ..python_devices import INTERPRETED, PYTHON, Gpu, cpu_name, interpreter_name
from ..templates import TEMPLATES, Template
from .custom import CustomOperations
from .runtime import MAX_CACHED_SHAPES, Choice, callers_level


class _Unnamed(str):
    """The default type, which differs from a caller's "float32" in giving way to a kernel's only type."""


_UNNAMED = _Unnamed("float32")


class Choices(CustomOperations):
    def choice(self, operation: str | Template, *, dtype: Any = _UNNAMED, **sizes: int) -> Choice:
        """Say which configuration runs this shape. What `Library` can run is compiled, as a warm-up.

        Your own kernel needs no `dtype` if it has only one, and no size that follows from the others.
        """
        if not (entries := self._users_entries.get(operation)):
            if self._users_entries and isinstance(operation, str) and operation not in TEMPLATES:
                names = ", ".join(map(str, self._users_entries))
                raise UnsupportedError(f"{operation!r} is no built-in, nor in the file, which has {names}")
            return super().choice(operation, dtype=str(dtype) if dtype is _UNNAMED else dtype, **sizes)
        key = operation, dtype is _UNNAMED, dtype, *sizes.items()
        if (known := self._choices.get(key)) is None:
            known = self._choose_among(_of_dtype(entries, dtype), sizes)
            if len(self._choices) >= MAX_CACHED_SHAPES:
                self._choices.clear()
            self._choices[key] = known
        # A launcher may take its options out of the parameters.
        return Choice(dict(known.params), known.origin, known.index, known.reason)

    def _stored_kernel(self, name: str) -> Any:
        if (entries := self._users_entries.get(name)) and all(map(is_launched_by_python, entries)):
            raise UnsupportedError(
                f"`{name}` is a Python function; call it with `choice({name!r}, ...).params`"
            )
        return super()._stored_kernel(name)

    @cached_property
    def _choices(self) -> dict[tuple[Any, ...], Choice]:
        return {}

    @cached_property
    def _users_entries(self) -> dict[str | Template, list[Entry]]:
        entries: dict[str | Template, list[Entry]] = {}
        for entry in self._profiles.entries:
            if entry.kernel:
                entries.setdefault(entry.operation, []).append(entry)
        return entries

    def _choose_among(self, entries: Sequence[Entry], given: Mapping[str, int]) -> Choice:
        by_kind = {entry.device_kind: entry for entry in entries}
        here = self._kinds_here(entries)
        own = next((by_kind[kind] for kind in here if kind in by_kind), None)
        entry = own or max(entries, key=lambda each: _likeness(each, here))
        sizes = with_derived_sizes(entry, given)
        if own and not is_launched_by_python(own) and self._has_device:
            template = self._stored_kernel(own.operation)
            if own.dtype in template.dtypes:
                return super().choice(template, dtype=own.dtype, **sizes)
        if not (ranked := entry.rank(sizes)):
            shape = " ".join(f"{name}={size}" for name, size in sizes.items())
            rules = "; ".join(entry.constraints)
            raise InvalidConfiguration(f"no profile of {entry.operation} is allowed for {shape}, by: {rules}")
        reason = f"the best-ranked profile for {entry.device_kind}"
        choice = Choice(entry.profiles[ranked[0]], "profile", ranked[0], reason)
        return choice if own else self._borrowed(choice, entry, here)

    def _borrowed(self, choice: Choice, entry: Entry, here: Sequence[str]) -> Choice:
        lack = "no device was found"
        if here:
            lack = f"the file has no {entry.dtype} {entry.operation} profile for {here[0]}"
        reason = f"{lack}, so this one was tuned on {entry.device_kind}"
        if (entry.operation, entry.dtype) not in self._warned:
            self._warned.add((entry.operation, entry.dtype))
            warnings.warn(
                f"{reason}. It may be slow here, or not fit; `tunewright profile` tunes.",
                stacklevel=callers_level(),
            )
        return replace(choice, origin="fallback", reason=reason)

    @cached_property
    def _has_device(self) -> bool:
        try:
            return bool(self.device)
        except NoDeviceError:
            return False

    def _kinds_here(self, entries: Sequence[Entry]) -> Sequence[str]:
        """What this process's device may be filed under, the likeliest first."""
        kinds = [entry.device_kind for entry in entries]
        if not all(map(is_launched_by_python, entries)) and self._has_device:
            return self.device.kinds
        if self._wanted and (named := kinds_named(self._wanted, entries)):
            return named
        if not any(map(is_launched_by_python, entries)):
            return []
        if self._opened and self._opened.info.backend == "cuda" and any("cuda:" in kind for kind in kinds):
            return self._opened.info.kinds
        return self._python_kinds(kinds)

    def _python_kinds(self, tuned_on: Sequence[str]) -> list[str]:
        wanted, cpu = self._wanted or "", f"cpu:{cpu_name()}"
        if wanted == "cpu" or (not wanted and all(kind.startswith("cpu:") for kind in tuned_on)):
            return [cpu]
        if numbered := re.fullmatch(r"cuda(?::(\d{1,4}))?", wanted):
            gpu = Gpu.find(int(numbered[1]) if numbered[1] else None)
            return [f"cuda:{gpu.name}"] if gpu else []
        if wanted:
            return [wanted]
        interpreter, gpu = interpreter_name(), Gpu.find()
        return [*([INTERPRETED + interpreter] if interpreter else []), f"cuda:{gpu.name}" if gpu else cpu]


def is_launched_by_python(entry: Entry) -> bool:
    return bool(entry.kernel and entry.kernel.backend == PYTHON)


def kinds_named(text: str, entries: Sequence[Entry]) -> list[str]:
    """Those of the entries' kinds that it gives in full, or else by part of the device's name."""
    kinds = [entry.device_kind for entry in entries]
    if text in kinds or text in ("cpu", "cuda"):
        return [kind for kind in kinds if kind == text]
    return [kind for kind in kinds if text.lower() in kind.partition(":")[2].lower()]


def _likeness(entry: Entry, here: Sequence[str]) -> tuple[bool, bool]:
    """An interpreter's ranking says nothing of any hardware, so it is the last resort."""
    backend = entry.device_kind.partition(":")[0]
    return not entry.device_kind.startswith(INTERPRETED), any(kind.startswith(f"{backend}:") for kind in here)


def _of_dtype(entries: Sequence[Entry], dtype: Any) -> Sequence[Entry]:
    tuned = list(dict.fromkeys(entry.dtype for entry in entries))
    if dtype is _UNNAMED and len(tuned) == 1:
        return entries
    # PyTorch prefixes the names of its types.
    if (name := str(dtype).removeprefix("torch.")) not in tuned and not isinstance(dtype, str):
        name = np.dtype(dtype).name if isinstance(dtype, type) else name
    if name not in tuned:
        raise UnsupportedError(
            f"the file has {entries[0].operation} in {' and '.join(tuned)}, not {name}; pass one as `dtype`"
        )
    return [entry for entry in entries if entry.dtype == name]


def with_derived_sizes(entry: Entry, given: Mapping[str, int]) -> dict[str, int]:
    """Adds those that the search worked out from others."""
    formulas = entry.kernel.derived_sizes if entry.kernel else {}
    free = [name for name in entry.size_names if name not in formulas]
    if not set(free) <= set(given) <= set(entry.size_names):
        raise UnsupportedError(
            f"{entry.operation} takes the sizes {', '.join(free) or 'none'}; got {', '.join(given) or 'none'}"
        )
    for name, size in given.items():
        if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
            raise UnsupportedError(f"{name} must be a whole number of at least 1; got {size!r}")
    sizes = {name: int(size) for name, size in given.items()}
    for name in entry.size_names:
        if name not in sizes:
            if (size := parse(formulas[name])(sizes)) < 1 or size != int(size):
                raise UnsupportedError(f"{name} is {formulas[name]}, which is no whole number from 1: {size}")
            sizes[name] = int(size)
    return sizes
