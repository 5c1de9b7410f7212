"""A pydantic model as the JSON Schema that editors read best: draft 7, with no references."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from tunewright.core.spellings import any_case_pattern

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
