"""The spaces of a campaign's shapes, and the steps that it takes in them."""

from typing import Any, Protocol

from tunewright.core.parameters import Domain, is_number
from tunewright.core.space import ABSENT, Space
from tunewright.core.trial import Params, Problem

# A larger domain is crossed in strides, as the very next value would differ too little to matter.
_STEPS_ACROSS = 16


class Spaces(Protocol):
    """What a campaign needs of the search file, for one device."""

    def space(self, problem: Problem) -> tuple[Space, list[Params]]:
        """With the configurations worth trying first."""

    def allows(self, problem: Problem, params: Params) -> bool:
        """By the user's constraints. A profile may lie outside a built-in's space, which is trimmed."""

    def vendors(self, problem: Problem) -> list[Params]: ...


def neighbours(space: Space, params: Params) -> list[Params] | None:
    """Each differs by one step in one parameter. None if nothing like `params` is valid in this space.

    A profile from another shape may lie outside this one's space; the nearest point then stands in for it.
    """
    indices = [
        _nearest(domain, params.get(name)) for name, domain in zip(space.names, space.domains, strict=True)
    ]
    centre = space.settle(indices)
    if centre is None:
        return None
    points = [centre]
    for position, (domain, index) in enumerate(zip(space.domains, centre, strict=True)):
        if index == ABSENT:
            continue
        stride = max(1, domain.count // _STEPS_ACROSS)
        steps = (
            [index - stride, index + stride] if domain.ordered else range(min(domain.count, _STEPS_ACROSS))
        )
        for step in steps:
            if 0 <= step < domain.count and (
                point := space.settle([*indices[:position], step, *indices[position + 1 :]])
            ):
                points.append(point)
    return [found for found in map(space.decode, dict.fromkeys(points)) if found != params]


def _nearest(domain: Domain, value: Any) -> int:
    if (index := domain.index(value)) is not None:
        return index
    if not (domain.ordered and is_number(value)):
        return 0
    stride = max(1, domain.count // 1024)
    return min(range(0, domain.count, stride), key=lambda index: abs(domain.value(index) - value))
