"""One Weights & Biases run for each trial."""

from pathlib import Path

from tunewright.core.errors import InputError, suggest
from tunewright.core.nesting import flattened
from tunewright.core.trial import Status, Trial
from tunewright.trackers.base import TrackedRun, Tracker, require, short_hash

_MODES = ("online", "offline")
# They would describe the driver, and not the trial.
_NOT_RECORDED = {"console": "off", "x_disable_stats": True, "x_disable_meta": True, "disable_git": True}


class WandB(Tracker):
    """What is left out follows W&B's own settings and variables. Its files go to `dir`, or to the run."""

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        mode: str | None = None,
        dir: str | Path | None = None,
    ) -> None:
        if mode not in (None, *_MODES):
            raise InputError(f"unknown mode `{mode}`; {suggest(mode, _MODES)}", "trackers.wandb.mode")
        self._wandb = require("wandb")
        self._options, self._dir = {"project": project, "entity": entity, "mode": mode}, dir
        super().__init__(f"{project} {entity}")

    def _log(self, trial: Trial, run: TrackedRun) -> None:
        logged = self._wandb.init(
            **self._options,
            dir=self._dir or trial.run_folder,
            id=f"{short_hash(run.group)}-{run.key(trial)}",
            name=f"trial-{trial.number}",
            group=run.group,
            tags=[trial.status.value],
            config=run.settings | trial.params,
            reinit="create_new",
            settings=self._wandb.Settings(silent=True, **_NOT_RECORDED),
        )
        exit_code = 1
        try:
            for step, epoch in enumerate(trial.epochs or filter(None, [trial.metrics])):
                logged.log(flattened(epoch), step=step, commit=True)
            facts = {"trial": trial.number, "status": trial.status.value, "seconds": trial.seconds}
            facts |= {"error": trial.error} if trial.error else {}
            logged.summary.update(flattened({"tunewright": facts} | trial.metrics))
            exit_code = int(trial.status not in (Status.OK, Status.PRUNED, Status.STOPPED))
        finally:
            logged.finish(exit_code)
