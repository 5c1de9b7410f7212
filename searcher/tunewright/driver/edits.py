"""Compares versions of a search file, and carries the edits between two of them over to a third."""

import json
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from tunewright.core.groups import by_dotted_names, ungrouped
from tunewright.core.nesting import inner_values
from tunewright.core.values import canonical

Document = Mapping[str, Any]
_MISSING: Any = object()
_SHOWN_LENGTH = 80


def differing(one: Document, other: Document) -> set[str]:
    """The sections that differ. An empty one is as good as none."""
    return {str(key) for key in {*one, *other} if not _same(one.get(key) or None, other.get(key) or None)}


def _same(one: Any, other: Any) -> bool:
    return one is other if _MISSING in (one, other) else canonical(one) == canonical(other)


def with_keys(document: Document, source: Document, keys: Iterable[str]) -> dict[str, Any]:
    """With these keys as `source` has them, or lacks them."""
    taken = {key: source.get(key, _MISSING) for key in sorted(keys)}
    return {key: value for key, value in {**document, **taken}.items() if value is not _MISSING}


def with_edits(stored: Document, then: Document, now: Document) -> dict[str, Any]:
    """What was edited between `then` and `now` is laid over `stored`, whose other overrides stay."""
    result = with_keys(stored, now, differing(then, now))
    for section in differing(then, now) - {"trainable", "objective"}:
        own, old, new = (each.get(section) or {} for each in (stored, then, now))
        if all(isinstance(each, Mapping) for each in (own, old, new)):
            edited = {key: new.get(key, _MISSING) for key in _edited_keys(old, new)}
            result[section] = {
                key: value for key, value in {**own, **edited}.items() if value is not _MISSING
            }
    return result


def _edited_keys(old: Document, new: Document) -> list[Any]:
    return [key for key in {**old, **new} if not _same(old.get(key, _MISSING), new.get(key, _MISSING))]


def keeping_former_settings(document: Document, stored: Document) -> dict[str, Any]:
    """A setting that was moved to `space` stays, for the trials that lack it as a parameter."""
    space, settings = document.get("space") or {}, document.get("settings") or {}
    if not (isinstance(space, Mapping) and isinstance(settings, Mapping)):
        return dict(document)
    names = {str(name).replace("/", ".") for name in ungrouped(space)}
    kept = _with_moved(settings, stored.get("settings") or {}, names)
    return {**document, "settings": kept} if kept else dict(document)


def _with_moved(now: Document, then: Document, parameters: Set[str], prefix: str = "") -> dict[str, Any]:
    kept = dict(now)
    for key, value in then.items():
        name = f"{prefix}{key}".replace("/", ".")
        inner = now.get(key) or {}
        is_section = isinstance(value, Mapping) and isinstance(inner, Mapping)
        if key not in now and name in parameters:
            kept[key] = value
        elif is_section and (inner := _with_moved(inner, value, parameters, f"{name}.")):
            kept[key] = inner
    return kept


def with_whole_starts(document: Document, stored: Document) -> dict[str, Any]:
    """A starting point has the former value of each setting that has become a parameter."""
    space, search = document.get("space"), document.get("search")
    if not (isinstance(space, Mapping) and isinstance(search, Mapping) and search.get("start")):
        return dict(document)
    settings, names = stored.get("settings") or {}, ungrouped(space)
    fixed = {**inner_values(settings, "/"), **inner_values(settings, "."), **settings}
    had = ungrouped(stored.get("space") or {})
    former = {name: fixed[name] for name in names if name in fixed and name not in had}

    def whole(start: Any) -> Any:
        return former | by_dotted_names(start, names) if former and isinstance(start, Mapping) else start

    start = list(map(whole, search["start"])) if isinstance(search["start"], list) else whole(search["start"])
    return {**document, "search": {**search, "start": start}}


def described(old: Document, new: Document, sections: Iterable[str]) -> Iterator[str]:
    """Each as in `search.budget: 10 -> 20`."""
    for section in sorted(differing(old, new).intersection(sections)):
        before, after = old.get(section) or {}, new.get(section) or {}
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            for key in _edited_keys(before, after):
                yield f"{section}.{key}: {_shown(before, key)} -> {_shown(after, key)}"
        else:
            yield f"{section}: {_shown(old, section)} -> {_shown(new, section)}"


def _shown(mapping: Document, key: str) -> str:
    text = json.dumps(mapping[key], default=list, ensure_ascii=False) if key in mapping else "unset"
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}..."
