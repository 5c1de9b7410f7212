"""Finds numbers typed with a comma, which YAML would read as text or as two values."""

import re
from itertools import pairwise

import yaml

from tunewright.core.errors import InputError

NUMBER_WITH_COMMA = (
    r"[-+]?[0-9]+(\.[0-9]{3})*,[0-9]+([eE][-+]?[0-9]+)?|[-+]?[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?"
)
_WHOLE_PART = re.compile(r"[-+]?(0|[1-9][0-9]*)")
_FRACTION = re.compile(r"[0-9]+([eE][-+]?[0-9]+)?")
# What nobody writes as an item of its own: the `01` of [0,01], and the `5; 1` of [0,5; 1,5].
_NO_ITEM = re.compile(r"0[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[; ] *[-+]?[0-9]+")
_COMPARISON = re.compile("[<>]|[=!]=")


def refuse_decimal_commas(node: yaml.Node) -> None:
    """Looks at this node and its children. `[0,5]` passes, as nothing tells it from two numbers."""
    if re.fullmatch(NUMBER_WITH_COMMA, _unquoted(node)):
        raise _refusal(node, node.value, "or put it in quotes if it is text")
    if isinstance(node, yaml.SequenceNode) and node.flow_style:
        _check_items(node.value)
    if isinstance(node, yaml.MappingNode) and node.flow_style:
        for (_, value), (key, rest) in pairwise(node.value):
            if _touch(value, key) and _FRACTION.fullmatch(_unquoted(key)) and rest.value == "":
                raise _refusal(value, f"{value.value},{key.value}", "or put it in quotes if it is text")


def _check_items(items: list[yaml.Node]) -> None:
    pairs = list(pairwise(items))
    touching = [_touch(*pair) for pair in pairs]
    spaced = any(
        left.end_mark.line == right.start_mark.line and not _touch(left, right) for left, right in pairs
    )
    # As in [0,5, 1,5]: spaces set the items apart, and no three stand together.
    in_twos = spaced and not any(map(all, pairwise(touching)))
    for (left, right), touch in zip(pairs, touching, strict=True):
        before, after = _unquoted(left), _unquoted(right)
        if _WHOLE_PART.fullmatch(before):
            split = _NO_ITEM.fullmatch(after) or (in_twos and _FRACTION.fullmatch(after))
        else:
            split = before[-1:].isdigit() and after[:1].isdigit() and _COMPARISON.search(before)
        if touch and split:
            raise _refusal(left, f"{before},{after}", "or put a space after the comma if these are two items")


def _unquoted(node: yaml.Node) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) and node.style is None else ""


def _touch(left: yaml.Node, right: yaml.Node) -> bool:
    """Whether nothing but the comma stands between two unquoted values."""
    return bool(_unquoted(left) and _unquoted(right)) and right.start_mark.index == left.end_mark.index + 1


def _refusal(node: yaml.Node, text: str, alternative: str) -> InputError:
    return InputError(
        f"`{text[-60:]}` looks like a number with a comma; "
        f"write a decimal point and no thousands separator, {alternative}",
        f"line {node.start_mark.line + 1}",
    )
