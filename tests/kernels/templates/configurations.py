"""Devices and GEMM configurations that several test files use, so that each kernel compiles once."""

import dataclasses
import math
import random
from importlib.util import find_spec

from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.expressions import MissingName, parse
from tunewright_kernels.templates.gemm import gemm_template

# The simulator gets smaller cases than a real GPU.
SIMULATED = find_spec("simulated_gpu") is not None
AVX2 = DeviceInfo(
    id="opencl:0:0",
    kind="opencl:cpu",
    backend="opencl",
    name="cpu",
    vendor="",
    driver="",
    type="cpu",
    compute_units=2,
    max_group_size=4096,
    local_memory_bytes=512 * 1024,
    global_memory_bytes=2**34,
    max_buffer_bytes=2**32,
    vector_bytes=32,
    shares_host_memory=True,
    dtypes=("float16", "float32", "float64"),
)
GPU = dataclasses.replace(
    AVX2, type="gpu", compute_units=132, max_group_size=256, local_memory_bytes=32 * 1024, vector_bytes=4
)
DEVICES = {
    "avx2": AVX2,
    "avx512": dataclasses.replace(AVX2, vector_bytes=64, compute_units=64, local_memory_bytes=2**21),
    "small-cpu": dataclasses.replace(AVX2, vector_bytes=16, compute_units=1, local_memory_bytes=32 * 1024),
    "gpu": GPU,
    "tensor-gpu": dataclasses.replace(GPU, local_memory_bytes=227 * 1024, tensor_cores=True),
    "small-gpu": dataclasses.replace(GPU, compute_units=2, max_group_size=64, local_memory_bytes=16 * 1024),
}


def holds(constraint, params):
    try:
        return constraint(params)
    except MissingName:
        return True


def choices(entry):
    return entry["choices"] if isinstance(entry, dict) else entry


def valid_configurations(space, rng):
    constraints = [parse(text) for text in space.constraints]
    conditions = {
        name: parse(entry["when"]) for name, entry in space.parameters.items() if isinstance(entry, dict)
    }
    while True:
        params = {}
        for name, entry in space.parameters.items():
            if name not in conditions or conditions[name](params):
                params[name] = rng.choice(choices(entry))
        if all(holds(constraint, params) for constraint in constraints):
            yield params


def is_simulated(device):
    return SIMULATED and device.info.backend == "cuda"


def unrolled(params):
    """Roughly what the compiler's time grows with."""
    sides = ("tile_rows", "tile_vectors", "vector_width", "warp_rows", "warp_cols", "stage_depth")
    return math.prod(params.get(side, 1) for side in sides) // params.get("teams", 1)


def small_local(layout, dtype, width=4):
    gpu = dataclasses.replace(GPU, dtypes=(dtype,))
    drawn = valid_configurations(gemm_template(layout).space(gpu, dtype), random.Random(layout))
    return next(
        params
        for params in drawn
        if (params["family"], params.get("vector_width")) == ("local", width)
        and unrolled(params) <= 32 * width
    )
