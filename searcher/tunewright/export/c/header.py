"""The `c` export: a C99 header that chooses a profile and sizes its launches, and the kernels' sources."""

import hashlib
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from tunewright.core.errors import InputError
from tunewright.export.c.expressions import Untranslatable, constraint_check, string_literal
from tunewright.export.c.launches import backend_of, known_values, plan_function, size_codes, source_name
from tunewright.export.c.options import option_bytes, settled
from tunewright.export.replacing import warn_of_replacing
from tunewright.formats.files import write_text
from tunewright_kernels.errors import InvalidConfiguration, UnsupportedError
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.profiles.forest import FULL_SPEED, LARGEST_SIZE, Feature, Forest
from tunewright_kernels.templates import TEMPLATES, get_template
from tunewright_kernels.templates.recipe import Recipe

HEADER_NAME = "tunewright_profiles.h"
_RUNS = re.compile(r"/\* Runs: ([0-9a-f ]+) \*/")


def write_c(profiles: ProfileSet, path: Path) -> None:
    """`path` is the header if it ends in .h, else a folder for it. The sources go beside the header."""
    if not profiles.entries:
        raise InputError("there are no profiles to export; tune a kernel first")
    header = _Header()
    for entry in profiles.entries:
        try:
            header.add(entry)
        except (Untranslatable, UnsupportedError, InvalidConfiguration) as error:
            raise InputError(f"{entry.operation} {entry.dtype} on {entry.device_kind}: {error}") from None
    target = path if path.suffix == ".h" else path / HEADER_NAME
    for name, text in header.sources.items():
        write_text(target.parent / name, text)
    earlier = target.read_text("ascii", errors="replace") if target.is_file() else ""
    write_text(target, header.text())
    listed = _RUNS.search(earlier)
    if earlier and not (listed and set(listed[1].split()) <= header.runs):
        warn_of_replacing(target, "a header with another run's profiles")


class _Header:
    """Identifiers are numbered, and no comment quotes the profiles, so that their text cannot become code."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        # A digest for each entry, of where it came from.
        self.runs: set[str] = set()
        self._definitions: list[str] = []
        self._entries: list[str] = []
        self._limits = dict.fromkeys(
            ("profiles", "features", "launches", "arguments", "workspaces", "symbols", "option_bytes"), 1
        )

    def add(self, entry: Entry) -> None:
        profiles = [self._profile(entry, params) for params in entry.profiles]
        self.runs.add(hashlib.sha256(repr((entry.key, entry.origin or entry)).encode()).hexdigest()[:12])
        self._make_room(profiles=len(profiles))
        fields = _braces(
            *map(string_literal, (*entry.key, backend_of(entry))),
            len(entry.size_names),
            self._array("char *const", map(string_literal, entry.size_names)),
            len(profiles),
            self._array("tunewright_profile", profiles),
            self._forest(entry.forest) if entry.forest else "NULL",
            string_literal(
                str(entry.device.get("name") or entry.device_kind.removeprefix(f"{backend_of(entry)}:"))
            ),
        )
        self._entries.append(fields)

    def text(self) -> str:
        template = (resources.files(__package__) / "template.h").read_text(encoding="ascii")
        return Template(template).substitute(
            self._limits,
            runs=" ".join(sorted(self.runs)),
            largest_size=LARGEST_SIZE,
            full_speed=FULL_SPEED,
            definitions="\n\n".join(self._definitions),
            entry_count=len(self._entries),
            entries=",\n    ".join(self._entries),
        )

    def _profile(self, entry: Entry, params: Mapping[str, Any]) -> str:
        is_vendor = entry.kernel is None and "vendor" in params
        recipe = None if is_vendor else _recipe(entry, params)
        return _braces(
            string_literal(str(params["vendor"])) if is_vendor else "NULL",
            self._constraints(entry, params) if entry.constraints else "NULL",
            self._plan(entry, recipe) if recipe else "NULL",
        )

    def _constraints(self, entry: Entry, params: Mapping[str, Any]) -> str:
        name, values = self._next_name("allows"), {**entry.constants, **size_codes(entry), **params}
        lines = [f"static int {name}(const int64_t *sizes) {{", "(void)sizes;"]
        lines += [constraint_check(text, values) for text in entry.constraints]
        self._definitions.append("\n    ".join([*lines, "return 1;\n}"]))
        return name

    def _plan(self, entry: Entry, recipe: Recipe) -> str:
        name, backend = self._next_name("plan"), backend_of(entry)
        values = known_values(entry, recipe)
        recipe = replace(recipe, launches=tuple(settled(launch, values) for launch in recipe.launches))
        self._definitions.append(plan_function(name, entry, recipe))
        own = entry.kernel.arguments if entry.kernel else ()
        self._make_room(
            launches=len(recipe.launches),
            workspaces=len(recipe.workspaces) + sum(each.workspace for each in own),
        )
        for launch in recipe.launches:
            self._make_room(
                arguments=len(launch.arguments) + bool(launch.symbols),
                symbols=len(launch.symbols),
                option_bytes=option_bytes(launch),
            )
            self.sources[source_name(launch, backend)] = launch.text(backend)
        return name

    def _forest(self, forest: Forest) -> str:
        name = self._next_name("features")
        lines = [
            f"static void {name}(const int64_t *sizes, float *features) {{",
            "(void)sizes, (void)features;",
        ]
        lines += [
            f"features[{index}] = (float)(({_product(feature.multiply)}) / ({_divisor(feature)}));"
            for index, feature in enumerate(forest.features)
        ]
        self._definitions.append("\n    ".join(lines) + "\n}")
        self._make_room(features=len(forest.features))
        splits = (
            _braces(threshold.hex(), feature, left, right)
            for feature, threshold, left, right in forest.splits
        )
        fields = _braces(
            name,
            len(forest.roots),
            self._array("int32_t", forest.roots),
            self._array("tw_split", splits),
            self._array("uint16_t", (vote for leaf in forest.leaves for vote in leaf)),
        )
        return self._array("tw_forest", [fields])

    def _array(self, element_type: str, elements: Iterable[object]) -> str:
        """C has no empty arrays."""
        texts = [f"{element}," for element in elements]
        if not texts:
            return "NULL"
        lines = textwrap.wrap(" ".join(texts), 100) if element_type.endswith("_t") else texts
        name = self._next_name("table")
        self._definitions.append(
            "\n    ".join([f"static const {element_type} {name}[] = {{", *lines]) + "\n};"
        )
        return name

    def _next_name(self, role: str) -> str:
        return f"tw_{role}_{len(self._definitions)}"

    def _make_room(self, **counts: int) -> None:
        for name, count in counts.items():
            self._limits[name] = max(self._limits[name], count)


def _recipe(entry: Entry, params: Mapping[str, Any]) -> Recipe | None:
    """None for a profile that breaks its template's rules, which `Library` passes over too."""
    if entry.kernel:
        return entry.kernel.recipe(params)
    if entry.operation not in TEMPLATES:
        raise UnsupportedError(
            "it is no built-in, and C cannot be written for your own Template; use `Library.run`"
        )
    try:
        return get_template(entry.operation).recipe(params, entry.dtype)
    except InvalidConfiguration:
        return None


def _product(positions: Sequence[int]) -> str:
    return " * ".join(f"tw_clamped(sizes[{position}])" for position in positions) or "1.0"


def _divisor(feature: Feature) -> str:
    padded = (f" * tw_padded(sizes[{position}], INT64_C({tile}))" for position, tile in feature.padded)
    return _product(feature.divide) + "".join(padded)


def _braces(*fields: object) -> str:
    return f"{{{', '.join(map(str, fields))}}}"
