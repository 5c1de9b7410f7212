"""`export --format model`: trains a run's winner again, in a process of its own, and writes it."""

import logging
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from tunewright.config.search import Search
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.objective import BEST_EPOCH
from tunewright.core.trainable import Placement
from tunewright.core.trial import Trial, TrialFailure
from tunewright.driver.provenance import Changes, project_folder
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.process import call_in_a_child
from tunewright.export.results import refuse_the_ledger
from tunewright.formats.files import writing
from tunewright.ledger.metadata import CALLABLE, RunMetadata
from tunewright_kernels.files import atomic_write


def export_model(folder: Path, facts: Mapping[str, Any], winner: Callable[[], Trial], path: Path) -> None:
    """What is at `path` stays until the model is whole."""
    metadata = RunMetadata.of(facts)
    definition = _model_search(folder, metadata)
    suffix = definition.trainable.model_suffix or ""
    if not path.name.endswith(suffix):
        raise InputError(f"must end in {suffix}, as in {path.stem or 'model'}{suffix}", file=str(path))
    if path.is_dir() and any(path.iterdir()):
        raise InputError("is a folder that holds files; choose another path", file=str(path))
    refuse_the_ledger(path)
    params, epoch = winner().params, winner().metrics.get(BEST_EPOCH)
    if epoch and epoch < len(winner().epochs):
        logging.getLogger(__name__).warning(
            "warning: the scores are those of epoch %d, and the model is trained for all %d",
            *(epoch, len(winner().epochs)),
        )
    # As a trial had them, so that its checkpoint serves and its scores repeat.
    resources = definition.resources
    gpus = resources.gpus if resources.gpus is not None else int(_ran_on_a_gpu(winner()))
    placement = Placement(math.ceil(resources.cpus or 1), gpus)
    with writing(path), atomic_write(path.absolute()) as draft:
        _write(cloudpickle.dumps(definition.trainable), params, metadata.seed, draft, placement)


def _ran_on_a_gpu(trial: Trial) -> bool:
    return "peak_gpu_memory_mb" in trial.metrics


def _model_search(folder: Path, metadata: RunMetadata) -> Search:
    name = metadata.trainable
    not_a_model = InputError(
        f"is a search over {'a function' if name == CALLABLE else f'`{name}`'}, which is no built-in model; "
        "export its best parameters with the format `yaml`",
        file=str(folder),
    )
    if name == CALLABLE:
        raise not_a_model
    project = project_folder(metadata, folder)
    changes = Changes(metadata, project)
    try:
        definition = Search(metadata.document, project, str(folder))
    except InputError:
        _refuse_other_data(folder, changes.files())
        raise
    if definition.trainable.model_suffix is None:
        raise not_a_model
    _refuse_other_data(folder, changes.files(definition.hashes))
    return definition


def _refuse_other_data(folder: Path, files: Mapping[str, str]) -> None:
    for path, how in files.items():
        raise InputError(
            f"{path} {'is gone' if how == 'gone' else 'has changed'} since the search, "
            "so its scores would not describe the model; restore the data, or search again",
            file=str(folder),
        )


def _write(trainable: bytes, *arguments: Any) -> None:
    try:
        error = call_in_a_child(Server.write_model, trainable, sys.path, *arguments)
    except TrialFailure as failure:
        raise TunewrightError(f"the winner could not be trained again: {failure}") from None
    if error:
        raise error
