"""Carries out a search or a campaign, once its ledger is open and its workers are up."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tunewright.config.checks import check_measurable
from tunewright.config.search import Search, SearchPlan
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.rehearsal import DescribedKernel
from tunewright.core.sampling import require_a_valid_point
from tunewright.core.space import Space
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Params, Problem, Scope
from tunewright.core.workers import Observers
from tunewright.driver.kept_files import BestFiles
from tunewright.driver.live_board import LiveBoard
from tunewright.driver.rehearsal import rehearse
from tunewright.driver.warm_start import Priors
from tunewright.ledger.metadata import KernelRecord, RunMetadata, kernel_key
from tunewright.profiles.baselines import record_conditions
from tunewright.profiles.campaign import Campaign
from tunewright.profiles.entries import shippable
from tunewright.study.loop import TrialLoop
from tunewright.study.remeasure import hold_finals, time_front_again
from tunewright.study.repeats import possible_finalists, repeat_finalists
from tunewright.study.session import Session
from tunewright_kernels.expressions import parse


def run_search(session: Session, definition: Search, plan: SearchPlan | None, priors: Priors) -> None:
    """`plan` is the one made beforehand, which holds only where no device shapes the space."""
    problem, device = definition.problem(), None
    if definition.timed:
        device = _devices(session, definition, every_kind=False)[0]
    if device or plan is None:
        plan = definition.plan(device, problem)
    if device and problem:
        _rehearse(session, definition, device, problem, plan.space)
        _record_kernel(session, definition, device, problem)
    with _recording_generated_sources(session, definition):
        _search(session, definition, plan, priors, device, problem)


def _search(
    session: Session,
    definition: Search,
    plan: SearchPlan,
    priors: Priors,
    device: DeviceDescription | None,
    problem: Problem | None,
) -> None:
    session.ledger.record(
        RunMetadata(default=plan.default, total=definition.options.planned_trials(plan.size))
    )
    if problem is None and plan.space.rows is None:
        board = LiveBoard(session.ledger.path.parent, plan.space, user=session.observer)
        session.observer = Observers(session.observer, board)
    finalists, files = definition.options.finalist_count, None
    if keep := definition.trial.keep:
        contenders = possible_finalists(session.objective, finalists) if definition.repeats else 0
        files = BestFiles(session.objective, keep, contenders)
        session.observer = Observers(session.observer, files)
    scope = Scope(device["kind"] if device else None, problem)
    trainable, known = definition.trainable, priors.about(problem)
    loop = TrialLoop(
        session, scope, plan.space, definition.options, plan.starts, None, known, trainable.epochs
    )
    # A recorded table's failures are its data.
    loop.run(definition.name, plan.size, may_give_up=plan.space.rows is None)
    if problem:
        hold_finals(session, scope, plan.default)
    elif definition.repeats:
        repeat_finalists(session, scope, finalists, definition.repeats)
        if files:
            files.conclude(session.trials(scope))
    elif trainable.timed_metric:
        time_front_again(session, scope, trainable.timed_metric)
    else:
        return
    session.observer.revised(next(iter(session.objective.rank(session.trials(scope))), None))


def run_campaigns(session: Session, definition: Search, priors: Priors) -> None:
    session.ledger.record(RunMetadata(weights=definition.weights(), max_profiles=definition.max_profiles))
    reasons = []
    devices = _devices(session, definition, every_kind=True)
    shape_count = len(devices) * len(definition.problems())
    for device in devices:
        spaces, groups = _DeviceSpaces(definition, device), defaultdict(list)
        for problem in definition.problems():
            reasons.append(spaces.why_skipped(problem))
            if reasons[-1]:
                session.observer.notice(f"Skipping {problem}: {reasons[-1]}")
                shape_count -= 1
            else:
                groups[problem.operation, problem.dtype].append(problem)
        session.ledger.record(RunMetadata(shape_count=shape_count))
        for problems in groups.values():
            _rehearse(session, definition, device, problems[0], spaces.space(problems[0])[0])
            _record_kernel(session, definition, device, problems[0])
            with _recording_generated_sources(session, definition):
                options, sampled = definition.options, definition.sampled_shapes
                Campaign(session, device["kind"], problems, spaces, options, priors.about, sampled).run()
    if all(reasons):
        raise InputError(f"none fits the device ({reasons[0]}); add a smaller one", "shapes")


def _rehearse(
    session: Session, definition: Search, device: DeviceDescription, problem: Problem, space: Space
) -> None:
    if isinstance(kernel := definition.trainable, DescribedKernel):
        earlier = session.ledger.trials(device["kind"], problem, logs=False)
        worked = [trial.params for trial in earlier if trial.ok][:1]
        starts = definition.options.starts(space.names).values()
        rehearse(session, kernel, device["kind"], problem, space, [*worked, *starts])


@contextmanager
def _recording_generated_sources(session: Session, definition: Search) -> Iterator[None]:
    """However the search ends, an export finds the text of each configuration that it may ship."""
    try:
        yield
    finally:
        if isinstance(kernel := definition.trainable, DescribedKernel) and kernel.is_generated:
            run = session.ledger.metadata()
            trials = [
                session.objective.marked(each)
                for each in session.ledger.trials(logs=False)
                if each.number not in run.replaced
            ]
            with definition.environment.providing():
                generated = [
                    {"params": each, "source": kernel.generate(each)} for each in shippable(run, trials)
                ]
            entries = {
                key: record.model_copy(update={"kernel": (record.kernel or {}) | {"generated": generated}})
                for key, record in run.entries.items()
            }
            session.ledger.record(RunMetadata(entries=entries))


def _record_kernel(session: Session, definition: Search, device: DeviceDescription, problem: Problem) -> None:
    constraints = definition.constraints(device, problem)
    used = {name for text in constraints for name in parse(text).names}
    record = KernelRecord(
        constraints=constraints,
        constants={name: value for name, value in definition.settings(problem).items() if name in used},
        kernel=definition.trainable.variant(problem).source,
    )
    session.ledger.record(
        RunMetadata(entries=session.ledger.metadata().entries | {kernel_key(problem): record})
    )
    record_conditions(session, definition.trainable.variant(problem), device, problem)


@dataclass(frozen=True)
class _DeviceSpaces:
    definition: Search
    device: DeviceDescription

    def space(self, problem: Problem) -> tuple[Space, list[Params]]:
        space, starts = self.definition.space(self.device, problem)
        return space, self.definition.ordered_starts(starts, space)

    def why_skipped(self, problem: Problem) -> str | None:
        if reason := self.definition.why_unsupported(self.device, problem):
            return reason
        space, _ = self.space(problem)
        try:
            require_a_valid_point(space)
        except InputError as error:
            return error.message
        return None

    def allows(self, problem: Problem, params: Params) -> bool:
        return self.definition.allows(self.device, problem, params)

    def vendors(self, problem: Problem) -> list[Params]:
        return self.definition.trainable.variant(problem).vendor_profiles(self.device, problem)


def _devices(session: Session, definition: Search, *, every_kind: bool) -> list[DeviceDescription]:
    """Kinds never compete, so a search keeps to one, and a campaign takes each in turn."""
    devices = session.workers.devices()
    recorded = {device["kind"]: device for device in session.ledger.metadata().devices}
    at_hand = {}
    for device in devices:
        kind = device["former_kind"] if device.get("former_kind") in recorded else device["kind"]
        at_hand[kind] = device | {"kind": kind}
    kinds = [kind for kind in sorted(at_hand) if kind in recorded]
    if recorded and not kinds:
        raise TunewrightError(
            f"this run was timed on {', '.join(recorded)}, and the workers have {', '.join(at_hand)}; "
            "start a new run, with this one under `search.prior`"
        )
    kinds = sorted(at_hand) if every_kind else (kinds or sorted(at_hand))[:1]
    for kind in kinds:
        check_measurable(definition.objective, definition.trainable, at_hand[kind])
    session.ledger.record(
        RunMetadata(devices=list((recorded | {kind: at_hand[kind] for kind in kinds}).values()))
    )
    for kind, device in at_hand.items():
        text = f"{device['name']} ({device['type']}, {device['backend']})"
        session.observer.notice(f"Tuning on {text}." if kind in kinds else f"Workers with {text} stay idle.")
    return [at_hand[kind] for kind in kinds]
