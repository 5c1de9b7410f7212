"""Describes the built-in trainables, without TensorFlow, a device or data."""

from collections.abc import Iterator
from typing import Any

from tunewright.config.schema import Schema, section_schema, types_of
from tunewright.core.errors import InputError, suggest
from tunewright_trainables.kernels.devices import device_info
from tunewright_trainables.kernels.family import Family
from tunewright_trainables.registry import built_in_names, outline_of, template_names
from tunewright_trainables.summaries import SUMMARIES

_TYPE_NAMES = {"string": "text", "boolean": "true | false", "object": "mapping"}


def describe_built_in(name: str) -> dict[str, Any]:
    if name.lower() not in built_in_names():
        raise InputError(f"`{name}` is no built-in; {suggest(name, built_in_names())}")
    name = name.lower()
    outline = outline_of(name)
    record: dict[str, Any] = {
        "name": name,
        "summary": SUMMARIES[name],
        "settings": [
            setting | {"searchable": setting["name"] in outline.searchable}
            for setting in _settings(section_schema(outline.settings))
        ],
        "space": dict(outline.space),
        "constraints": [],
        "space_note": outline.space_note,
        "objective": dict(outline.objective),
        "objective_note": outline.objective_note,
    }
    if name in template_names():
        info, template = device_info(None, None), Family.built_in(name).make({})
        space = template.space(info, template.dtypes[0])
        device = info.name if info.id else "a large NVIDIA GPU, as this machine has no device"
        note = f"{outline.space_note} This one is for {template.dtypes[0]} on {device}."
        record["settings"].sort(key=lambda setting: setting["name"] not in template.size_names)
        record |= {"space": space.parameters, "constraints": space.constraints, "space_note": note}
    return record


def _settings(schema: Schema, prefix: str = "") -> Iterator[dict[str, Any]]:
    for name, field in schema["properties"].items():
        yield {
            "name": prefix + name,
            "type": " | ".join(_forms(field)),
            "required": name in schema.get("required", ()),
            "default": field.get("default"),
            "meaning": field["description"],
        }
        entry = field.get("additionalProperties")
        if isinstance(entry, dict) and "properties" in entry:
            yield from _settings(entry, f"{prefix}{name}.NAME.")


def _forms(field: Schema) -> list[str]:
    """The values that it takes, in words. Text of a pattern only spells another of them."""
    if "enum" in field:
        return list(map(str, field["enum"]))
    if "const" in field:
        return [str(field["const"])]
    if "anyOf" in field:
        forms = [form for option in field["anyOf"] for form in _forms(option)]
        singles = [form for form in forms if not form.startswith("list")]
        return ["a list of those" if form.startswith("list") and singles else form for form in forms]
    forms = []
    for kind in types_of(field):
        if kind == "array" and (items := field.get("items")):
            forms.append(f"list of {' | '.join(_forms(items[0] if isinstance(items, list) else items))}")
        elif kind != "null" and not (kind == "string" and "pattern" in field):
            forms.append(_TYPE_NAMES.get(kind, kind))
    return forms
