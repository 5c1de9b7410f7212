"""Sorts `tune_source`'s further keywords into a search file's keys and the trainable's settings."""

from collections.abc import Mapping
from typing import Any

from tunewright.config.file import SearchFile
from tunewright.core.errors import InputError, suggest
from tunewright.strategies.options import SearchOptions
from tunewright_trainables.kernels.user_settings import KernelSettings

_FILE_KEYS = [key for key in SearchFile.model_fields if key not in ("trainable", "settings")]
_SETTINGS = [*KernelSettings.model_fields, "constants", "shared_bytes"]
_OWN = ("outputs", "language", "out", "overrides", "executor", "address", "progress", "on_trial")
_GRID = 'give `global_size` in threads, such as "ceil_div(n, tile)"'
# What takes the place of each of Kernel Tuner's keywords.
_COUNTERPARTS = {
    "tune_params": "call it `space`",
    "restrictions": "call it `constraints`",
    **dict.fromkeys(("problem_size", "grid_div_x", "grid_div_y", "grid_div_z"), _GRID),
    "block_size_names": "list them as `local_size`",
    "answer": "call it `reference`",
    "atol": 'write tolerance={"atol": ...}',
    "lang": "call it `language`",
    "compiler_options": "call it `options`",
    "cmem_args": "call it `constants`",
    "smem_args": "give its size as `shared_bytes`",
    "texmem_args": 'CUDA\'s textures are not supported; in OpenCL, pass {"data": array, "image": True}',
    "metrics": "give `flops` or `bytes`, or add a column to `run.to_dataframe()`",
    "strategy_options": 'write search={"budget": ..., "time": ...}',
    "quiet": "write progress=False",
    "iterations": "remove it, as a configuration runs as often as it needs",
}


def sorted_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The search file's keys, and the settings."""
    keys, settings = {}, keywords.get("settings") or {}
    if not isinstance(settings, Mapping):
        raise InputError(f"should be a dict, not {settings!r}", "settings")
    settings = dict(settings)
    for name, value in keywords.items():
        if name in _FILE_KEYS:
            keys[name] = value
        elif name in _SETTINGS:
            settings[name] = value
        elif name != "settings":
            raise InputError(f"unknown keyword; {_remedy(name)}", name)
    return _given(keys), _given(settings)


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _remedy(name: str) -> str:
    if name in SearchOptions.model_fields:
        return f'write search={{"{name}": ...}}'
    return _COUNTERPARTS.get(name) or suggest(name, [*_FILE_KEYS, *_SETTINGS, *_OWN])
