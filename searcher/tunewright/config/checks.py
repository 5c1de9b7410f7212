"""Checks that a search's goals, requirements and ways of ending suit each other and its trainable."""

from collections.abc import Iterable
from decimal import Decimal

from tunewright.core.errors import InputError, suggest
from tunewright.core.nesting import inner_values
from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trainable import DeviceDescription, Trainable
from tunewright.strategies.options import SearchOptions
from tunewright_kernels.expressions import parse

MAX_GRID_SIZE = 10_000_000


def check_grid(space: Space, size: int, options: SearchOptions) -> None:
    for name, domain in zip(space.names, space.domains, strict=True):
        if domain.continuous:
            raise InputError(
                "a grid cannot cover a continuous range; add `points: 5`, or use another strategy",
                f"space.{name}",
            )
    if not (options.budget or options.time) and size > MAX_GRID_SIZE:
        raise InputError(
            f"a grid may have {MAX_GRID_SIZE:,} configurations, and this one has up to "
            f"{Decimal(space.combinations):.3g}; set `search.budget`, or use another strategy",
            "search.strategy",
        )


def check_goals(objective: Objective, options: SearchOptions, trainable: Trainable, name: str) -> None:
    known = trainable.metrics
    for goal in objective.goals:
        if known is not None and goal.metric not in known:
            raise InputError(
                f"`{name}` has no metric `{goal.metric}`; {suggest(goal.metric, known)}", "objective"
            )
    if options.target is not None and len(objective.goals) > 1:
        raise InputError("needs a single objective; put the other metrics under `require`", "search.target")
    if options.early_stopping and not trainable.has_epochs:
        raise InputError("its trials have no epochs to stop after; remove it", "search.early_stopping")


def check_required_names(objective: Objective, trainable: Trainable, parameters: Iterable[str]) -> None:
    """A function's metrics are not known before it runs, so its trials fail instead."""
    if (known := trainable.metrics) is None:
        return
    inputs = {*parameters, *trainable.settings, *inner_values(trainable.settings, ".")}
    for text in objective.require:
        names = parse(text).among({*inputs, *known}).names
        for name in sorted(names - inputs - set(known)):
            raise InputError(f"there is no metric `{name}`; {suggest(name, known)}", "require")
        if names.isdisjoint(known):
            raise InputError(f"`{text}` names no metric; move it to `constraints`", "require")


def check_campaign_goals(objective: Objective, options: SearchOptions) -> None:
    for key, given in (
        ("objective", len(objective.goals) > 1),
        ("require", objective.require),
        ("search.target", options.target is not None),
    ):
        if given:
            remedy = "name one metric" if key == "objective" else "remove it"
            raise InputError(
                f"`profile` keeps the fastest kernel of every shape; {remedy}, or tune one shape with `run`",
                key,
            )
    if not objective.is_speed:
        raise InputError(
            f"`profile` keeps the fastest kernel of every shape, and cannot {objective.direction} "
            f"`{objective.metric}`; remove it, or tune one shape with `run`",
            "objective",
        )


def check_measurable(objective: Objective, trainable: Trainable, device: DeviceDescription) -> None:
    goals = [goal.metric for goal in objective.goals]
    for metric in sorted(trainable.judged_metrics):
        if reason := trainable.why_unmeasured(device, metric):
            raise InputError(reason, "objective" if metric in goals else "require")
