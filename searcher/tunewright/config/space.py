"""Lays a search file's space and constraints over its trainable's own."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Any

from tunewright.config.file import SearchFile
from tunewright.core.space import Space
from tunewright.core.trainable import DeviceDescription, SpaceSpec, Trainable
from tunewright.core.trial import Problem


def merged_space(
    file: SearchFile, trainable: Trainable, own: SpaceSpec, sizes: dict[str, int], foreign: Set[str]
) -> Space:
    """The trainable has checked it. What uses a `foreign` name is left out."""
    parameters = dict(own.parameters)
    for name, spec in file.space.items():
        if name not in foreign:
            parameters[name] = _keeping_condition(spec, parameters.get(name))
    constraints = [*own.constraints, *constraints_without(foreign, file.constraints)]
    space = Space(parameters, constraints, trainable.settings | sizes)
    trainable.check_names(space.names)
    varied = {
        name: domain.examples()
        for name, domain in zip(space.names, space.domains, strict=True)
        if name in file.space
    }
    for name, values in varied.items():
        trainable.check_parameter(name, values)
    trainable.check_together(varied)
    trainable.check_resources(file.resources, varied)
    return space


def foreign_names(
    trainable: Trainable, device: DeviceDescription | None, problem: Problem, problems: Sequence[Problem]
) -> set[str]:
    """The names that only the kernels of the other `problems` know. What uses one is not meant for this."""

    def names(of: Problem) -> set[str]:
        smallest = Problem(of.operation, of.dtype, dict.fromkeys(of.sizes, 1))
        kernel = trainable.variant(of)
        if kernel.why_unsupported(device, smallest):
            return set()
        return {*kernel.device_space(device, smallest).parameters, *of.sizes, *kernel.settings}

    examples = {(other.operation, other.dtype): other for other in problems}
    return set().union(*map(names, examples.values())) - names(problem)


def constraints_without(names: Set[str], constraints: Sequence[Any]) -> list[Any]:
    return [text for text in constraints if names.isdisjoint(_names_in(text))]


def _keeping_condition(spec: Any, replaced: Any) -> Any:
    """New values for a built-in's conditional parameter apply under the same condition."""
    if not (isinstance(replaced, Mapping) and "when" in replaced and isinstance(spec, list | Mapping)):
        return spec
    return {"when": replaced["when"], **({"choices": spec} if isinstance(spec, list) else spec)}


def _names_in(expression: Any) -> list[str]:
    return re.findall(r"[A-Za-z_]\w*", re.sub(r"'[^']*'|\"[^\"]*\"", "", str(expression)))
