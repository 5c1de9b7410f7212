"""A `param_space` as JSON: `Tuner.restore` leaves it to the searcher to remember the space."""

from typing import Any

import numpy as np
from ray.tune.search import sample

from tunewright.tune.ranges import split_sampler

_COLLECTIONS = {"list": list, "tuple": tuple, "choice": sample.Categorical}


def store(node: Any) -> Any:
    """Raises TypeError for an object that JSON cannot hold. A Tuner hands a searcher none."""
    if isinstance(node, dict):
        return {"dict": [[store(key), store(child)] for key, child in node.items()]}
    if type(node) in (list, tuple):
        return {type(node).__name__: list(map(store, node))}
    if isinstance(node, sample.Categorical):
        return {"choice": list(map(store, node.categories))}
    if isinstance(node, sample.Float | sample.Integer):
        return _store_range(node)
    if isinstance(node, np.generic):
        return store(node.item())
    if node is None or isinstance(node, int | float | str):
        return node
    raise TypeError(type(node).__name__)


def load(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if "ends" in node:
        return _load_range(node)
    ((kind, children),) = node.items()
    if kind == "dict":
        return {load(key): load(child) for key, child in children}
    return _COLLECTIONS[kind](list(map(load, children)))


def _store_range(domain: sample.Float | sample.Integer) -> dict[str, Any]:
    sampler, step = split_sampler(domain)
    return {
        "ends": [store(domain.lower), store(domain.upper)],
        "whole": isinstance(domain, sample.Integer),
        "log": isinstance(sampler, sample.LogUniform),
        "normal": [store(sampler.mean), store(sampler.sd)] if isinstance(sampler, sample.Normal) else None,
        "step": store(step),
    }


def _load_range(node: dict[str, Any]) -> sample.Domain:
    domain: Any = (sample.Integer if node["whole"] else sample.Float)(*node["ends"])
    if node["normal"]:
        domain = domain.normal(*node["normal"])
    elif node["log"]:
        domain = domain.loguniform()
    return domain if node["step"] is None else domain.quantized(node["step"])
