"""Copies each finished trial to an experiment tracker: `search(..., on_trial=MLflow())`."""

from tunewright.trackers.base import Tracker
from tunewright.trackers.mlflow import MLflow
from tunewright.trackers.wandb import WandB

__all__ = ["MLflow", "Tracker", "WandB"]
