"""The `disassembler` trainable, as the driver sees it: checks settings and records, without TensorFlow."""

import itertools
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, field_validator

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright_trainables.data.cache import content_key, prepared
from tunewright_trainables.models.base import COST_METRICS, TrainsOnExamples
from tunewright_trainables.models.disassembler.store import Store, write_store
from tunewright_trainables.models.options import Count, SharedSettings, TrainingOptions

if TYPE_CHECKING:
    from tunewright_trainables.models.disassembler.learner import DisassemblerEvaluator

_SCORES = ("character_error", "exact_match", "loss")
_DATA_REMEDY = "give ELF binaries or files of opcode|disassembly lines, relative to the search file"


class Hyperparameters(TrainingOptions):
    cell: Literal["gru", "lstm", "rnn"] = Field("gru", description="The recurrent cell.")
    units: Count = Field(96, description="The width of the encoder and the decoder.")
    embedding_size: Count = Field(32, description="Numbers for each digit and character.")
    dropout: float = Field(0.0, ge=0, lt=1, description="The share dropped before the output layer.")
    learning_rate: float = Field(0.005, gt=0)
    epochs: Count = 10


class DisassemblerSettings(Hyperparameters, SharedSettings):
    data: list[str] = Field(
        min_length=1, description="x86 ELF binaries, or files of opcode|disassembly lines."
    )
    max_records: Count | None = Field(None, description="The most distinct opcodes to read. Default: all.")

    @field_validator("data", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_file_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class Disassembler(TrainsOnExamples[DisassemblerSettings]):
    objective: Mapping[str, str] = {"minimize": "character_error"}
    hyperparameters = Hyperparameters
    settings_model = DisassemblerSettings
    default_parameters: ClassVar[Mapping[str, Any]] = {"learning_rate": [0.002, 0.005]}

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        super().__init__(settings, folder)
        options = self.options
        forms = ["{}", "baseline_{}", *([] if options.holdout else ["{}_std"])]
        self.metrics = (*(form.format(name) for form in forms for name in _SCORES), *COST_METRICS)
        self._files = [self.locate(name, "settings.data", _DATA_REMEDY) for name in options.data]
        store, folds = self.load(Placement(cpus=1))
        self.note_training_rows(store.count - max(map(len, folds)))

    def evaluator(self, placement: Placement) -> "DisassemblerEvaluator":
        from tunewright_trainables.models.disassembler.learner import DisassemblerEvaluator

        return DisassemblerEvaluator(self.base, *self.load(placement), self.identity(placement))

    def load(self, placement: Placement) -> tuple[Store, list[range]]:
        """The records, and the rows that each fold holds out."""
        options, files = self.options, list(map(placement.path, self._files))
        limit, seed = options.max_records, options.fold_seed
        key = content_key(files, [version("tunewright"), limit, seed])
        store = Store(prepared("records", key, lambda folder: write_store(folder, files, limit, seed)))
        count = min(options.folds, store.count + 1)
        shares = [0, options.holdout] if options.holdout else [fold / count for fold in range(count + 1)]
        folds = list(itertools.starmap(range, itertools.pairwise(map(store.cut, shares))))
        if not all(0 < len(fold) < store.count for fold in folds):
            name = "holdout" if options.holdout else "folds"
            raise InputError(
                f"{store.count} distinct records, of which those with one text stay together, are too few "
                f"for `{name}: {self.settings[name]}`; add records, raise `max_records`, or change `{name}`",
                f"settings.{name}",
            )
        return store, folds
