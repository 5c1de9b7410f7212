"""What a run's results depend on, and whether that still holds when it is resumed."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.plain_yaml import parse_document
from tunewright.core.trial import canonical

_PACKAGES = (
    "tunewright",
    "ray",
    "numpy",
    "deap",
    "scikit-learn",
    "pyopencl",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "tensorflow",
    "keras",
)
_FIXED_KEYS = ("trainable", "settings", "files", "space", "constraints", "objective", "require")


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def refuse_changes(facts: Mapping[str, Any], document: Mapping[str, Any], hashes: Mapping[str, str]) -> None:
    """Old and new results must mean the same to share a ranking."""
    stored = parse_document(facts["search"])
    changed = [
        f"`{key}`" for key in _FIXED_KEYS if canonical(stored.get(key)) != canonical(document.get(key))
    ]
    changed += [
        path for path in sorted({*hashes, *facts["hashes"]}) if hashes.get(path) != facts["hashes"].get(path)
    ]
    if changed:
        raise InputError(
            f"{', '.join(changed)} changed since the run began; "
            "undo that, or start a new run with this one under `search.prior`"
        )
