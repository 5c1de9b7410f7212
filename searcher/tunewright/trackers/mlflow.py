"""One MLflow run for each trial."""

import re
from typing import Any

from tunewright.core.nesting import flattened
from tunewright.core.trial import Metrics, Status, Trial
from tunewright.trackers.base import TrackedRun, Tracker, require, short_hash

_ENDINGS = {Status.OK: "FINISHED", Status.PRUNED: "KILLED", Status.STOPPED: "KILLED"}
# MLflow's own limits.
_MAX_NAME, _MAX_VALUE = 250, 5_000


class MLflow(Tracker):
    """`uri` defaults to MLflow's own tracking URI, and `experiment` to the search's name."""

    def __init__(self, uri: str | None = None, experiment: str | None = None) -> None:
        self._mlflow = require("mlflow")
        self._uri, self._experiment = str(uri or self._mlflow.get_tracking_uri()), experiment
        super().__init__(f"{self._uri} {experiment}")

    def _log(self, trial: Trial, run: TrackedRun) -> None:
        client, entities = self._mlflow.MlflowClient(self._uri), self._mlflow.entities
        name = self._experiment or run.name
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        identity = f"{short_hash(run.group)}-{run.key(trial)}"
        for earlier in client.search_runs([experiment], f"tags.`tunewright.id` = '{identity}'"):
            if earlier.info.status != "RUNNING":
                return
            client.delete_run(earlier.info.run_id)  # an attempt that was cut short

        tags = {"id": identity, "search": run.group, "trial": trial.number, "status": trial.status}
        tags |= {"folder": trial.dir.absolute(), "error": trial.error}
        began, ended = (int(1000 * (trial.finished_at - ago)) for ago in (trial.seconds, 0))
        run_id = client.create_run(
            experiment,
            start_time=began,
            tags={f"tunewright.{key}": str(value) for key, value in tags.items() if value is not None},
            run_name=f"trial-{trial.number}",
        ).info.run_id
        params = {_name(key): str(value)[:_MAX_VALUE] for key, value in (run.settings | trial.params).items()}
        steps = list(map(_numbers, trial.epochs))
        # MLflow shows a metric's last step as its result.
        last = steps[-1] if steps else {}
        steps.append({key: value for key, value in _numbers(trial.metrics).items() if last.get(key) != value})
        client.log_batch(
            run_id,
            metrics=[
                entities.Metric(key, value, ended, step)
                for step, numbers in enumerate(steps)
                for key, value in numbers.items()
            ],
            params=[entities.Param(key, value) for key, value in params.items()],
            synchronous=True,
        )
        client.set_terminated(run_id, _ENDINGS.get(trial.status, "FAILED"), ended)


def _numbers(metrics: Metrics) -> dict[str, float]:
    flat = flattened(metrics)
    return {_name(name): float(value) for name, value in flat.items() if isinstance(value, int | float)}


def _name(name: Any) -> str:
    """MLflow takes few signs, and nothing that reads as a path to another folder."""
    parts = re.sub(r"[^\w. /-]", "_", str(name))[:_MAX_NAME].split("/")
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)
