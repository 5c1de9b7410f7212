"""`tune_source`'s arguments as a search, with a file in the place of each thing that YAML cannot hold."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from tunewright.config.file import with_overrides
from tunewright.config.in_memory.arguments import as_stored, by_name, described
from tunewright.config.in_memory.formulas import as_expression
from tunewright.config.in_memory.kept import KeptFiles
from tunewright.config.in_memory.keywords import sorted_keywords
from tunewright.config.in_memory.sources import code_of, declared_names, language_of, parts_of
from tunewright.core.errors import InputError, suggest
from tunewright.core.sampling import Sampler, require_a_valid_point
from tunewright.core.space import Space, parse_expression
from tunewright.formats.yaml import dump_document
from tunewright_kernels.backends import BACKENDS
from tunewright_kernels.errors import DescriptionError
from tunewright_trainables.kernels.user_functions import generated_text

SEARCH_NAME = "search.yaml"
_FUNCTIONS = ("reference", "verify", "inputs")
_FORMULAS = ("global_size", "local_size", "defines", "launches", "flops", "bytes")


class KernelInMemory:
    def __init__(
        self,
        source: Any,
        entry: str | None,
        arguments: Any,
        outputs: Any,
        language: str | None,
        keywords: Mapping[str, Any],
        folder: Path,
    ) -> None:
        """`folder` is for its files. Nothing is written yet."""
        self._kept = KeptFiles(folder)
        self._keys, self._settings = keys, settings = sorted_keywords(keywords)
        if not (keys.get("space") and isinstance(keys["space"], Mapping)):
            raise InputError('is required; give the parameters, as in {"GROUP": [32, 64]}', "space")
        if arguments is None:
            raise InputError("is required; give the kernel's arrays and numbers", "arguments")
        beside = _memory(settings.pop("constants", {}), settings.pop("shared_bytes", None))
        self._names = [*keys["space"], *settings.get("sizes", ())]
        self._write_out_formulas()
        code = self._keep_source(source, language)
        if entry is not None:
            settings["entry"] = entry
        declared = declared_names(code, str(entry), [*keys["space"], *settings.get("defines", ())])
        given = by_name(arguments, declared, str(entry))
        self._keep_arguments(given, beside, [outputs] if isinstance(outputs, str) else list(outputs))
        self._name_scalars_as_sizes()
        if not settings.keys() & {"reference", "verify"}:
            if "reference" not in keywords:
                raise InputError('is required; give a function, or "none" to tune unchecked', "reference")
            settings["reference"] = "none"
        for key in settings.keys() & _FUNCTIONS:
            if callable(settings[key]):
                settings[key] = self._kept.function(key, settings[key])
            elif ".py:" in str(settings[key]):
                settings[key] = Path(settings[key])

    def document(self) -> dict[str, Any]:
        """Its paths start at the working folder, as do those that the caller gave."""
        return self._document(self._keys, Path.cwd())

    def write(self) -> None:
        """Beside its files goes a search file of the kernel and its space, for the commands that need one."""
        folder = self._kept.folder
        keys: dict[str, Any] = {
            key: value for key, value in self._keys.items() if key in ("name", "space", "constraints")
        }
        text = dump_document(with_overrides(self._document(keys, folder.absolute()), {}))
        self._kept.text(SEARCH_NAME, text)
        self._kept.write()

    def _document(self, keys: Mapping[str, Any], start: Path) -> dict[str, Any]:
        def spelt(value: Any) -> Any:
            if not isinstance(value, Path):
                return value
            is_near = value.absolute().is_relative_to(start) or not value.is_absolute()
            return (
                os.path.relpath(value.parent.resolve() / value.name, start.resolve())
                if is_near
                else str(value)
            )

        document = {**keys, "trainable": "kernel", "settings": self._settings}
        if files := [*_listed(keys.get("files", [])), *self._kept.pickles]:
            document["files"] = files
        return _mapped(spelt, document)

    def _write_out_formulas(self) -> None:
        if "constraints" in self._keys:
            self._keys["constraints"] = self._as_text(_listed(self._keys["constraints"]), "constraints")
        for key in self._settings.keys() & _FORMULAS:
            self._settings[key] = self._as_text(self._settings[key], key)

    def _as_text(self, value: Any, key: str) -> Any:
        return _mapped(lambda each: as_expression(each, self._names, key) if callable(each) else each, value)

    def _keep_source(self, source: Any, language: str | None) -> str:
        """Gives its code, which of a generator is that of one configuration."""
        *given, last = _listed(source) or [source]
        generator = last if callable(last) else None
        parts = parts_of([*given, self._generated(generator)] if generator else source)
        code = code_of(parts)
        language = language_of(code, language)
        stems = [f"source-{at}" for at in range(1, len(parts) + 1)] if parts[1:] else ["source"]
        files = [
            self._kept.text(stem + BACKENDS[language].suffixes[0], part) if isinstance(part, str) else part
            for stem, part in zip(stems, parts[:-1] if generator else parts, strict=False)
        ]
        files += [self._kept.function("source", generator)] if generator else []
        self._settings |= {"source": files if files[1:] else files[0], "language": language}
        includes = list(map(Path, _listed(self._settings.get("includes", []))))
        if includes or "include" in code:
            self._settings["includes"] = [Path(), *includes]
        return code

    def _generated(self, generator: Callable[[dict[str, Any]], Any]) -> str:
        search = with_overrides({"trainable": "kernel", "space": self._keys["space"]}, {})
        known = set(search["space"])
        constraints = [
            text
            for text in self._keys.get("constraints", ())
            if parse_expression(text, "constraints", None).names <= known
        ]
        space = Space(search["space"], constraints)
        require_a_valid_point(space)
        point = Sampler(space).draw(Random(0))
        assert point
        try:
            return generated_text(generator, space.decode(point))
        except DescriptionError as error:
            raise InputError(str(error).removeprefix("settings.source: "), "source") from error

    def _keep_arguments(self, given: dict[str, Any], beside: dict[str, Any], outputs: list[str]) -> None:
        reference = self._settings.get("reference")
        if not (reference is None or callable(reference) or isinstance(reference, str)):
            answers = _answers(reference, given, outputs)
            outputs = outputs or list(answers)
            self._settings["reference"] = lambda **_: answers
        for name in outputs:
            if name not in given:
                raise InputError(f"`{name}` is no argument; {suggest(name, given)}", "outputs")
        self._settings["arguments"] = arguments = {}
        # A buffer may have the name of a constant, which the kernel's own variable fixes.
        renamed = {name + "_" * (name in beside): value for name, value in given.items()}
        for name, value in (renamed | beside).items():
            keys = described(name, value, self._kept, output=name in outputs)
            keys |= {"file": Path(keys["file"])} if "file" in keys else {}
            arguments[name] = self._as_text(keys, f"arguments.{name}")
        is_checked = any(callable(self._settings.get(key)) for key in ("reference", "verify"))
        if is_checked and not any(keys.get("output") for keys in arguments.values()):
            raise InputError(f"is required; name the arrays to check, of: {', '.join(given)}", "outputs")

    def _name_scalars_as_sizes(self) -> None:
        """An expression may then use a whole number that is passed to the kernel."""
        used: set[str] = set()

        def note_names(value: Any) -> None:
            if isinstance(value, str):
                used.update(re.findall(r"\w+", value))

        settings, arguments = self._settings, self._settings["arguments"]
        launches = [each for each in _listed(settings.get("launches")) if isinstance(each, Mapping)]
        _mapped(note_names, [settings.get(key) for key in _FORMULAS if key != "launches"])
        _mapped(note_names, [[each.get("global_size"), each.get("local_size")] for each in launches])
        _mapped(note_names, [[keys.get("shape"), keys.get("value")] for keys in arguments.values()])
        _mapped(note_names, self._keys.get("constraints"))
        sizes = {
            name: keys["value"]
            for name, keys in arguments.items()
            if name in used and name not in self._names and type(keys.get("value")) is int
        }
        if sizes:
            settings["sizes"] = sizes | dict(settings.get("sizes", {}))
        for name in sizes:
            arguments[name]["value"] = name


def _memory(constants: Any, shared_bytes: Any) -> dict[str, Any]:
    """The arguments that a CUDA kernel does not list."""
    if not isinstance(constants, Mapping):
        raise InputError("should be a dict of arrays by the name of their variable", "constants")
    arguments = {name: {"data": value, "constant": True} for name, value in constants.items()}
    if shared_bytes is not None:
        arguments["shared_bytes"] = {"dtype": "uint8", "shape": [shared_bytes], "local": True}
    return arguments


def _answers(reference: Any, arguments: Mapping[str, Any], outputs: list[str]) -> dict[str, np.ndarray]:
    """The expected outputs, given by name, in the arguments' order with None for the rest, or alone."""
    if isinstance(reference, list | tuple):
        if len(reference) != len(arguments):
            raise InputError(
                f"lists {len(reference)} values for {len(arguments)} arguments; write None for each input",
                "reference",
            )
        reference = dict(zip(arguments, reference, strict=True))
    elif not isinstance(reference, Mapping):
        if len(outputs) != 1:
            raise InputError("should be a function, or a dict of the expected outputs", "reference")
        reference = {outputs[0]: reference}
    for name in reference:
        if name not in arguments:
            raise InputError(f"`{name}` is no argument; {suggest(name, arguments)}", "reference")
    return {name: as_stored(np.asarray(value)) for name, value in reference.items() if value is not None}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(change, part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(change, part) for part in value]
    return change(value)
