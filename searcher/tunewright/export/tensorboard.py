"""Trials as TensorBoard runs: scalars for each epoch, and a row in the hyperparameter view."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import Any

from tunewright.core.nesting import flattened
from tunewright.core.parameters import is_number
from tunewright.core.trial import Trial
from tunewright.export.results import Results

LIVE_FOLDER_NAME = "tensorboard"
_FILE_NAME, _OWNER_NAME = "events.out.tfevents.tunewright", "tunewright-run.json"
_MAX_NOTE_LENGTH = 200


def write_tensorboard(results: Results, folder: Path) -> None:
    values: dict[str, list[Any]] = {}
    for trial in results.trials:
        for name, value in _hyperparameters(trial).items():
            values.setdefault(name, []).append(value)
    board = Board(_claim(folder, results), values, results.folder)
    for trial in results.trials:
        board.write(trial)


def _claim(folder: Path, results: Results) -> Path:
    """The folder itself, or if another run's trials are there, one within it that is named after this run."""
    run, name = results.folder.resolve(), results.folder.resolve().name
    if folder.resolve() == run / LIVE_FOLDER_NAME:
        return folder
    identity = json.dumps(
        {"search": results.metadata.name, "started_at": results.metadata.started_at or str(run)}
    )
    for place in chain([folder, folder / name], (folder / f"{name}-{copy}" for copy in count(2))):
        if (owner := place / _OWNER_NAME).is_file():
            if owner.read_text(encoding="utf-8") == identity:
                break
        elif not any(place.glob("trial-*")):
            place.mkdir(parents=True, exist_ok=True)
            owner.write_text(identity, encoding="utf-8")
            break
    if place != folder:
        logging.getLogger(__name__).warning("%s holds other trials, so this run is in %s.", folder, place)
    return place


class Board:
    """No experiment is declared, so TensorBoard finds the parameters of all trials, conditional ones too."""

    def __init__(
        self, folder: Path, values: Mapping[str, Iterable[Any]], run_folder: Path | None = None
    ) -> None:
        """`values` has examples of each parameter. A column has one type, so a mixed one becomes text."""
        self._folder, self._run = folder, "/".join((run_folder or folder.parent).resolve().parts[-2:])
        self._mixed = {name for name, examples in values.items() if len(set(map(_field, examples))) > 1}

    def has(self, trial: Trial) -> bool:
        return self._path(trial).is_file()

    def write(self, trial: Trial) -> None:
        from tensorboardX import RecordWriter

        path = self._path(trial).absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        # A SummaryWriter starts a thread and flushes the disk for each run, and rewrites metrics' names.
        with closing(RecordWriter(str(path))) as records:
            for event in self._events(trial):
                records.write(event.SerializeToString())

    def _path(self, trial: Trial) -> Path:
        return self._folder / f"trial-{trial.number:04}" / _FILE_NAME

    def _events(self, trial: Trial) -> Iterator[Any]:
        from tensorboardX.proto.event_pb2 import Event

        started_at = trial.finished_at - trial.seconds
        yield Event(wall_time=started_at, file_version="brain.Event:2")
        yield Event(wall_time=started_at, summary={"value": list(self._session(trial))})
        steps = [*trial.epochs[:-1], {**(trial.epochs[-1] if trial.epochs else {}), **trial.metrics}]
        for step, metrics in enumerate(steps, 1):
            scalars = [
                {"tag": _text(name), "simple_value": math.nan if value is None else float(value)}
                for name, value in flattened(metrics).items()
                # The ledger has None for NaN. Left out, the epoch before it would pass for the result.
                if value is None or is_number(value)
            ]
            wall_time = started_at + trial.seconds * step / len(steps)
            yield Event(wall_time=wall_time, step=step, summary={"value": scalars})

    def _session(self, trial: Trial) -> Iterator[dict[str, Any]]:
        from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

        start, end = HParamsPluginData(), HParamsPluginData()
        start.session_start_info.start_time_secs = trial.finished_at - trial.seconds
        for name, value in (_hyperparameters(trial) | {"trial.run": self._run}).items():
            field = "string_value" if name in self._mixed else _field(value)
            shown = _text(value) if field == "string_value" else value
            setattr(start.session_start_info.hparams[_text(name)], field, shown)
        end.session_end_info.MergeFrom(
            type(end.session_end_info)(
                status="STATUS_FAILURE" if trial.error or trial.missed else "STATUS_SUCCESS",
                end_time_secs=trial.finished_at,
            )
        )
        for tag, data in (("session_start_info", start), ("session_end_info", end)):
            plugin = {"plugin_name": "hparams", "content": data.SerializeToString()}
            yield {"tag": f"_hparams_/{tag}", "metadata": {"plugin_data": plugin}}


def _hyperparameters(trial: Trial) -> dict[str, Any]:
    problem = {"trial.problem": str(trial.problem)} if trial.problem else {}
    status = "missed" if trial.missed else trial.status.value
    note = (
        {"trial.note": trial.remark.partition("\n")[0][:_MAX_NOTE_LENGTH]}
        if trial.error or trial.missed
        else {}
    )
    return {**trial.params, **problem, "trial.status": status, **note}


def _field(value: Any) -> str:
    return "bool_value" if isinstance(value, bool) else "number_value" if is_number(value) else "string_value"


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=list)
    return text.encode(errors="replace").decode()
