"""The JSON Schema of a search file, with which editors complete and check one."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from tunewright.config.file import SearchFile
from tunewright.core.groups import FOREIGN_CHOICES, FOREIGN_RANGES
from tunewright.core.objective import MOMENTS
from tunewright.core.parameters import ENTRY_KINDS, MAX_POINTS, SCALED_KINDS
from tunewright.core.trainable import Outline
from tunewright.core.validation import any_case_pattern, any_case_schema
from tunewright_trainables.kernels.levels import LEVELS
from tunewright_trainables.registry import built_in_names, outline_of, template_names

Schema = dict[str, Any]

# To an editor that follows YAML 1.1, 1e-5 is text.
NUMBER: Schema = {
    "type": ["number", "string"],
    "pattern": r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$",
    "patternErrorMessage": "Should be a number.",
}


def section_schema(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema(schema_generator=_Generator)
    return _inlined(schema, schema.pop("$defs", {}))


def mapping(properties: dict[str, Schema]) -> Schema:
    """It has these keys only, in any letter case."""
    return {
        "type": "object",
        "properties": properties,
        "patternProperties": {any_case_pattern(properties): {}},
        "additionalProperties": False,
    }


def or_null(schema: Schema) -> Schema:
    """Where it can, without `anyOf`, of which editors give vague errors."""
    if "type" not in schema or "enum" in schema:
        return (
            schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}
            if "anyOf" in schema
            else {"anyOf": [schema, {"type": "null"}]}
        )
    return schema | {"type": list(dict.fromkeys([*types_of(schema), "null"]))}


def types_of(schema: Schema) -> list[str]:
    types = schema.get("type", [])
    return [types] if isinstance(types, str) else types


class _Generator(GenerateJsonSchema):
    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def float_schema(self, schema: Any) -> Schema:
        return super().float_schema(schema) | NUMBER

    def nullable_schema(self, schema: Any) -> Schema:
        return or_null(self.generate_inner(schema["schema"]))

    def tuple_schema(self, schema: Any) -> Schema:
        result = super().tuple_schema(schema)
        result["items"] = result.pop("prefixItems")
        return result

    def model_schema(self, schema: Any) -> Schema:
        result, model = super().model_schema(schema), schema["cls"]
        # A class's name and docstring are for the code's readers.
        result.pop("title", None)
        result.pop("description", None)
        for name, field in result["properties"].items():
            if isinstance(field.get("default"), dict | None):
                field.pop("default", None)
            if description := _description(model, name):
                field["description"] = description
        return mapping(result["properties"]) | result


def _description(model: type[BaseModel], name: str) -> str | None:
    """A field that only changes its base's default or type keeps that one's description."""
    fields = (base.model_fields.get(name) for base in model.__mro__ if issubclass(base, BaseModel))
    return next((field.description for field in fields if field and field.description), None)


def _inlined(part: Any, definitions: Schema) -> Any:
    if isinstance(part, list):
        return [_inlined(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    referred = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else {}
    return {key: _inlined(value, definitions) for key, value in (referred | part).items() if key != "$ref"}


_TEXT: Schema = {"type": "string"}
_TEXTS: Schema = {"type": ["string", "array"], "items": _TEXT}
_CHOICES: Schema = {"type": "array", "minItems": 1}
_ENTRY: Schema = {"$ref": "#/definitions/entry"}


def search_schema() -> Schema:
    schema = section_schema(SearchFile)
    # Code checks these keys, so the model knows only what they mean.
    forms = {
        "trainable": _trainable(),
        "space": {"type": "object", "additionalProperties": _ENTRY},
        "objective": _objective(),
        "require": _TEXTS,
        "shapes": _shapes(),
    }
    for key, own in schema["properties"].items():
        form = {"description": own["description"], **forms[key]} if key in forms else own
        schema["properties"][key] = form if key in schema["required"] else or_null(form)
    outlines = {name: outline_of(name) for name in built_in_names()}
    cases = [
        _case({"type": "string", "pattern": any_case_pattern([name])}, _built_in(outline))
        for name, outline in outlines.items()
    ]
    cases.append(_case({"type": "array"}, _several([outlines[name] for name in template_names()])))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tunewright search file",
        **schema,
        "allOf": cases,
        "definitions": {"entry": _parameter()},
    }


def schema_text() -> str:
    return json.dumps(search_schema(), indent=2) + "\n"


def _case(trainable: Schema, then: Schema) -> Schema:
    return {"if": {"properties": {"trainable": trainable}, "required": ["trainable"]}, "then": then}


def _built_in(outline: Outline) -> Schema:
    settings = section_schema(outline.settings)
    settings["additionalProperties"] = outline.other_settings
    searchable = {
        name: {"description": settings["properties"][name]["description"]} for name in outline.searchable
    }
    space = {"properties": searchable, "additionalProperties": outline.other_parameters}
    if "required" in settings:
        return {"properties": {"settings": settings, "space": space}, "required": ["settings"]}
    return {"properties": {"settings": or_null(settings), "space": space}}


def _several(outlines: Sequence[Outline]) -> Schema:
    """A list of kernels takes what any of them does."""
    forms: dict[str, list[Schema]] = {}
    for outline in outlines:
        for name, form in section_schema(outline.settings)["properties"].items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    settings = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    return {"properties": {"settings": or_null(mapping(settings))}}


def _trainable() -> Schema:
    function = {"type": "string", "pattern": ".:."}
    described = {"description": "Your own Trainable or kernel Template, as FILE.py:CLASS."}
    own_class = mapping({"class": function | described}) | {"minProperties": 1}
    kernels = {"type": "array", "minItems": 1, "items": any_case_schema(template_names())}
    return {"anyOf": [*any_case_schema(built_in_names())["anyOf"], function, own_class, kernels]}


def _parameter() -> Schema:
    def ends(description: str, end: Schema) -> Schema:
        return {"description": description, "type": "array", "items": end, "minItems": 2, "maxItems": 2}

    def alone(names: Sequence[str], value: Schema) -> Schema:
        return {"maxProperties": 1, "propertyNames": {"enum": list(names)}, "additionalProperties": value}

    pair = {"type": "array", "items": NUMBER, "minItems": 2, "maxItems": 2}
    positive = NUMBER | {"exclusiveMinimum": 0}
    keys = {
        "choices": _CHOICES | {"description": "Any values, null and lists included."},
        "pow2": ends("The powers of two in [low, high].", {"type": "integer", "minimum": 1}),
        "int": ends("The whole numbers in [low, high].", {"type": "integer"}),
        "uniform": ends("The real numbers in [low, high].", NUMBER),
        "log": ends("The real numbers in [low, high], evenly in their logarithm.", positive),
        "step": positive | {"description": "The distance between values. It must reach the upper end."},
        "points": {
            "description": "A grid of this many values.",
            "type": "integer",
            "minimum": 2,
            "maximum": MAX_POINTS,
        },
        "when": _TEXT | {"description": "An expression. Where it is false, the parameter is absent."},
    }
    scale = {"log": {"description": "Whether to search it on a logarithmic scale.", "type": "boolean"}}
    ranges = [
        {
            "title": kind,
            "type": "object",
            "properties": {key: keys[key] for key in (kind, *options, "when")}
            | (scale if kind in SCALED_KINDS else {}),
            "required": [kind],
            "additionalProperties": False,
            **({"not": {"required": list(options)}} if len(options) > 1 else {}),
        }
        for kind, options in ENTRY_KINDS.items()
    ]
    group = {
        "title": "group",
        "type": "object",
        "minProperties": 1,
        "properties": {"when": keys["when"]},
        "patternProperties": {any_case_pattern(ENTRY_KINDS): {"type": "object", "allOf": [_ENTRY]}},
        "additionalProperties": _ENTRY,
        "not": {
            "anyOf": [alone(["when"], {}), alone(FOREIGN_RANGES, pair), alone(FOREIGN_CHOICES, _CHOICES)]
        },
    }
    return {
        "description": "A list of choices, a range with both its ends, or a group of parameters.",
        "anyOf": [_CHOICES, *ranges, group],
    }


def _objective() -> Schema:
    return mapping(
        {
            direction: _TEXTS | {"description": f"The metric to {direction}. Several give a Pareto search."}
            for direction in ("minimize", "maximize")
        }
        | {"at": any_case_schema(MOMENTS) | {"description": "Which epoch counts. Default: the last."}}
    )


def _shapes() -> Schema:
    level_or_file = [{"enum": list(LEVELS)}, _TEXT]
    sizes = {"type": "object", "additionalProperties": NUMBER | {"exclusiveMinimum": 0}}
    return {"anyOf": [*level_or_file, _CHOICES | {"items": {"anyOf": [*level_or_file, sizes]}}]}
