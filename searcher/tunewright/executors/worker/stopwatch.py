"""Counts the time in which a trial could run and its host could listen."""

import time
from collections.abc import Callable

LAP_SECONDS = 0.1
# A lap that takes longer was held up: by Ctrl-Z, or because the machine slept.
_LONGEST_LAP_SECONDS = 0.5


class Stopwatch:
    """Its owner calls `lap` at least every LAP_SECONDS."""

    def __init__(self, is_stopped: Callable[[], bool], now: Callable[[], float] = time.monotonic) -> None:
        self.seconds = 0.0
        self._is_stopped, self._now = is_stopped, now
        self._lapped_at = self._asked_at = now()
        self._was_stopped = False

    def skip(self) -> None:
        """Leaves out the time since the last lap."""
        self._lapped_at = self._now()

    def lap(self) -> float:
        """The seconds so far."""
        now = self._now()
        length, self._lapped_at = now - self._lapped_at, now
        if now - self._asked_at >= LAP_SECONDS:
            self._was_stopped, self._asked_at = self._is_stopped(), now
        if not self._was_stopped:
            self.seconds += length if length <= _LONGEST_LAP_SECONDS else LAP_SECONDS
        return self.seconds
