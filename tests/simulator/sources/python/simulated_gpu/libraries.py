"""The libraries that scripts/simulated-gpu builds."""

import ctypes
import os
from pathlib import Path

_FOLDER = Path(os.environ["SIMULATED_GPU_LIBRARIES"])
libcuda = ctypes.CDLL(str(_FOLDER / "libcuda.so.1"))
libinterpreter = ctypes.CDLL(str(_FOLDER / "libinterpreter.so"))
