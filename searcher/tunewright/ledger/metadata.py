"""How a run's kernels were timed, as its facts have it."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.trainable import DeviceDescription
from tunewright_kernels.measurement.timing import UNRECORDED_METHOD

METHOD_FACT = "timing_method"


def recorded_method(facts: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `timing.Method`. What the run does not record is as it was before that field."""
    former, recorded = asdict(UNRECORDED_METHOD), facts.get(METHOD_FACT, {})
    if unknown := sorted(recorded.keys() - former.keys()):
        raise InputError(
            f"the run was timed with `{unknown[0]}`, which this version lacks; upgrade Tunewright"
        )
    return former | recorded


def method_on(device: DeviceDescription, facts: Mapping[str, Any]) -> dict[str, Any]:
    """What of it bears on that device's times."""
    method = recorded_method(facts)
    if device.get("type") == "gpu":
        return method | {"cache": method["cache"] or "cold"}
    return {"cache": method["cache"] or "warm"}
