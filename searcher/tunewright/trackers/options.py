"""The search file's `trackers`."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from tunewright.core.validation import Section
from tunewright.trackers.base import Tracker
from tunewright.trackers.mlflow import MLflow
from tunewright.trackers.wandb import WandB


class MLflowOptions(Section):
    uri: str | None = Field(None, description="The server or the store. Default: MLflow's own tracking URI.")
    experiment: str | None = Field(None, description="The experiment. Default: the search's name.")


class WandBOptions(Section):
    project: str | None = Field(None, description="The project. Default: W&B's own setting.")
    entity: str | None = Field(None, description="The team or user. Default: W&B's own setting.")
    mode: Literal["online", "offline"] | None = Field(None, description="Default: W&B's own setting.")
    dir: str | None = Field(None, description="Where W&B keeps its files. Default: the run's folder.")


class TrackerOptions(Section):
    mlflow: MLflowOptions | None = Field(None, description="Logs each trial as an MLflow run.")
    wandb: WandBOptions | None = Field(None, description="Logs each trial as a Weights & Biases run.")

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone_takes_the_defaults(cls, data: Any) -> Any:
        names = [data] if isinstance(data, str) else data
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            data = dict.fromkeys(names)
        if isinstance(data, dict):
            return {name: {} if options is None else options for name, options in data.items()}
        return data

    def trackers(self, folder: Path) -> list[Tracker]:
        """`folder` is where relative paths start. Raises InputError for a missing package."""
        trackers: list[Tracker] = []
        if mlflow := self.mlflow:
            local = re.fullmatch(r"(sqlite:///|)([^:]+)", mlflow.uri or "")
            uri = f"{local[1]}{folder / local[2]}" if local and local[2] != "databricks" else mlflow.uri
            trackers.append(MLflow(uri, mlflow.experiment))
        if wandb := self.wandb:
            trackers.append(WandB(wandb.project, wandb.entity, wandb.mode, wandb.dir and folder / wandb.dir))
        return trackers
