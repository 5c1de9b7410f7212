"""The callback for XGBoost: `train`, `cv` and the scikit-learn estimators."""

import math
import pickle
import time
from pathlib import Path
from typing import Any

import xgboost

from tunewright.callbacks.fit import Fit, metric_name, report
from tunewright.core.errors import InputError
from tunewright.core.running import current_trial

# A round can take far less time than saving all the trees so far.
_SECONDS_BETWEEN_CHECKPOINTS = 1.0

# Each round's score, by data set and metric.
Scores = dict[str, dict[str, list[Any]]]


class XGBoostCallback(xgboost.callback.TrainingCallback):
    """Reports each round. With `save`, it goes on from its checkpoint, and leaves `model.ubj`."""

    def __init__(self, *, save: bool = True) -> None:
        super().__init__()
        current_trial()
        self._save = save

    def before_training(self, model: Any) -> Any:
        def restore(path: Path) -> None:
            nonlocal model
            model, self._replayed, scores = pickle.loads(path.read_bytes())
            _replay(model, scores, self._earlier_rounds)

        self._is_cv = not isinstance(model, xgboost.Booster)
        self._replayed, self._saved_at = 0, -math.inf
        self._earlier_rounds = 0 if self._is_cv else model.num_boosted_rounds()
        self._fit = Fit("checkpoint.pickle", self._save and not self._is_cv)
        self._fit.go_on(restore)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        rounds = epoch + 1
        if rounds == self._replayed:
            _end_replay(model)
        if rounds <= self._replayed:
            return False
        if not evals_log:
            raise InputError("XGBoost has no metric to report; give it `evals`, or `eval_set` in `fit`")
        report(self._earlier_rounds + rounds, _latest(evals_log))
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN_CHECKPOINTS:
            self._fit.save_checkpoint(lambda path: path.write_bytes(pickle.dumps((model, rounds, evals_log))))
            self._saved_at = time.monotonic()
        return False

    def after_training(self, model: Any) -> Any:
        if not self._is_cv:
            _end_replay(model)
            self._fit.finish("model.ubj", model.save_model)
        return model


def _latest(scores: Scores) -> dict[str, float]:
    latest = {}
    for data, metrics in scores.items():
        for metric, values in metrics.items():
            name = metric_name(data, metric)
            if isinstance(values[-1], tuple):
                latest[name], latest[f"{name}_std"] = values[-1]
            else:
                latest[name] = values[-1]
    return latest


def _replay(booster: Any, scores: Scores, earlier_rounds: int) -> None:
    """XGBoost's loop always starts at round 0, so the rounds that are done only give their scores again.

    That also brings its early stopping, its history and other callbacks back to where they were.
    """

    def eval_set(_: Any, iteration: int, *__: Any) -> str:
        named = (f"{data}-{name}:{each[iteration]}" for data in scores for name, each in scores[data].items())
        return "\t".join([f"[{iteration}]", *named])

    booster.update, booster.eval_set = lambda *_, **__: None, eval_set
    booster.num_boosted_rounds = lambda: earlier_rounds


def _end_replay(booster: Any) -> None:
    for method in ("update", "eval_set", "num_boosted_rounds"):
        vars(booster).pop(method, None)
