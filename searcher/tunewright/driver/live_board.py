"""Keeps a model search's TensorBoard folder up as trials finish."""

import shlex
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trial import Trial
from tunewright.core.workers import Observer
from tunewright.export.tensorboard import LIVE_FOLDER_NAME, Board

FOLDER_NAME = LIVE_FOLDER_NAME
# TensorBoard draws no more runs than this with ease.
MAX_TRIALS = 1_000
_SECONDS_OF_A_MODEL = 0.05


class LiveBoard(Observer):
    """Trials are held back until they look like a model's: they have epochs, or take some time."""

    def __init__(self, run_folder: Path, space: Space, user: Observer) -> None:
        self._folder, self._user = run_folder / FOLDER_NAME, user
        domains = zip(space.names, space.domains, strict=True)
        self._board = Board(self._folder, {name: domain.examples() for name, domain in domains})
        self._held_back: list[Trial] = []
        self._count, self._seconds = 0, 0.0
        self._writing = self._given_up = False

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        for trial in earlier[:MAX_TRIALS]:
            self._take(trial, is_written=self._board.has(trial))

    def trial(self, trial: Trial) -> None:
        if self._count < MAX_TRIALS:
            self._take(trial, is_written=False)
        elif self._writing and not self._given_up:
            self._give_up(f"it has the first {MAX_TRIALS:,}")

    def _take(self, trial: Trial, is_written: bool) -> None:
        if self._given_up:
            return
        self._count += 1
        self._seconds += trial.seconds
        if not is_written:
            self._held_back.append(trial)
        if not self._writing and (trial.epochs or self._seconds >= _SECONDS_OF_A_MODEL * max(self._count, 5)):
            self._writing = True
            install = "" if find_spec("tensorboard") else "pip install tensorboard; "
            self._user.notice(f"TensorBoard: {install}tensorboard --logdir {shlex.quote(str(self._folder))}")
        try:
            while self._writing and self._held_back:
                self._board.write(self._held_back.pop())
        except OSError as error:
            self._give_up(f"{self._folder} cannot be written ({error.strerror})")

    def _give_up(self, reason: str) -> None:
        self._given_up = True
        self._user.notice(
            f"TensorBoard gets no more trials: {reason}. `tunewright export --format tensorboard` writes all."
        )
