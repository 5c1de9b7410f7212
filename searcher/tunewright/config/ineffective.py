"""Finds what a search file asks for in vain. Each finding is a key and the cause; the search still runs."""

import ast
import itertools
import math
from collections.abc import Iterator
from random import Random

from tunewright.config.file import SearchFile
from tunewright.core.equalities import REMEDY, has_equality_of_reals
from tunewright.core.errors import InputError
from tunewright.core.sampling import Sampler
from tunewright.core.space import Rule, Space
from tunewright.core.trainable import Trainable
from tunewright.ledger.metadata import ASK_AND_TELL
from tunewright.strategies import STRATEGIES
from tunewright.strategies.genetic import FIRST_PARENTS
from tunewright.strategies.options import GENETIC_OPTIONS, SearchOptions
from tunewright_kernels.expressions import name_of
from tunewright_trainables.timed_function import TimedFunction

Findings = Iterator[tuple[str, str]]

_MAX_CASES = 2_000
_SAMPLED_TRIALS = 20


def in_a_single_search(file: SearchFile) -> Findings:
    for key in ("shapes", "max_profiles", "sampled_shapes"):
        if getattr(file, key) is not None:
            yield key, "has no effect on `run`; only `tunewright profile` reads it, for kernels"


def in_any_search(file: SearchFile, trainable: Trainable, space: Space, size: int | None) -> Findings:
    options = file.search
    # A kernel's space differs from shape to shape.
    trials = options.planned_trials(None if trainable.variants() else size)
    yield from _breeding(options, trials)
    yield from _early_stopping(options, trainable, space, trials)
    yield from _rules(file, trainable, space)
    if options.patience and trials and options.patience >= trials:
        yield "search.patience", f"has no effect, as the search ends after {trials} trials; lower it"
    yield from _starts(options, space)
    if (options.finalists or options.repeats) and (cause := why_not_repeated(file, trainable)):
        yield f"search.{'repeats' if options.repeats else 'finalists'}", f"has no effect, as {cause}"
    is_at_best = isinstance(file.objective, dict) and str(file.objective.get("at")).lower() == "best"
    if is_at_best and (not trainable.has_epochs or _reports_once(trainable)):
        yield "objective.at", "has no effect, as these trials report one result and no epochs"
    if file.trainable == ASK_AND_TELL:
        for key in ("resources", "trial"):
            for name in getattr(file, key).model_dump(exclude_defaults=True):
                yield f"{key}.{name}", "has no effect, as your own program runs a Study's trials"


def why_not_repeated(file: SearchFile, trainable: Trainable) -> str | None:
    if file.search.repeats == 0:
        return "`repeats` is 0"
    if file.trainable == ASK_AND_TELL:
        return "your own program runs a Study's trials"
    if trainable.recorded_table:
        return "a recorded result is the same every time"
    return "the fastest kernels are always timed again" if trainable.variants() else None


def _reports_once(trainable: Trainable) -> bool:
    return bool(trainable.recorded_table) or isinstance(trainable, TimedFunction)


def _starts(options: SearchOptions, space: Space) -> Findings:
    points = set()
    for key, start in options.starts(space.names).items():
        kept = space.snap(start)
        for name in start:
            if name not in kept:
                yield f"{key}.{name}", "has no effect, as that parameter is absent with these values"
        if (point := space.encode(start)) in points:
            yield key, "has no effect, as an earlier entry is the same configuration"
        points.add(point)
    if (limit := options.trial_limit) and len(points) > limit:
        yield "search.start", f"has {len(points)} configurations, and the budget is {limit}; raise that"


def _breeding(options: SearchOptions, trials: int | None) -> Findings:
    for name in sorted(GENETIC_OPTIONS & options.model_fields_set):
        key = f"search.{name}"
        if options.strategy != "genetic":
            if options.strategy in STRATEGIES:
                yield key, f"has no effect on the strategy `{options.strategy}`; only `genetic` reads it"
        elif trials and trials <= min(FIRST_PARENTS, options.population):
            yield key, f"has no effect, as the search ends after {trials} trials, before any is bred"
        elif name == "flip_probability" and not options.mutation:
            yield key, "has no effect, as `mutation` is 0"


def _early_stopping(
    options: SearchOptions, trainable: Trainable, space: Space, trials: int | None
) -> Findings:
    if not (stopping := options.early_stopping):
        return
    key = "search.early_stopping"
    if _reports_once(trainable):
        yield key, "has no effect, as these trials report one result and no epochs"
    elif trials == 1:
        yield key, "has no effect, as a single trial has none to be compared with"
    else:
        sampler, rng = Sampler(space), Random(0)
        points = filter(None, (sampler.draw(rng) for _ in range(_SAMPLED_TRIALS)))
        lengths = (trainable.epochs(space.decode(point)) for point in points)
        if all(length is not None and length <= stopping.grace_epochs for length in lengths):
            yield (
                key,
                f"has no effect, as trials end within `grace_epochs` ({stopping.grace_epochs}); lower that",
            )


def _rules(file: SearchFile, trainable: Trainable, space: Space) -> Findings:
    written = {" ".join(str(text).strip().splitlines()) for text in file.constraints}
    constraints = [rule for rule in space.constraints if rule.text in written]
    conditions = [
        rule
        for name, rule in zip(space.names, space.conditions, strict=True)
        if rule and isinstance(file.space.get(name), dict) and "when" in file.space[name]
    ]
    for rule in constraints:
        # A kernel's constraint over sizes and types says which shapes it takes.
        if not rule.positions and not (trainable.variants() and rule.expression.names):
            yield rule.key, f"`{rule.text}` has no effect, as it names no parameter"
    for rule in [*constraints, *conditions]:
        if has_equality_of_reals(rule, space):
            yield rule.key, f"`{rule.text}` asks real numbers to be exactly equal, which is rare; {REMEDY}"
        elif misspelling := next(_misspelt_choices(rule, space), None):
            yield rule.key, f"in `{rule.text}`, {misspelling}"
        elif rule in conditions and _is_never_true(rule, space):
            yield rule.key, f"`{rule.text}` is never true, so no trial gets this parameter"


def _misspelt_choices(rule: Rule, space: Space) -> Iterator[str]:
    """Text that a parameter never equals, though it reads like one of its choices."""
    for node in ast.walk(rule.expression.tree):
        if not isinstance(node, ast.Compare):
            continue
        sides = [node.left, *node.comparators]
        names = [
            name_of(side) for side in sides if isinstance(side, ast.Name) and name_of(side) in space.names
        ]
        items = [item for side in sides for item in getattr(side, "elts", [side])]
        texts = [
            item.value for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str)
        ]
        for name, text in itertools.product(names, texts):
            choices = space.domains[space.names.index(name)].examples()
            alike = [choice for choice in choices if str(choice).casefold() == text.casefold()]
            if alike and text not in choices:
                yield f"`{name}` is never {text!r}; did you mean {alike[0]!r}?"


def _is_never_true(rule: Rule, space: Space) -> bool:
    counts = [space.domains[position].count for position in rule.positions]
    if math.prod(counts) > _MAX_CASES:
        return False
    point = [0] * len(space.names)
    for indices in itertools.product(*map(range, counts)):
        for position, index in zip(rule.positions, indices, strict=True):
            point[position] = index
        try:
            if rule.holds(point):
                return False
        except InputError:  # a constraint may rule this case out
            continue
    return True
