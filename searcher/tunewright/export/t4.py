"""All trials in T4, the results format of the Auto-Tuning Association."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tunewright.core.errors import InputError
from tunewright.core.nesting import flattened
from tunewright.core.parameters import is_number
from tunewright.core.trial import Trial
from tunewright.export.results import Results
from tunewright.formats.files import write_text
from tunewright.formats.recorded.from_json import T4_STATUSES

_INVALIDITIES = {status: word for word, status in T4_STATUSES.items()}
_UNITS = {"time_ms": "ms", "gflops": "GFLOP/s", "gbps": "GB/s", "power_w": "W", "energy_j": "J"}


def write_t4(results: Results, path: Path) -> None:
    directions = {goal.metric: goal.direction for goal in results.objective.goals}
    # The readers of T4 know the unit by this spelling.
    metadata = {"timeunit": "miliseconds", "name": results.metadata.name, "directions": directions}
    records = [_record(trial, list(directions)) for trial in results.trials]
    document = {"schema_version": "1.0.0", "metadata": metadata, "results": records}
    try:
        text = json.dumps(document, indent=1, allow_nan=False)
    except ValueError:
        raise InputError("T4 cannot hold a parameter that is infinite or NaN; export `csv`") from None
    write_text(path, text + "\n")


def _record(trial: Trial, objectives: list[str]) -> dict[str, Any]:
    runtime = trial.metrics.get("time_ms") if trial.problem else trial.seconds * 1000
    record = {
        "timestamp": str(datetime.fromtimestamp(trial.finished_at, UTC)),
        "configuration": trial.params,
        "times": {"runtimes": [runtime]} if trial.ok else {},
        "invalidity": _INVALIDITIES.get(trial.status, "runtime"),
        "correctness": int(trial.ok),
        "measurements": [
            {"name": name, "value": _measured(value), "unit": _UNITS.get(name, "")}
            for name, value in flattened(trial.metrics).items()
            if value is not None
        ],
        "objectives": objectives,
        "status": trial.status.value,
    }
    extras = {
        "error": trial.error,
        "missed": trial.missed,
        "problem": trial.problem and asdict(trial.problem),
        "device": trial.device_kind,
    }
    return record | {name: value for name, value in extras.items() if value}


def _measured(value: Any) -> Any:
    """T4 holds numbers, text and lists."""
    return value if is_number(value) or isinstance(value, str | list) else json.dumps(value)
