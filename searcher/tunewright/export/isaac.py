"""Writes profiles in the layout of ISAAC's databases."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.errors import InputError
from tunewright.export.replacing import warn_of_replacing
from tunewright.formats.files import write_text
from tunewright.formats.isaac import ABSENT, TEMPLATES, VERSION, Legend, Tree, entries_of, read_database
from tunewright.profiles.selector import forest_scores
from tunewright_kernels.profiles import Entry, ProfileSet
from tunewright_kernels.profiles.forest import LARGEST_SIZE, Forest

SAMPLE_COUNT = 60_000
MAX_LEAVES = 2_048
VALUE_DIGITS = 6
# For a size that the forest reads only within products and ratios.
FALLBACK_THRESHOLDS = 2.0 ** np.arange(21)


def distil(forest: Forest, size_count: int) -> Tree:
    """A tree whose leaves hold the forest's mean scores over the shapes that reach them."""
    from sklearn.tree import DecisionTreeRegressor

    rng = np.random.default_rng(0)
    shapes = np.column_stack([_sample_size(forest, position, rng) for position in range(size_count)])
    scores = forest_scores(forest, shapes)
    # The first half of the targets puts splits where the choice changes; the second keeps the runners-up.
    is_chosen = np.eye(forest.profile_count)[scores.argmax(axis=1)]
    model = DecisionTreeRegressor(max_leaf_nodes=MAX_LEAVES, min_impurity_decrease=1e-12, random_state=0)
    tree = model.fit(shapes, np.hstack([is_chosen, scores])).tree_
    is_leaf = tree.children_left < 0
    values = tree.value[:, forest.profile_count :, 0] * is_leaf[:, None]  # zeros at splits, as in ISAAC
    return Tree(
        children_left=tree.children_left.tolist(),
        children_right=tree.children_right.tolist(),
        feature=tree.feature.tolist(),
        threshold=tree.threshold.tolist(),
        value=values.round(VALUE_DIGITS).tolist(),
    )


def in_stored_order(profile_count: int) -> Tree:
    """A lone leaf. Its values fall slightly, because ISAAC leaves the order of ties open."""
    values = [round(1 - index / 10**VALUE_DIGITS, VALUE_DIGITS) for index in range(profile_count)]
    return Tree(children_left=[-1], children_right=[-1], feature=[-2], threshold=[-2], value=[values])


def _sample_size(forest: Forest, position: int, rng: np.random.Generator) -> np.ndarray:
    """Values of one size. The tuned shapes are not stored, but the thresholds lie between them."""
    if not any(position in each.positions for each in forest.features):
        return np.ones(SAMPLE_COUNT)
    is_raw = [each.multiply == (position,) and len(each.positions) == 1 for each in forest.features]
    raw = [threshold for feature, threshold, _, _ in forest.splits if is_raw[feature]]
    thresholds = np.clip(raw or FALLBACK_THRESHOLDS, 1, LARGEST_SIZE)
    picked = rng.choice(thresholds, SAMPLE_COUNT)
    nearby = picked * 2 ** rng.normal(0, 1.5, SAMPLE_COUNT)
    either_side = np.floor(picked) + rng.integers(2, size=SAMPLE_COUNT)
    power_of_two = 2 ** np.rint(np.log2(nearby))
    anywhere = 2 ** rng.uniform(0, np.log2(max(16 * thresholds.max(), 2**16)), SAMPLE_COUNT)
    kinds = rng.choice(4, SAMPLE_COUNT, p=(0.4, 0.1, 0.25, 0.25))
    return np.rint(np.choose(kinds, (nearby, either_side, power_of_two, anywhere))).clip(1, LARGEST_SIZE)


def write_isaac(profiles: ProfileSet, path: Path) -> None:
    """Writes a database, keeping its entries for other templates and types."""
    _check_fits(profiles)
    database = _existing(path)
    replaced = []
    for entry in profiles.entries:
        by_dtype, stored = database.setdefault(entry.operation, {}), _stored(entry)
        if by_dtype.get(entry.dtype, stored) != stored:
            replaced.append(f"{entry.operation} {entry.dtype}")
        by_dtype[entry.dtype] = stored
    write_text(path, json.dumps(database, separators=(",", ":")) + "\n")
    for name in replaced:
        warn_of_replacing(path, f"a different entry for {name}")


def _check_fits(profiles: ProfileSet) -> None:
    if len(kinds := sorted({entry.device_kind for entry in profiles.entries})) > 1:
        raise InputError(
            f"an ISAAC database holds one kind of device, not {', '.join(kinds)}; use --format profiles"
        )
    for entry in profiles.entries:
        if entry.operation in ("version", "format"):
            raise InputError(f"an ISAAC database cannot hold a kernel named `{entry.operation}`; rename it")
        template = TEMPLATES.get(entry.operation)
        if template and len(entry.size_names) != len(template.size_names):
            raise InputError(
                f"ISAAC's {entry.operation} has the sizes {', '.join(template.size_names)}, "
                f"not {', '.join(entry.size_names)}; rename the kernel or use --format profiles"
            )


def _existing(path: Path) -> dict[str, Any]:
    if not path.is_file() or not path.stat().st_size:
        return {"version": VERSION}
    if (database := read_database(path)) is None:
        raise InputError(
            "is truncated, unreadable or not an ISAAC database; remove it or choose another path",
            file=str(path),
        )
    entries_of(database, path)  # refuses to merge into a damaged file
    return database


def _stored(entry: Entry) -> dict[str, Any]:
    legend = _legend(entry)
    stored: dict[str, Any] = {
        "profiles": [_encode(profile, legend) for profile in entry.profiles],
        "tunewright": legend.model_dump(mode="json"),
    }
    if len(entry.profiles) > 1:
        tree = (
            distil(entry.forest, len(entry.size_names))
            if entry.forest
            else in_stored_order(len(entry.profiles))
        )
        tree.feature = [
            at if at < 0 else float(legend.size_names.index(entry.size_names[int(at)])) for at in tree.feature
        ]
        stored["predictor"] = [tree.model_dump()]
    return stored


def _is_vendor(profile: dict[str, Any]) -> bool:
    return profile.keys() == {"vendor"} and isinstance(profile["vendor"], str)


def _legend(entry: Entry) -> Legend:
    ours = [profile for profile in entry.profiles if not _is_vendor(profile)]
    names = list(dict.fromkeys(name for profile in ours for name in profile))
    codes = {
        name: list({repr(profile[name]): profile[name] for profile in ours if name in profile}.values())
        for name in names
        if any(type(profile.get(name)) is not int for profile in ours)
    }
    parameters: list[str | None] = [*names]
    if template := TEMPLATES.get(entry.operation):
        # Padding is written as 1, so a reader that applies ISAAC's workspace rule finds no workspace.
        if template.split_position is not None:
            parameters.insert(template.split_position, None)
        parameters += [None] * (template.profile_length - len(parameters))
    return Legend(
        device_kind=entry.device_kind,
        size_names=_feature_order(entry),
        parameters=parameters,
        codes=codes,
        constraints=entry.constraints,
        constants=entry.constants,
    )


def _feature_order(entry: Entry) -> tuple[str, ...]:
    """ISAAC's order of the sizes, where ours have its names."""
    template = TEMPLATES.get(entry.operation)
    if template and set(template.size_names) == set(entry.size_names):
        return template.size_names
    return entry.size_names


def _encode(profile: dict[str, Any], legend: Legend) -> list[int] | str:
    def number(name: str) -> int:
        if name not in legend.codes:
            return profile[name]
        # By repr, because True == 1.
        return list(map(repr, legend.codes[name])).index(repr(profile[name])) if name in profile else ABSENT

    if _is_vendor(profile):
        return profile["vendor"]
    return [1 if name is None else number(name) for name in legend.parameters]
