"""A search's progress as Ray metrics, which each node serves to Prometheus."""

import threading
from collections.abc import Callable, Mapping, Sequence

from ray.util.metrics import Gauge

from tunewright.core.objective import Objective, competes
from tunewright.core.trial import Status, Trial
from tunewright.core.workers import Observer
from tunewright.executors.ray.dashboard import one_line

# Ray exports each as `ray_tunewright_NAME`, with the labels `search` and `run` besides these.
GAUGES = {
    "trials": ("Finished trials.", ("status",)),
    "planned_trials": ("Trials that the search means to run.", ()),
    "best_value": ("The best value of each goal so far.", ("metric", "problem")),
    "workers": ("Workers that are up, each holding a device or a share of one.", ()),
    "busy_workers": ("Workers that are running a trial.", ()),
}
_SECONDS_BETWEEN_UPDATES = 1.0


class SearchMetrics(Observer):
    """A trial only adds to a count, which a thread passes on to Ray."""

    def __init__(
        self,
        labels: dict[str, str],
        objective: Objective,
        recorded: Mapping[Status, int],
        count_busy: Callable[[], int],
    ) -> None:
        labels = {key: _ascii(text) for key, text in labels.items()}
        self._gauges = {
            name: Gauge(f"tunewright_{name}", description, (*labels, *keys)).set_default_tags(labels)
            for name, (description, keys) in GAUGES.items()
        }
        self._objective, self._count_busy = objective, count_busy
        self._counts = dict.fromkeys(Status, 0) | dict(recorded)
        self._best: dict[tuple[Objective, str], Trial] = {}
        self._total: int | None = None
        self._worker_count = 0

    def workers(self, names: Sequence[str]) -> None:
        self._worker_count = len(names)

    def begin(self, title: str, total: int | None, objective: Objective, earlier: Sequence[Trial]) -> None:
        self._total = total
        for trial in earlier:
            self._consider(trial)

    def trial(self, trial: Trial) -> None:
        self._counts[trial.status] += 1
        self._consider(trial)

    def _consider(self, trial: Trial) -> None:
        if not trial.ok or trial.missed or not competes(trial):
            return
        for goal in self._objective.goals:
            key = goal, str(trial.problem or "")
            if (best := self._best.get(key)) is None or goal.cost(trial.metrics) < goal.cost(best.metrics):
                self._best[key] = trial

    def publish_until(self, closing: threading.Event) -> None:
        while not closing.wait(_SECONDS_BETWEEN_UPDATES):
            self._publish(self._worker_count, self._count_busy())
        self._publish(workers=0, busy=0)

    def _publish(self, workers: int, busy: int) -> None:
        gauges = self._gauges
        gauges["workers"].set(workers)
        gauges["busy_workers"].set(busy)
        if self._total:
            gauges["planned_trials"].set(self._total)
        for status, count in self._counts.items():
            gauges["trials"].set(count, {"status": status.value})
        for (goal, problem), trial in self._best.copy().items():
            labels = {"metric": _ascii(goal.metric), "problem": _ascii(problem)}
            gauges["best_value"].set(trial.metrics[goal.metric], labels)


def _ascii(text: str) -> str:
    """Ray takes nothing else in a label."""
    return one_line(text).encode("ascii", "backslashreplace").decode()
