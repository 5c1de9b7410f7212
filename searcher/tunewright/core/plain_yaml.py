"""YAML as plain data, read by YAML 1.2's rules: `no` is a word and `1e-5` a number."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any, ClassVar

import yaml

from tunewright.core.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
# Counted with aliases expanded, since a few lines of them can stand for gigabytes.
MAX_VALUES = 200_000

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]+)*|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict] = {}  # type: ignore[misc]

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise InputError(
                    f"`{name}` is given twice, first on line {lines[name]}; keep one", f"line {line}"
                )
            lines[name] = line
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes the text that either version of YAML would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _tag, _pattern in _SCALARS.items():
    for _resolver in (_Loader, _Dumper):
        _resolver.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda _, node: int(node.value, 16 if "x" in node.value else 10)
)


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES:,} bytes; use ranges in place of long lists")
    return parse_document(content)


def parse_document(text: str | bytes) -> Any:
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _refuse_oversize(root)
        return plain(loader.construct_document(root))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        hint = (
            "indent with spaces"
            if "\\t" in str(error.problem)
            else "check the indentation, brackets and quotes"
        )
        raise InputError(
            f"not valid YAML ({error.problem}); {hint}", f"line {mark.line + 1}" if mark else None
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"is not text ({str(error).splitlines()[0]}); save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"nests deeper than {MAX_DEPTH} levels; flatten it") from None
    except InputError:
        raise
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"holds a value that cannot be read ({error}); correct or quote it") from None


def _refuse_oversize(root: yaml.Node) -> None:
    pending, count = [(root, 0)], 1
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.CollectionNode):
            children = [part for pair in node.value for part in pair] if node.id == "mapping" else node.value  # type: ignore[attr-defined]
            if (count := count + len(children)) > MAX_VALUES:
                raise InputError(f"holds over {MAX_VALUES:,} values, aliases expanded; use ranges")
            pending += [(child, depth + 1) for child in children]


def dump_document(document: Any, *, compact: bool = False) -> str:
    """`compact` puts the innermost lists and mappings on one line, as people write them."""
    style = None if compact else False
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style)


def plain(value: Any, key: str = "") -> Any:
    """A copy made only of what YAML and JSON hold, so that a run can be stored without pickling."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        if len({isinstance(name, str) for name in value}) > 1 or None in value:
            raise InputError("mixes text keys with other keys; quote them all", key or None)
        return {plain(name, key): plain(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, key) for item in value]
    if isinstance(value, PurePath):
        return str(value)
    raise InputError(f"a {type(value).__name__} cannot be stored; use numbers, text, lists and mappings", key)
