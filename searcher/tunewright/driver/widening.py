"""Checks that a run's new space holds all of its old one."""

from collections.abc import Iterable, Iterator, Mapping
from random import Random
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.nesting import inner_values
from tunewright.core.parameters import MAX_POINTS, Domain
from tunewright.core.sampling import Sampler
from tunewright.core.space import Point, Space
from tunewright.core.trial import Params, describe

# A larger space is judged by a sample, besides its recorded trials.
_LISTED_COMBINATIONS, _DRAWS = 20_000, 2_000
_NEW_RUN = "start a new run with this one under `search.prior`"
_WAY_OUT = f"a run's `space` can only grow, so keep all that it had, or {_NEW_RUN}"


def require_wider(old: Space, new: Space, recorded: Iterable[Params], settings: Mapping[str, Any]) -> Params:
    """Returns the `settings` that stand for parameters which the old configurations lack."""
    for name, domain in zip(old.names, old.domains, strict=True):
        if name not in new.names:
            raise InputError(f"is gone, which makes the space narrower; {_WAY_OUT}", f"space.{name}")
        if lost := _lost(domain, new.domains[new.names.index(name)]):
            raise InputError(f"is narrower than before, as it lacks {lost}; {_WAY_OUT}", f"space.{name}")
    fixed = {**inner_values(settings, "/"), **inner_values(settings, "."), **settings}
    former = {name: fixed[name] for name in new.names if name in fixed}
    configurations = [*recorded, *map(old.decode, _points(old))]
    return {name: former[name] for params in configurations for name in _added_names(params, new, former)}


def _lost(old: Domain, new: Domain) -> str | None:
    if old.continuous and not new.continuous:
        return "the real numbers between its values"
    indices = range(old.count) if old.count <= MAX_POINTS else (0, 1, old.count - 2, old.count - 1)
    return next((repr(value) for value in map(old.value, indices) if new.index(value) is None), None)


def _points(space: Space) -> Iterator[Point]:
    if space.rows is not None or space.combinations <= _LISTED_COMBINATIONS:
        yield from space
        return
    sampler, rng, seen = Sampler(space), Random(0), set[Point]()
    while len(seen) < _DRAWS and (point := sampler.draw(rng, seen)) is not None:
        seen.add(point)
        yield point


def _added_names(params: Params, new: Space, former: Params) -> set[str]:
    """Raises InputError if the new space lacks this configuration."""
    try:
        kept = new.decode(new.encode(former | params))
    except InputError as error:
        _explain_new_parameter(params, new, former)
        reason = error.message.partition("; ")[0]
        raise InputError(
            f"is narrower than before, as {describe(params)} now {reason}; {_WAY_OUT}",
            "space",
        ) from None
    for name in params.keys() - kept.keys():
        raise InputError(
            f"is narrower than before, as it no longer holds for {describe(params)}; {_WAY_OUT}",
            f"space.{name}.when",
        )
    return kept.keys() - params.keys()


def _explain_new_parameter(params: Params, new: Space, former: Params) -> None:
    values, point = former | params, list[int]()
    for position, (name, domain) in enumerate(zip(new.names, new.domains, strict=True)):
        if not new.is_active(position, point):
            point += new.indices_at(position, point)
        elif name not in values:
            raise InputError(
                f"is new, and no setting says which value it had in trials such as {describe(params)}; "
                f"give it a `when` that they do not meet, or {_NEW_RUN}",
                f"space.{name}",
            )
        elif (index := domain.index(values[name])) is None:
            raise InputError(
                f"lacks {values[name]!r}, which the earlier trials had as a setting; add that value",
                f"space.{name}",
            )
        else:
            point.append(index)
