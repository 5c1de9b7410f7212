"""What a trial returned, in the form that the ledger stores."""

import inspect
import math
import sys
from collections.abc import Mapping
from typing import Any

from tunewright.core.trial import Metrics, Status, TrialFailure, storable, text_of

MAX_EPOCHS = 100_000
MAX_RESULT_BYTES = 10 * 10**6
# For all of a trial's epochs together.
MAX_TRIAL_BYTES = 50 * 10**6
# About what a number takes as text. Every value counts as this much, and a text also by its length.
_BYTES_PER_VALUE = 20
_MAX_DEPTH = 32
_SHOWN_NAME_LENGTH = 80


def as_metrics(result: Any) -> Metrics:
    """What a trial returned, as its metrics. Raises TrialFailure."""
    return _Converter().metrics(result)


class History:
    """Takes what a trial yields and returns, within the limits. Raises TrialFailure."""

    def __init__(self) -> None:
        self.epochs = 0
        self.latest: Metrics = {}
        self._bytes = 0

    def add(self, result: Any) -> None:
        if self.epochs == MAX_EPOCHS:
            raise _failure(f"the trial yielded more than {MAX_EPOCHS:,} epochs, the limit; yield less often")
        converter = _Converter()
        self.latest = converter.metrics(result)
        self._bytes += converter.bytes
        if self._bytes > MAX_TRIAL_BYTES:
            raise _failure(
                f"the trial's epochs together are larger than {MAX_TRIAL_BYTES // 10**6} MB, the limit; "
                "write large values to a file"
            )
        self.epochs += 1

    def finish(self, returned: Any) -> None:
        """What a generator returns is no epoch. It adds to the last one's metrics, or replaces them."""
        if returned is not None:
            self.latest = self.latest | as_metrics(returned)


class _Converter:
    """Makes one result fit for JSON. Arrays become numbers and lists; NaN and infinity become None."""

    def __init__(self) -> None:
        self.bytes = 0
        self._names: list[str] = []

    def metrics(self, result: Any) -> Metrics:
        if result is None or inspect.iscoroutine(result):
            raise _failure("the function returned no result; return a number or a dict of metrics")
        try:
            return self._plain(result if isinstance(result, Mapping) else {"value": result}, depth=0)
        except TrialFailure:
            raise
        except Exception as error:  # converting a value runs its own code
            raise self._refusal(f"{type(error).__name__}: {text_of(error)}") from None

    def _plain(self, value: Any, depth: int) -> Any:
        self.bytes += _BYTES_PER_VALUE
        self._require_room(0)
        if depth > _MAX_DEPTH:
            raise self._refusal(f"it contains itself, or is nested more than {_MAX_DEPTH} deep")
        if isinstance(value, type):
            return self._text(value)
        if hasattr(value, "__array__"):
            value = self._unpacked(value)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):
            return int(value) if abs(value) <= sys.float_info.max else None
        if isinstance(value, Mapping):
            named = {}
            for key, item in value.items():
                self._names.append(name := self._text(key))
                named[name] = self._plain(item, depth + 1)
                self._names.pop()
            return named
        if isinstance(value, list | tuple):
            self._require_room(len(value) * _BYTES_PER_VALUE)
            return [self._plain(item, depth + 1) for item in value]
        if hasattr(value, "__float__") and not isinstance(value, str):
            return _finite(value)
        return self._text(value)

    def _unpacked(self, array: Any) -> Any:
        """An array or a tensor as lists or, if it has one element, as that."""
        self._require_room(math.prod(size or 1 for size in getattr(array, "shape", ())) * _BYTES_PER_VALUE)
        if hasattr(array, "to_dense"):
            array = array.to_dense()
        # Unlike NumPy, a tensor's own `tolist` takes one that has a gradient, or lies on a GPU.
        if not hasattr(array, "tolist"):
            import numpy as np  # which most results never need

            array = np.asarray(array.__array__())
        value = array.tolist()
        if math.prod(shape := getattr(array, "shape", ())) == 1:
            for _ in shape:
                (value,) = value
        return value

    def _text(self, value: Any) -> str:
        if isinstance(value, str | bytes | bytearray):
            self._require_room(len(value))
        text = str(value)
        self.bytes += len(text)
        self._require_room(0)
        return storable(text)

    def _require_room(self, more: int) -> None:
        if self.bytes + more > MAX_RESULT_BYTES:
            raise self._refusal(
                f"the result would be larger than {MAX_RESULT_BYTES // 10**6} MB, the limit; "
                "write large values to a file"
            )

    def _refusal(self, reason: str) -> TrialFailure:
        name = "/".join(self._names)[:_SHOWN_NAME_LENGTH]
        return _failure(f"{f'`{name}`' if name else 'the result'} cannot be stored: {reason}")


def _finite(value: Any) -> float | None:
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def _failure(message: str) -> TrialFailure:
    return TrialFailure(Status.FAILED, message)
