"""The callback for LightGBM: `train`, `cv` and the scikit-learn estimators."""

from typing import Any

from tunewright.callbacks.fit import metric_name, report
from tunewright.core.errors import InputError
from tunewright.core.running import current_trial


class LightGBMCallback:
    """Reports each round. LightGBM lets a callback neither replace its model nor see training end."""

    def __init__(self) -> None:
        current_trial()

    def __call__(self, env: Any) -> None:
        if not env.evaluation_result_list:
            raise InputError("LightGBM has no metric to report; give it `valid_sets`, or `eval_set` in `fit`")
        metrics = {}
        for data, metric, value, _, *spread in env.evaluation_result_list:
            metrics[name := metric_name(data, metric)] = value
            if spread and spread[0] is not None:
                metrics[f"{name}_std"] = spread[0]
        report(env.iteration + 1, metrics)
