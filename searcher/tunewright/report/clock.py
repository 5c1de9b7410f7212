"""A run's own time: seconds since its first trial began, without the pauses before each resume."""

from collections.abc import Sequence

import numpy as np

from tunewright.core.trial import Trial

_SHORTEST_PAUSE_SECONDS = 10.0
# Where the strategy or a worker's restart regularly takes long, that is the search's own time.
_USUAL_GAPS_IN_A_PAUSE = 10


class Clock:
    def __init__(self, trials: Sequence[Trial]) -> None:
        starts, ends = _wall_times(trials)
        order = np.argsort(starts)
        starts, busy_until = starts[order], np.maximum.accumulate(ends[order])
        gaps = np.maximum(starts[1:] - busy_until[:-1], 0)
        usual = np.quantile(gaps, 0.5, method="lower") if len(gaps) > 1 else 0
        is_pause = gaps > max(_SHORTEST_PAUSE_SECONDS, _USUAL_GAPS_IN_A_PAUSE * usual)
        self._resumed_at = starts[1:][is_pause]
        # What to subtract from the wall clock in each sitting.
        self._offsets = np.cumsum([starts[0] if len(starts) else 0, *gaps[is_pause]])
        self.pauses: np.ndarray = self._resumed_at - self._offsets[1:]
        self.paused_seconds = float(gaps[is_pause].sum())
        self.seconds = float(busy_until[-1] - self._offsets[-1]) if len(starts) else 0.0

    def spans(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """When each began and ended."""
        starts, ends = _wall_times(trials)
        offsets = self._offsets[np.searchsorted(self._resumed_at, starts, side="right")]
        return starts - offsets, ends - offsets


def _wall_times(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    ends = np.array([trial.finished_at for trial in trials], dtype=float)
    return ends - [trial.seconds for trial in trials], ends
