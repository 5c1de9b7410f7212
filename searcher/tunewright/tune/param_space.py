"""Tune's `param_space` as a flat space, and the way between its configurations and our parameters."""

import ast
import keyword
import re
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ray.tune.search import sample

from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.space import Space, parse_expression
from tunewright.core.trial import Params
from tunewright.tune.ranges import Range, Skewed, translate_range
from tunewright_kernels.expressions import name_of, parse

_Path = tuple[Any, ...]
# A Tuner puts (this, a hash) in the place of a `sample_from`.
_SAMPLE_FROM = "__fn_ph"


@dataclass(frozen=True)
class _Slot:
    """Stands in the template where a parameter's value goes."""

    name: str
    # For a choice: each label that the space knows, with the template it stands for.
    options: list[tuple[Any, Any]] | None = None


class ParamSpace:
    def __init__(self, config: dict[str, Any], constraints: Sequence[str]) -> None:
        self._entries: dict[str, dict[str, Any]] = {}
        self._ranges: dict[str, Range] = {}
        self._constants: dict[str, Any] = {}
        # For each `sample_from`, the `when` of the choice that it is part of, or None.
        self._left_to_tune: list[str | None] = []
        # The names under which a result has their values.
        self.drawn_keys: list[str] = []
        # The names that constraints may use besides ours: `model.width` and `model/width` for `model_width`.
        self._aliases: dict[str, str] = {}
        self._template = self._translate(config, (), {})
        constraints = [self._in_own_names(text) for text in constraints]
        if not self._entries and self._left_to_tune:
            self._entries["_"] = {"choices": [None]}
        if not self._entries:
            raise InputError("has nothing to search; add a range such as `tune.uniform(0, 1)`", "param_space")
        # Each configuration is one point of `even`, so that space tells when all have been tried.
        self.even = Space(self._entries, constraints, self._constants)
        self.skewed = Space(self._entries, constraints, self._constants)
        for position, name in enumerate(self.even.names):
            if name in self._ranges and (spread := self._ranges[name].spread):
                self.skewed.domains[position] = Skewed(self.even.domains[position], spread)

    def config(self, params: Params) -> dict[str, Any]:
        """Without the constants at the top, which Tune adds and would otherwise show as searched."""
        return {key: _fill(node, params) for key, node in self._template.items() if _varies(node)}

    def params(self, config: dict[str, Any]) -> Params:
        """The parameters that `config` sets, which need not be all of them."""
        return dict(_read(self._template, config, ()))

    def varies_by_itself(self, params: Params) -> bool:
        """Whether Tune draws a part of this configuration, so that running it again is no repeat."""
        return any(when is None or _is_true(when, params) for when in self._left_to_tune)

    def _in_own_names(self, text: str) -> str:
        tree = parse_expression(text, "constraints", [*self._aliases, *self._entries, *self._constants]).tree
        aliased = [
            node for node in ast.walk(tree) if isinstance(node, ast.Name) and name_of(node) in self._aliases
        ]
        if all(node.id == self._aliases[name_of(node)] for node in aliased):
            return text
        for node in aliased:
            node.id = self._aliases[name_of(node)]
        return ast.unparse(tree)

    def _alias(self, name: str, path: _Path) -> None:
        for separator in "./":
            self._aliases.setdefault(separator.join(map(str, path)), name)

    def _translate(self, node: Any, path: _Path, when: dict[str, str]) -> Any:
        if type(node) is tuple and len(node) == 2 and isinstance(node[0], str) and node[0] == _SAMPLE_FROM:
            self.drawn_keys.append("/".join(map(str, ("config", *path))))
            self._left_to_tune.append(when.get("when"))
            return node
        if isinstance(node, dict):
            if list(node) == ["grid_search"]:
                raise InputError(
                    "a searcher cannot repeat its trials over `tune.grid_search`; write `tune.choice`, "
                    'and for every combination use Searcher("grid")',
                    _key(path),
                )
            return {key: self._translate(child, (*path, key), when) for key, child in node.items()}
        if type(node) in (list, tuple):
            return type(node)(self._translate(child, (*path, i), when) for i, child in enumerate(node))
        if not isinstance(node, sample.Domain):
            if _is_plain(node) and not when:
                self._constants[_name(path)] = node
                self._alias(_name(path), path)
            return node
        name = _name(path)
        while name in self._entries:
            name += "_"
        self._alias(name, path)
        if isinstance(node, sample.Categorical):
            return self._translate_choice(node.categories, name, path, when)
        if not isinstance(node, sample.Float | sample.Integer):
            # A Tuner takes `sample_from` out before the searcher sees the space, and draws it itself.
            raise InputError(
                f"a {type(node).__name__} cannot be searched; use a range or a choice", _key(path)
            )
        try:
            self._ranges[name] = translate_range(node)
        except InputError as error:
            raise InputError(error.message, _key(path)) from None
        self._entries[name] = self._ranges[name].spec | when
        return _Slot(name)

    def _translate_choice(self, choices: list[Any], name: str, path: _Path, when: dict[str, str]) -> _Slot:
        labels = [_label(choice, position) for position, choice in enumerate(choices)]
        self._entries[name] = {"choices": sorted(labels) if all(map(is_number, labels)) else labels} | when
        options = [
            (label, self._translate(choice, path, {"when": f"{name} == {label!r}"}))
            for label, choice in zip(labels, choices, strict=True)
        ]
        return _Slot(name, options)


def _is_true(condition: str, params: Params) -> bool:
    return parse(condition).names <= params.keys() and bool(parse(condition)(params))


def _is_plain(value: Any) -> bool:
    return value is None or type(value) in (str, bool) or (type(value) in (int, float) and is_number(value))


def _unwrap(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _label(choice: Any, position: int) -> Any:
    return _unwrap(choice) if _is_plain(_unwrap(choice)) else f"<choice {position}>"


def _name(path: _Path) -> str:
    """A name that constraints can use: `model_layers_0` for ["model"]["layers"][0]."""
    name = re.sub(r"\W", "_", "_".join(map(str, path)))
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"p_{name}"


def _key(path: _Path, root: str = "param_space") -> str:
    return ".".join(map(str, (root, *path)))


def _varies(node: Any) -> bool:
    if isinstance(node, dict):
        return any(map(_varies, node.values()))
    return any(map(_varies, node)) if type(node) in (list, tuple) else isinstance(node, _Slot)


def _fill(node: Any, params: Params) -> Any:
    if isinstance(node, dict):
        return {key: _fill(child, params) for key, child in node.items()}
    if type(node) in (list, tuple):
        return type(node)(_fill(child, params) for child in node)
    if not isinstance(node, _Slot):
        return node
    value = params[node.name]
    if node.options is None:
        return value
    # Python takes 1, 1.0 and True for equal.
    return _fill(next(option for label, option in node.options if repr(label) == repr(value)), params)


def _read(node: Any, given: Any, path: _Path) -> Iterator[tuple[str, Any]]:
    key = _key(path, "points_to_evaluate")
    if isinstance(node, dict) and isinstance(given, dict):
        for name, value in given.items():
            if name not in node:
                raise InputError(f"`{name}` is not in the space; {suggest(name, map(str, node))}", key)
            yield from _read(node[name], value, (*path, name))
    elif type(node) in (list, tuple) and isinstance(given, list | tuple) and len(node) == len(given):
        for position, (child, value) in enumerate(zip(node, given, strict=True)):
            yield from _read(child, value, (*path, position))
    elif not isinstance(node, _Slot):
        if not np.array_equal(np.asarray(node, object), np.asarray(given, object)):
            raise InputError(f"{reprlib.repr(given)} does not fit the space; leave it out", key)
    elif node.options is None:
        yield node.name, _unwrap(given)
    else:
        for label, option in node.options:
            try:
                inner = dict(_read(option, given, path))
            except InputError:
                continue
            yield from {node.name: label, **inner}.items()
            return
        hint = "" if _is_plain(given) else " (Tune hides objects from a searcher, so leave those out)"
        raise InputError(f"{reprlib.repr(given)} is not one of the choices{hint}", key)
