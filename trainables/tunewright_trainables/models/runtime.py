"""Finds TensorFlow without importing it, and starts it on what a worker was assigned."""

import contextlib
import importlib.util
import os

from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trainable import Placement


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
