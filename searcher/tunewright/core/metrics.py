"""What a trial returned, in the form that the ledger stores."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from tunewright.core.trial import Metrics, Status, TrialFailure


def as_metrics(result: Any) -> Metrics:
    """What a trial returned, as its metrics. Raises TrialFailure."""
    if result is None or inspect.iscoroutine(result):
        raise TrialFailure(
            Status.FAILED, "the function returned no result; return a number or a dict of metrics"
        )
    return _plain(result if isinstance(result, Mapping) else {"value": result})


def _plain(value: Any) -> Any:
    """As JSON can hold it: arrays and tensors become numbers and lists; NaN and infinity become None."""
    if hasattr(value, "__array__"):
        value = (value if hasattr(value, "tolist") else value.__array__()).tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "__float__"):
        return float(value) if math.isfinite(value) else None
    return str(value)
