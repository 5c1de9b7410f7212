"""A model as the driver sees it: it checks settings and finds data, without TensorFlow."""

import contextlib
import importlib.util
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from tunewright.core.errors import InputError, TunewrightError, suggest
from tunewright.core.trainable import Outline, Placement, SpaceSpec, Trainable
from tunewright.core.trial import Params
from tunewright.core.validation import Section, validate
from tunewright_trainables.data.cache import content_key
from tunewright_trainables.models.options import TrainingOptions

if TYPE_CHECKING:
    from tunewright_trainables.models.evaluator import ModelEvaluator

COST_METRICS = ("train_seconds", "peak_memory_mb", "peak_gpu_memory_mb")
SettingsT = TypeVar("SettingsT", bound=Section)


def require_tensorflow() -> None:
    for module in ("tensorflow", "keras"):
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"needs {module}, which is not installed; "
                "install the tensorflow extra: pip install 'tunewright[tensorflow]'",
                "trainable",
            )


def start_tensorflow(placement: Placement) -> None:
    """Call it before anything imports Keras."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU") if placement.gpus else []
    if placement.device_type == "gpu" and not gpus:
        raise TunewrightError(
            "TensorFlow sees no GPU on this worker; install `tensorflow[and-cuda]`, or set resources.gpus: 0"
        )
    # These are fixed once TensorFlow has run anything, which in a worker's fresh process it has not.
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(max(1, placement.cpus))
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.set_visible_devices(gpus, "GPU")
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    if gpus:
        tf.config.experimental.enable_op_determinism()


class ModelTrainable(Trainable, Generic[SettingsT]):
    # What a search may vary, and the settings: those together with what it may not.
    hyperparameters: ClassVar[type[TrainingOptions]]
    settings_model: type[SettingsT]
    # Searched unless the user names them.
    default_parameters: ClassVar[Mapping[str, Any]] = {}
    model_suffix: str | None = ".keras"

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self.options = validate(self.settings_model, settings, "settings")
        self.settings = self.options.model_dump()
        self.folder = folder
        require_tensorflow()

    @classmethod
    def outline(cls) -> Outline:
        return Outline(
            cls.settings_model,
            cls.objective,
            cls.default_parameters,
            list(cls.hyperparameters.model_fields),
            other_parameters=False,
            space_note="A parameter that `settings` names is not searched.",
        )

    @abstractmethod
    def evaluator(self, placement: Placement) -> "ModelEvaluator[Any]":
        """Called once TensorFlow has started, so the network's module is imported here."""

    def check_value(self, name: str, value: Any, key: str) -> None:
        """Refuses a hyperparameter's value in `space` that does not suit the data."""

    def default_space(self) -> SpaceSpec:
        fixed = self.options.model_fields_set
        return SpaceSpec({name: spec for name, spec in self.default_parameters.items() if name not in fixed})

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        key, searchable = f"space.{name}", self.hyperparameters.model_fields
        if name not in self.settings_model.model_fields:
            raise InputError(f"unknown parameter; {suggest(name, searchable)}", key)
        if name not in searchable:
            raise InputError("must be the same in every trial; move it to `settings`", key)
        for value in values:
            self.check_value(name, getattr(validate(self.hyperparameters, {name: value}, "space"), name), key)

    def epochs(self, params: Params) -> int | None:
        own = {name: value for name, value in params.items() if name in self.hyperparameters.model_fields}
        try:
            return validate(self.hyperparameters, self.base | own).epoch_count()
        except InputError:  # its trial says why it is invalid
            return None

    def open(self, placement: Placement) -> "ModelEvaluator[Any]":
        start_tensorflow(placement)
        return self.evaluator(placement)

    def write_model(self, params: Params, seed: int, path: Path, placement: Placement) -> None:
        self.open(placement).write_model(params, seed, path)

    @property
    def base(self) -> dict[str, Any]:
        """The hyperparameters of a trial that varies none."""
        return self.options.model_dump(include=set(self.hyperparameters.model_fields))

    def identity(self, placement: Placement) -> str | None:
        """A hash of all that a training depends on but its parameters and seed. None without checkpoints."""
        if not self.settings.get("checkpoints", True):
            return None
        fixed = self.options.model_dump(mode="json", exclude=set(self.hyperparameters.model_fields))
        code = sorted(Path(__file__).parents[1].rglob("*.py"))
        # Times, and the last digits of scores, depend on the threads and the device.
        facts = [type(self).__name__, fixed, placement.cpus, float(placement.gpus)]
        return content_key([*map(placement.path, self.files()), *code], facts)

    def locate(self, name: str, key: str, remedy: str = "give a path relative to the search file") -> Path:
        """The absolute path of a file that a setting names. It exists and is not empty."""
        # Not `resolve`: a link's target may lack the suffix that tells the format.
        path = Path(os.path.normpath(self.folder / Path(name).expanduser()))
        if not path.is_file():
            raise InputError(f"there is no file {path}; {remedy}", key)
        if not os.access(path, os.R_OK):
            raise InputError(f"{path} cannot be read; check its permissions", key)
        if not path.stat().st_size:
            raise InputError(f"{path} is empty; put the data in it", key)
        return path


class TrainsOnExamples(ModelTrainable[SettingsT]):
    """A model whose batches are drawn from the examples in its files."""

    _files: list[Path]

    def files(self) -> list[Path]:
        return self._files

    def note_training_rows(self, count: int) -> None:
        """`count` is the smallest fold's. Only that is kept: each worker reads the data for itself."""
        self._training_rows = count
        if "batch_size" in self.options.model_fields_set:
            self.check_value("batch_size", self.settings["batch_size"], "settings.batch_size")

    def check_value(self, name: str, value: Any, key: str) -> None:
        if name == "batch_size" and value > self._training_rows:
            raise InputError(
                f"{value} is more than the {self._training_rows} examples that a fold trains on; "
                "lower it, or add examples",
                key,
            )
