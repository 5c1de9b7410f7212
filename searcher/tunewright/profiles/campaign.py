"""Tunes a kernel for each of several shapes, then times every winner on every shape."""

from collections.abc import Callable, Sequence

from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Params, Problem, canonical
from tunewright.study.finals import time_side_by_side
from tunewright.study.session import Scope, Session

SearchShape = Callable[[Problem, list[Params], str], None]


class Campaign:
    def __init__(
        self, session: Session, device: DeviceDescription, problems: Sequence[Problem], search: SearchShape
    ) -> None:
        self._session, self._search = session, search
        self._scopes = [Scope(device["kind"], problem) for problem in problems]

    def run(self) -> None:
        winners: dict[str, Params] = {}
        for number, scope in enumerate(self._scopes, 1):
            assert scope.problem
            self._search(
                scope.problem, list(winners.values()), f"[{number}/{len(self._scopes)}] {scope.problem}"
            )
            for trial in self._session.objective.rank(self._session.trials(scope))[:1]:
                winners[canonical(trial.params)] = trial.params
        self._session.observer.notice(f"Timing {len(winners)} profiles on {len(self._scopes)} shapes.")
        for scope in self._scopes:
            self._cross_measure(scope, winners)

    def _cross_measure(self, scope: Scope, profiles: dict[str, Params]) -> None:
        session = self._session
        measured = {canonical(trial.params) for trial in session.trials(scope)}
        tasks = (
            session.task(scope, params, None, lambda _: None)
            for key, params in profiles.items()
            if key not in measured
        )
        session.workers.run(lambda: next(tasks, None), scope.device_kind)
        working = [
            trial for trial in session.trials(scope) if trial.ok and canonical(trial.params) in profiles
        ]
        if not all(trial.finalist for trial in working):
            time_side_by_side(session, scope, working)
