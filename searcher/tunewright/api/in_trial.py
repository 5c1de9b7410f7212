"""Tunes and times a built-in kernel in the calling process, such as a trial of the user's function."""

import copy
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError, suggest
from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trainable import TIME, KernelEvaluator, Placement, SpaceSpec
from tunewright.core.trial import Job, Metrics, Outcome, Problem, Scope, Status, TrialFailure
from tunewright.core.validation import validate
from tunewright.core.values import canonical
from tunewright.core.workers import Task, Workers
from tunewright.ledger import Ledger
from tunewright.strategies.options import SearchOptions
from tunewright.study.loop import TrialLoop
from tunewright.study.remeasure import hold_finals
from tunewright.study.session import Session
from tunewright_trainables.registry import load_trainable, template_names

_tuned: dict[str, Metrics] = {}


def time_kernel(name: str, params: Mapping[str, Any] | None = None, **settings: Any) -> Metrics:
    """Checks and times one configuration of the built-in kernel `name`. Gives its metrics and `params`.

    `params` defaults to the untuned configuration. `settings` are the kernel's, as in a search file.
    """
    with _opened(name, settings) as (evaluator, problem, spec):
        params = dict(spec.starts[0] if params is None else params)
        (result,) = evaluator.compare([Job(params, problem=problem)])
    if isinstance(result, TrialFailure):
        raise result
    return result | {"params": params}


def tune_kernel(name: str, *, budget: int = 10, seed: int = 0, **settings: Any) -> Metrics:
    """As `time_kernel`, for the fastest of `budget` configurations. A process remembers each answer."""
    options = validate(SearchOptions, {"budget": budget, "seed": seed})
    key = canonical([name, budget, seed, {setting: str(value) for setting, value in settings.items()}])
    if key not in _tuned:
        with (
            _opened(name, settings) as (evaluator, problem, spec),
            tempfile.TemporaryDirectory(prefix="tunewright-") as folder,
            Ledger.create(Path(folder), {}) as ledger,
        ):
            session = Session(ledger, _ThisProcess(evaluator), Objective(TIME), seed=0)
            scope, space = Scope("here", problem), Space(spec.parameters, spec.constraints, problem.sizes)
            TrialLoop(session, scope, space, options, spec.starts).run(name)
            hold_finals(session, scope)
            trials = session.trials(scope)
        if not (ranked := session.objective.rank(trials)):
            raise TrialFailure(Status.FAILED, f"no configuration of {problem} ran: {trials[0].error}")
        _tuned[key] = ranked[0].metrics | {"params": ranked[0].params}
    return copy.deepcopy(_tuned[key])


@contextmanager
def _opened(name: str, settings: dict[str, Any]) -> Iterator[tuple[KernelEvaluator, Problem, SpaceSpec]]:
    """Within it, the device is this process's alone."""
    # Imported here, so that the commands that need no kernel do not load them.
    from tunewright_trainables.kernels.devices import exclusive_use

    if name not in (names := template_names()):
        raise InputError(f"`{name}` is no built-in kernel; {suggest(name, names)}")
    trainable = load_trainable(name, settings, Path.cwd())
    problem = trainable.problem()
    assert problem
    kernel = trainable.variant(problem)
    evaluator = kernel.open(Placement(cpus=1))
    spec = kernel.device_space(evaluator.device, problem)
    with exclusive_use(evaluator.device):
        yield evaluator, problem, spec


class _ThisProcess(Workers):
    def __init__(self, evaluator: KernelEvaluator) -> None:
        self._evaluator = evaluator

    def run(self, next_task: Callable[[], Task | None], device_kind: str | None = None) -> None:
        while task := next_task():
            results: Sequence[Metrics | TrialFailure]
            try:
                compare, evaluate = self._evaluator.compare, self._evaluator.evaluate
                results = compare(task.jobs) if task.interleaved else [evaluate(task.jobs[0])]
            except TrialFailure as failure:
                results = [failure] * len(task.jobs)
            task.on_done(list(map(_outcome, results)), "")


def _outcome(result: Metrics | TrialFailure) -> Outcome:
    if not isinstance(result, TrialFailure):
        return Outcome(Status.OK, result)
    if result.restart:  # this process is of no more use, so the trial that called must end
        raise result
    return Outcome(result.status, error=str(result))
