"""How many epochs a trial will have. Most trainables do not say, so finished trials have to show it."""

from collections.abc import Callable, Mapping
from typing import Any

from tunewright.core.parameters import is_number
from tunewright.core.trial import Params, Trial


class Lengths:
    def __init__(self, settings: Mapping[str, Any], planned: Callable[[Params], int | None]) -> None:
        self._settings, self._planned = settings, planned
        self._seen: set[int] = set()
        # The settings and parameters that have equalled the number of epochs in every finished trial.
        self._names: set[str] = set()
        self.longest = 0

    def learn(self, finished: Trial) -> None:
        length, config = len(finished.epochs), {**self._settings, **finished.params}
        names = {name for name, value in config.items() if value == length}
        self._names = self._names & names if self._seen else names
        self._seen.add(length)
        self.longest = max(self.longest, length)

    def expected(self, params: Params) -> int | None:
        """None where nothing says more than that the longest trial so far had `longest`."""
        if planned := self._planned(params):
            return planned
        config = {**self._settings, **params}
        values = (config.get(name, 0) for name in self._names)
        named = [int(value) for value in values if is_number(value) and value >= 1]
        # While all were equally long, a parameter may have matched by chance. Too long is the safer guess.
        if named and len(self._seen) == 1:
            named.append(self.longest)
        return max(named, default=None)

    def may_be_last(self, params: Params, epoch: int, behind_since: int) -> bool:
        if planned := self._planned(params):
            return epoch >= planned
        # A user's generator shows that it has more only by running another epoch.
        if not self._names:
            return epoch == behind_since or epoch in self._seen
        config = {**self._settings, **params}
        return self._seen == {epoch} or any(config.get(name) == epoch for name in self._names)
