"""YAML as plain data, read by YAML 1.2's rules: `no` is a word and `1e-5` a number."""

import logging
import re
from collections.abc import Iterator, Mapping
from itertools import count, pairwise
from pathlib import Path, PurePath
from typing import Any, ClassVar

import yaml

from tunewright.core.errors import InputError
from tunewright.formats.files import read_bytes

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
# Counted with aliases expanded, since a few lines of them can stand for gigabytes.
MAX_VALUES = 200_000
MAX_CHARACTERS = 10_000_000
MAX_INTEGER_BITS = 4_096
# No path, command or page can hold these, which a Windows path in double quotes gives by accident.
NO_TEXT = re.compile(r"[\0\ud800-\udfff]")
# Web pages put it in for a space, and YAML takes it for a letter.
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_RETYPE_SPACES = "has a no-break space, as text copied from a web page does; type an ordinary one"
_NUMBER_WITH_COMMA = r"[-+]?\d+(\.\d{3})*,\d+([eE][-+]?\d+)?|[-+]?\d{1,3}(,\d{3})+(\.\d+)?"
# Neighbours in a list that nobody means as two items: [0,01], [0,5; 1,5] and [x < 1,5].
_NO_TWO_ITEMS = r"[-+]?(0|[1-9]\d*),(0\d+([eE][-+]?\d+)?|\d+[; ] *[-+]?\d+)|(?=[^,]*[<>=])[^,]*\d,\d.*"
_TOO_DEEP = f"nests deeper than {MAX_DEPTH} levels; flatten it"
_TOO_MANY = f"holds over {MAX_VALUES:,} values, aliases expanded; use ranges"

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
            name, line = key.value, key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InputError("a list or a mapping cannot be a key; put it in quotes", f"line {line}")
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

    def choose_scalar_style(self) -> str:
        # In any other style, this line break would be read back as a space.
        return '"' if "\x85" in getattr(self.event, "value", "") else super().choose_scalar_style()


for _tag, _pattern in _SCALARS.items():
    for _resolver in (_Loader, _Dumper):
        _resolver.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_Dumper.add_implicit_resolver("!comma", re.compile(f"(?:{_NUMBER_WITH_COMMA})$"), None)
_Loader.add_constructor(
    "tag:yaml.org,2002:int", lambda _, node: int(node.value, 16 if "x" in node.value else 10)
)


def _range_of(loader: _Loader, node: Any) -> range:
    return range(*loader.construct_sequence(node))


for _tag in ("!tuple", "tag:yaml.org,2002:python/tuple"):
    _Loader.add_constructor(_tag, lambda loader, node: tuple(loader.construct_sequence(node, deep=True)))  # type: ignore[arg-type]
_Loader.add_constructor("!range", _range_of)
_Dumper.add_representer(tuple, lambda dumper, value: dumper.represent_sequence("!tuple", value, True))
_Dumper.add_representer(
    range,
    lambda dumper, value: dumper.represent_sequence("!range", [value.start, value.stop, value.step], True),
)


def read_document(path: Path) -> Any:
    content = read_bytes(path, MAX_BYTES, "use ranges in place of long lists")
    # Parsing that many values, only to count them, takes seconds.
    if max(content.count(b","), content.count(b"\n")) > MAX_VALUES:
        raise InputError(f"has over {MAX_VALUES:,} items or lines; use ranges in place of long lists")
    return parse_document(content, typed=True)


def parse_document(text: str | bytes, *, typed: bool = False) -> Any:
    """The plain data in `text`. What a person `typed` is also checked for slips that YAML allows."""
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        for node in _nodes_within_limits(root):
            if typed:
                _refuse_decimal_commas(node)
                _refuse_stray_characters(node)
        return plain(loader.construct_document(root))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if mark and mark.buffer and (at := mark.buffer.find(f":{_NO_BREAK_SPACE}", 0, mark.pointer)) >= 0:
            line = mark.buffer.count("\n", 0, at) + 1
            raise InputError(_RETYPE_SPACES, f"line {line}") from None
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
        raise InputError(_TOO_DEEP) from None
    except InputError:
        raise
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise InputError(f"holds a value that cannot be read ({error}); correct or quote it") from None


def _nodes_within_limits(root: yaml.Node) -> list[yaml.Node]:
    """Each node once, however many aliases it has."""
    pending, values, characters = [(root, 0)], 1, 0
    nodes: dict[yaml.Node, None] = {}
    while pending:
        node, depth = pending.pop()
        nodes[node] = None
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        if isinstance(node, yaml.CollectionNode):
            children = [part for pair in node.value for part in pair] if node.id == "mapping" else node.value  # type: ignore[attr-defined]
            if (values := values + len(children)) > MAX_VALUES:
                raise InputError(_TOO_MANY)
            pending += [(child, depth + 1) for child in reversed(children)]
        elif (characters := characters + len(node.value)) > MAX_CHARACTERS:
            raise InputError(f"holds over {MAX_CHARACTERS:,} characters, aliases expanded; shorten it")
    return list(nodes)


def _refuse_decimal_commas(node: yaml.Node) -> None:
    """Refuses a comma in a number, where YAML would make text or a key of it. `[0,5]` is two numbers."""
    suspects = [(node, _unquoted(node), _NUMBER_WITH_COMMA)]
    if isinstance(node, yaml.SequenceNode):
        joined = [_joined(left, right) for left, right in pairwise(node.value)]
        suspects += [(left, text, _NO_TWO_ITEMS) for left, text in zip(node.value, joined, strict=False)]
        _check_pairs(joined, node)
    if isinstance(node, yaml.MappingNode):
        for (_, left), (key, value) in pairwise(node.value):
            if value.value == "":
                suspects.append((left, _joined(left, key), r".*,\d+([eE][-+]?\d+)?"))
    for place, text, pattern in suspects:
        if "," in text and re.fullmatch(pattern, text):
            raise InputError(
                f"`{text[-60:]}` looks like a number with a comma; write a decimal point and no thousands "
                "separator, quotes round text, or a space after a comma between two items",
                f"line {place.start_mark.line + 1}",
            )


def _check_pairs(joined: list[str], node: yaml.Node) -> None:
    """`[1, 2,5]` is three numbers, though its spaces suggest two. A list of only such pairs is refused."""
    pairs = [text for text in joined if re.fullmatch(r"[-+]?\d+,\d+", text)]
    one_line = node.start_mark.line == node.end_mark.line
    in_twos = len(joined) > 1 and not any(map(all, pairwise(joined)))
    if pairs and one_line and in_twos and all(map(_unquoted, node.value)):
        if 2 * len(pairs) == len(node.value):
            raise InputError(
                f"`{pairs[0]}` looks like one number; write a decimal point, or a space after each comma",
                f"line {node.start_mark.line + 1}",
            )
        message = "warning: line %d: `%s` is read as two items; for one number, write a decimal point"
        logging.getLogger(__name__).warning(message, node.start_mark.line + 1, pairs[0])


def _unquoted(node: yaml.Node) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) and node.style is None else ""


def _joined(left: yaml.Node, right: yaml.Node) -> str:
    """The text of two unquoted values with nothing but a comma between them; else empty."""
    touch = _unquoted(left) and _unquoted(right) and right.start_mark.index == left.end_mark.index + 1
    return f"{left.value},{right.value}" if touch else ""


def _refuse_stray_characters(node: yaml.Node) -> None:
    if not isinstance(node, yaml.ScalarNode):
        return
    line = f"line {node.start_mark.line + 1}"
    if stray := NO_TEXT.search(node.value):
        raise InputError(
            f"a backslash makes the character {stray[0]!r}; use single quotes, in which it stays one", line
        )
    if node.style is None and re.search(
        f"^{_NO_BREAK_SPACE}|:{_NO_BREAK_SPACE}|{_NO_BREAK_SPACE}$", node.value
    ):
        raise InputError(_RETYPE_SPACES, line)


def dump_document(document: Any, *, compact: bool = False) -> str:
    """`compact` puts the innermost lists and mappings on one line, as people write them."""
    style = None if compact else False
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style)


def dump_inline(value: list[Any] | Mapping[str, Any]) -> str:
    """As YAML on one line."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, default_flow_style=True, width=MAX_BYTES).strip()


def plain(value: Any, key: str = "") -> Any:
    """A copy made only of what our YAML holds, so that a run can be stored without pickling."""
    return _plain(value, key, 0, count(1))


def _plain(value: Any, key: str, depth: int, counter: Iterator[int]) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    if next(counter) > MAX_VALUES:
        raise InputError(_TOO_MANY, key or None)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if type(value) is int and value.bit_length() > MAX_INTEGER_BITS:
        raise InputError(f"a whole number may have {MAX_INTEGER_BITS:,} bits; quote it if it is text", key)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        if len({isinstance(name, str) for name in value}) > 1 or None in value:
            raise InputError("mixes text keys with other keys; quote them all", key or None)
        if any(isinstance(name, tuple | range) for name in value):
            raise InputError("has a tuple as a key, which cannot be stored; use text or numbers", key or None)
        return {
            _plain(name, key, depth + 1, counter): _plain(
                item, f"{key}.{name}".lstrip("."), depth + 1, counter
            )
            for name, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        items = [_plain(item, key, depth + 1, counter) for item in value]
        return items if isinstance(value, list) else tuple(items) if isinstance(value, tuple) else value
    if isinstance(value, PurePath):
        return str(value)
    raise InputError(f"a {type(value).__name__} cannot be stored; use numbers, text, lists and mappings", key)
