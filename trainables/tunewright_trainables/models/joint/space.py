"""The genome: the model's hyperparameters, and a tiling that suits the device and the largest layer."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.parameters import Domain, parse_domain
from tunewright.core.trainable import SpaceSpec, UnsupportedProblem
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.errors import UnsupportedError
from tunewright_kernels.launching.plan import check_problem
from tunewright_kernels.templates.gemm import gemm_template

DTYPE = "float32"
TEMPLATE = gemm_template("nn", bias=True, relu=True)


def layer_sizes(rows: int, widths: Sequence[int]) -> list[dict[str, int]]:
    """The GEMM of each layer. `widths` runs from the features to the classes."""
    return [{"m": rows, "n": outputs, "k": inputs} for inputs, outputs in itertools.pairwise(widths)]


def tiling_space(info: DeviceInfo, layers: Sequence[Mapping[str, int]]) -> SpaceSpec:
    try:
        for sizes in layers:
            check_problem(info, TEMPLATE, DTYPE, sizes)
    except UnsupportedError as error:
        raise UnsupportedProblem(
            f"{error}; lower it, or `hidden_layers`", "settings.inference_batch"
        ) from None
    space = TEMPLATE.space(info, DTYPE, max(layers, key=lambda sizes: math.prod(sizes.values())))
    # A trial may train a model, so none is spent on the family made for other hardware.
    families = list(dict.fromkeys(start["family"] for start in space.starts))
    return SpaceSpec({**space.parameters, "family": families}, space.constraints, space.starts)


def domains_of(parameters: Mapping[str, Any]) -> dict[str, Domain]:
    domains = {}
    for name, spec in parameters.items():
        try:
            domains[name] = parse_domain(spec)
        except InputError as error:
            raise InputError(error.message, f"space.{name}") from None
    return domains


def genome(model: SpaceSpec, tiling: SpaceSpec, searched: Mapping[str, Domain]) -> SpaceSpec:
    """It starts with the first, middle and last `hidden_layers`, each on the untuned tiling."""
    start = dict(tiling.starts[0])
    for name, domain in searched.items():
        if name not in start or domain.index(start[name]) is None:
            start[name] = domain.value(domain.count // 2)
    starts = [start]
    if layers := searched.get("hidden_layers"):
        starts += [start | {"hidden_layers": layers.value(index)} for index in (0, layers.count - 1)]
    return SpaceSpec(
        {**model.parameters, **tiling.parameters}, [*model.constraints, *tiling.constraints], starts
    )
