"""Parameters' values as text. JSON has no tuples, ranges or whole numbers as keys, and a choice may."""

import json
from typing import Any

_SCALARS = (str, int, float, bool, type(None))


def listed(value: Any) -> Any:
    """With its tuples and ranges as lists, for JSON and for other programs."""
    if isinstance(value, dict):
        return {key: item if type(item) in _SCALARS else listed(item) for key, item in value.items()}
    return list(map(listed, value)) if isinstance(value, list | tuple | range) else value


def canonical(value: Any) -> str:
    """A text that is equal for values that JSON writes alike, and tells 1 from 1.0 and from true."""
    if isinstance(value, dict | list | tuple | range):
        value = json.loads(json.dumps(value, default=list))  # so that its keys are sorted as text
    return json.dumps(value, sort_keys=True)


def exact_text(value: Any) -> str:
    """Like `canonical`, and it also tells a tuple from a list, and the key 1 from the key "1"."""
    return canonical(value) if fits_json(value) else f"{canonical(value)} {_types(value)}"


def _types(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted((repr(key), _types(item)) for key, item in value.items())
    return (type(value).__name__, *map(_types, value)) if isinstance(value, list | tuple | range) else ()


def fits_json(value: Any) -> bool:
    """Whether JSON gives it back as it is."""
    if isinstance(value, dict):
        return all(
            isinstance(key, str) and (type(item) in _SCALARS or fits_json(item))
            for key, item in value.items()
        )
    return all(map(fits_json, value)) if isinstance(value, list) else not isinstance(value, tuple | range)


def tagged(value: Any) -> Any:
    """A form that JSON holds whole: each collection is a list that starts with the name of its type."""
    if isinstance(value, dict):
        return ["dict", *([key, tagged(item)] for key, item in value.items())]
    if isinstance(value, range):
        return ["range", value.start, value.stop, value.step]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", *map(tagged, value)]
    return value


def untagged(form: Any) -> Any:
    match form:
        case ["dict", *pairs]:
            return {key: untagged(item) for key, item in pairs}
        case ["range", *bounds]:
            return range(*bounds)
        case ["list", *items]:
            return list(map(untagged, items))
        case ["tuple", *items]:
            return tuple(map(untagged, items))
    return form
