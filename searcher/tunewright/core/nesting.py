"""Names that reach into nested mappings: `model.width` among settings, and `eval/loss` among results."""

import copy
import re
from collections.abc import Collection, Mapping
from typing import Any


def inner_values(mapping: Mapping[Any, Any], separator: str) -> dict[str, Any]:
    """What the mappings inside `mapping` hold, at any depth, by path."""
    return {
        f"{name}{separator}{key}": value
        for name, inner in mapping.items()
        if isinstance(inner, Mapping)
        for key, value in {**inner_values(inner, separator), **inner}.items()
    }


def flattened(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """One level, with the names that Ray Tune gives nested results."""
    flat: dict[str, Any] = {}
    for name, value in metrics.items():
        if isinstance(value, Mapping) and value:
            flat = flat | {f"{name}/{key}": leaf for key, leaf in flattened(value).items()} | flat
        else:
            flat[name] = value
    return flat


class _Sectioned(dict[str, Any]):
    """Answers to both config["a"]["b"] and config["a.b"], and shows a loop only the form that was written."""

    sections: Mapping[str, Any] = {}

    def __missing__(self, key: str) -> Any:
        return self.sections[key]

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(key, self.sections.get(key, default))


def configuration(
    settings: Mapping[str, Any], params: Mapping[str, Any], groups: Collection[str] = ()
) -> dict[str, Any]:
    """What a function gets. A parameter `a.b` or `a/b` is a key of its own, and also sets `b` inside `a`.

    Where `a` is one of the space's `groups`, it is `a` that is the key.
    """
    if not (groups or any("." in name or "/" in name for name in params)):
        return copy.deepcopy({**settings, **params})
    config = copy.deepcopy({**{name: {} for name in groups}, **settings, **params})
    members = [name for name in params if "." in name and name.partition(".")[0] in groups]
    sections: dict[str, Any] = {name: config.pop(name) for name in members}
    # Outer ones first, so that `a.b` does not undo `a.b.c`.
    for name in sorted(params, key=len):
        if len(path := re.split(r"[./]", name)) > 1 and all(path):
            _assign(config if path[0] in config else sections, path, copy.deepcopy(params[name]))
    if sections:
        config = _Sectioned(config)
        config.sections = sections
    return config


def _assign(container: Any, path: list[str], value: Any) -> Any:
    """Returns the container. One that the path does not fit, such as a number, stays as it is."""
    if not path:
        return value
    step, *rest = path
    index = int(step) if step.isdecimal() else None
    if isinstance(container, dict):
        key = index if index is not None and index in container else step
        inner = container.get(key)
        # A copy, as YAML's anchors let two settings share one mapping.
        container[key] = _assign({} if inner is None else copy.copy(inner), rest, value)
    elif type(container) in (list, tuple) and index is not None and index < len(container):
        item = _assign(copy.copy(container[index]), rest, value)
        return type(container)([*container[:index], item, *container[index + 1 :]])
    return container
