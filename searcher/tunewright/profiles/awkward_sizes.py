"""Tries a campaign's profiles on sizes that are odd, prime, off by one or tiny.

Tuned shapes are mostly round, and the selector offers their profiles for any shape.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from tunewright.core.checks import CheckOnly
from tunewright.core.errors import InputError
from tunewright.core.trial import Outcome, Params, Problem, Status, describe
from tunewright.core.workers import Task
from tunewright.profiles.entries import Selector
from tunewright.profiles.size_checks import SizeCheck, WrongSize, recorded_size_checks
from tunewright.profiles.size_rules import Sizes, only, separating_rules
from tunewright.study.session import Session
from tunewright_kernels.expressions import ExpressionError, satisfies
from tunewright_kernels.templates import TEMPLATES

_FAULTS = (Status.WRONG_RESULT, Status.CRASHED, Status.TIMED_OUT)
# After this many faults, a profile is kept to the shapes on which it was right.
_MAX_FAULTS = 16
# How far it looks for the next size that the constraints allow.
_MAX_STEPS = 4096
# The built-ins' references are costly, and their edge cases show on small shapes.
_BUILT_IN_SIZE = 128


def check_awkward_sizes(
    session: Session, selector: Selector, allows: Callable[[Problem, Params], bool]
) -> None:
    """Records and reports each kept profile's check. `allows` raises InputError for impossible sizes."""
    for index, params in enumerate(selector.own.profiles):
        check = next((each for each in selector.size_checks if each.params == params), None)
        if check is None:
            check = _Prober(session, selector, params, allows).run()
            checks = [*recorded_size_checks(session.ledger.metadata()), check]
            session.ledger.set_facts(size_checks=[each.model_dump() for each in checks])
        title = f"profile {index} of {selector.operation} {selector.dtype} ({describe(params)})"
        if check.wrong:
            first = check.wrong[0]
            session.observer.notice(
                f"Warning: {title} is wrong for {describe(first.sizes)}: {first.error}. "
                f"The exports choose it only where `{'` and `'.join(check.rules)}`. "
                "Correct the kernel, or add that to `constraints`."
            )
        if check.unchecked:
            first = check.unchecked[0]
            session.observer.notice(
                f"Warning: {title} could not be checked for {describe(first.sizes)}: {first.error}"
            )


class _Prober:
    """After each fault it guesses the missing constraint, and tries the sizes that this still allows."""

    def __init__(
        self, session: Session, selector: Selector, params: Params, allows: Callable[[Problem, Params], bool]
    ) -> None:
        self._session, self._selector, self._params, self._allows = session, selector, params, allows
        self._sizes, self._free = selector.free_sizes, selector.free_sizes.names
        tuned = [self._sizes.of(problem.sizes) for problem in selector.problems]
        right, wrong = selector.verdicts(params)
        self._right = [sizes for sizes in right if sizes in tuned]
        # They sharpen the rules, but are too many for the record.
        self._sampled = [sizes for sizes in right if sizes not in tuned]
        self._wrong = [
            WrongSize(sizes=self._sizes.of(trial.problem.sizes), error=trial.error or trial.status.value)
            for trial in selector.faults
            if trial.problem and trial.params == params
        ]
        self._wrong += [WrongSize(sizes=sizes, error=error) for sizes, error in wrong]
        self._max_faults = _MAX_FAULTS + len(wrong)
        self._unchecked: list[WrongSize] = []
        self._tried = [*self._right, *(each.sizes for each in self._wrong)]
        self._base = min(
            self._right or self._sampled, key=lambda sizes: math.prod(sizes.values()), default={}
        )
        self._axes = [*([name] for name in self._free), *([self._free] if len(self._free) > 1 else [])]
        if selector.operation in TEMPLATES and not selector.extras.get("kernel"):
            self._base = {name: min(size, _BUILT_IN_SIZE) for name, size in self._base.items()}
            self._axes = [self._free]

    def run(self) -> SizeCheck:
        while True:
            right = [*self._right, *self._sampled]
            rules = separating_rules(right, [each.sizes for each in self._wrong])
            if len(self._wrong) >= self._max_faults:
                rules = [only(right)]
                break
            if not any(map(self._is_wrong, self._awkward(rules))):
                break
        return SizeCheck(
            device_kind=self._selector.device["kind"],
            operation=self._selector.operation,
            dtype=self._selector.dtype,
            params=self._params,
            right=self._right,
            wrong=self._wrong,
            unchecked=self._unchecked,
            rules=rules,
        )

    def _awkward(self, rules: Sequence[str]) -> Iterator[dict[str, int]]:
        for names in self._axes if self._base else ():
            for series in _series(self._base, names):
                allowed = (sizes for sizes in series if satisfies(rules, sizes) and self._is_allowed(sizes))
                if (sizes := next(allowed, None)) and sizes not in self._tried:
                    yield sizes

    def _is_allowed(self, sizes: Sizes) -> bool:
        try:
            return self._allows(self._sizes.problem(sizes), self._params)
        except (InputError, ExpressionError):
            return False

    def _is_wrong(self, sizes: dict[str, int]) -> bool:
        outcomes: list[Outcome] = []
        job = CheckOnly(self._params, self._session.seed, self._sizes.problem(sizes))
        tasks = iter([Task(f"check of {job.problem}", [job], lambda done, _: outcomes.extend(done))])
        self._session.workers.run(lambda: next(tasks, None), self._selector.device["kind"])
        (outcome,) = outcomes
        self._tried.append(sizes)
        if outcome.status is Status.OK:
            self._right.append(sizes)
        elif outcome.status is not Status.INVALID:  # `Library` passes over what cannot be launched
            found = self._wrong if outcome.status in _FAULTS else self._unchecked
            found.append(WrongSize(sizes=sizes, error=outcome.error or outcome.status.value))
        return outcome.status in _FAULTS


def _series(base: Sizes, names: Sequence[str]) -> list[Iterable[dict[str, int]]]:
    """Shapes that differ from the base in these sizes. The first allowed one of each series is tried."""

    def moved(steps: Iterable[int]) -> Iterator[dict[str, int]]:
        return ({**base, **{name: base[name] + step for name in names}} for step in steps)

    def set_to(values: Iterable[int]) -> Iterator[dict[str, int]]:
        return ({**base, **dict.fromkeys(names, value)} for value in values)

    least = min(base[name] for name in names)
    above = range(1, _MAX_STEPS)
    return [
        moved(itertools.chain(above, (least, 2 * least))),
        moved(range(-1, -min(least, _MAX_STEPS), -1)),
        set_to(filter(_is_prime, range(least + 2, least + _MAX_STEPS))),
        set_to(above),
        set_to(above[2:]),
        # Three times a power of two is round, and yet no power of two.
        moved([least // 2]),
    ]


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
