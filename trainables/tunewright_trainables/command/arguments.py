"""Spells a trial's values as a command's arguments."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Style = Literal["flags", "spaced", "pairs", "json", "hydra", "hydra+", "hydra++"]
Booleans = Literal["lower", "title", "switch", "negated"]

PLACEHOLDER = re.compile(r"\{\{([A-Za-z_][\w./-]*)\}\}")
# Stands, as a whole argument, for the values that no other placeholder takes.
THE_REST = "{{args}}"
_BARE_IN_HYDRA = re.compile(r"(?!(?i:true|false|null|inf|nan)\Z)[A-Za-z_][\w./-]*", re.ASCII)


def dotted(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from dotted(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@dataclass(frozen=True)
class Spelling:
    style: Style = "flags"
    booleans: Booleans = "lower"

    def command_line(
        self, run: Sequence[str], values: Mapping[str, Any], facts: Mapping[str, Any]
    ) -> list[str]:
        """`facts` fill placeholders, as `values` do, but are not passed otherwise."""
        known = {**facts, **values}
        placed = {name for word in run if word != THE_REST for name in PLACEHOLDER.findall(word)}
        rest = self._arguments({name: value for name, value in values.items() if name not in placed})
        line = []
        for word in run if THE_REST in run else [*run, THE_REST]:
            if word == THE_REST:
                line += rest
            elif all(name in known for name in PLACEHOLDER.findall(word)):
                line.append(PLACEHOLDER.sub(lambda found: self._text(known[found[1]]), word))
        return line

    def _arguments(self, values: Mapping[str, Any]) -> list[str]:
        if self.style == "json":
            return [json.dumps(_nested(values), default=str)]
        if self.style.startswith("hydra"):
            prefix = self.style.removeprefix("hydra")
            return [f"{prefix}{name}={hydra_value(value)}" for name, value in values.items()]
        if self.style == "pairs":
            return [f"{name}={self._text(value)}" for name, value in values.items()]
        return [word for name, value in values.items() for word in self._flag(name, value)]

    def _flag(self, name: str, value: Any) -> list[str]:
        flag = name if name.startswith("-") else f"--{name}"
        if value is None:
            return []
        if isinstance(value, bool) and self.booleans in ("switch", "negated"):
            return [flag] if value else [f"--no-{name.lstrip('-')}"] if self.booleans == "negated" else []
        if self.style == "spaced":
            if isinstance(value, list | tuple):
                return [flag, *map(self._text, value)]
            # On its own, a value that starts with a dash would be read as another flag.
            if not (self._text(value).startswith("-") and flag.startswith("--")):
                return [flag, self._text(value)]
        return [f"{flag}={self._text(value)}"]

    def _text(self, value: Any) -> str:
        if isinstance(value, str) or (isinstance(value, bool | None) and self.booleans == "title"):
            return str(value)
        return json.dumps(value, default=str, ensure_ascii=False)


def hydra_value(value: Any) -> str:
    """In the grammar of Hydra's overrides, such that the script gets this very value."""
    if isinstance(value, bool | None):
        return json.dumps(value)
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(hydra_value, value))}]"
    if isinstance(value, Mapping):
        keys = (re.sub(r"[\\()\[\]{}:=, \t]", r"\\\g<0>", str(key)) for key in value)
        return f"{{{','.join(map('{}:{}'.format, keys, map(hydra_value, value.values())))}}}"
    if _BARE_IN_HYDRA.fullmatch(text := str(value)):
        return text
    # OmegaConf would interpolate `${`. There, as before a quote, only adjacent backslashes are doubled.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    text = re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + (found[2] and "\\'"), text)
    return f"'{text}'"


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for name in sorted(values, key=lambda name: name.count(".")):
        *sections, last = name.split(".")
        inner = whole
        for section in sections:
            earlier = inner.get(section)
            inner[section] = dict(earlier) if isinstance(earlier, Mapping) else {}
            inner = inner[section]
        inner[last] = values[name]
    return whole
