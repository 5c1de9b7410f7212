"""With this folder on PYTHONPATH, PyOpenCL has AMD GPUs beside its own devices, on which they really run.

ROCM_MOCK holds JSON: `cards`, their board names; `named`, whether the driver says where each is; `deaf`,
whether it ignores the variables; and `log`, a file that gets a line for each card that runs a kernel.
"""

import importlib
import json
import os
import sys
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

MOCK = json.loads(os.environ["ROCM_MOCK"])
sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
del sys.modules["pyopencl"]
cl = importlib.import_module("pyopencl")
real = SimpleNamespace(**vars(cl))
opened = []


class Gpu:
    name, vendor, type = "gfx942", "Advanced Micro Devices, Inc.", cl.device_type.GPU
    extensions, host_unified_memory = "cl_amd_device_attribute_query", False
    platform = SimpleNamespace(name="AMD Accelerated Parallel Processing")

    def __init__(self, number, cpu):
        self.number, self.cpu, self.board_name_amd = number, cpu, MOCK["cards"][number]

    @property
    def topology_amd(self):
        if not MOCK.get("named", True):
            raise cl.Error("no topology")
        return SimpleNamespace(bus=self.number, device=0, function=0)

    def __getattr__(self, name):
        return getattr(self.cpu, name)


def left_by(text, numbers):
    """Ordinals count among `numbers`, and the first invalid one ends the list."""
    valid = takewhile(lambda entry: entry.isdigit() and int(entry) < len(numbers), text.split(","))
    return [numbers[int(entry)] for entry in valid]


def get_platforms():
    numbers = list(range(len(MOCK["cards"])))
    if not MOCK.get("deaf"):
        if "ROCR_VISIBLE_DEVICES" in os.environ:
            numbers = left_by(os.environ["ROCR_VISIBLE_DEVICES"], numbers)
        if os.environ.get("GPU_DEVICE_ORDINAL"):  # HIP's and CUDA's variables mean nothing to OpenCL
            numbers = left_by(os.environ["GPU_DEVICE_ORDINAL"], numbers)
    platforms = real.get_platforms()
    amd = SimpleNamespace(
        get_devices=lambda: [Gpu(number, platforms[0].get_devices()[0]) for number in numbers]
    )
    # The loader sorts platforms by their count of GPUs.
    return [amd, *platforms] if numbers else [*platforms, amd]


class Context(real.Context):
    def __init__(self, devices):
        opened.extend(getattr(device, "number", "cpu") for device in devices)
        super().__init__([getattr(device, "cpu", device) for device in devices])


def enqueue_nd_range_kernel(*arguments, **options):
    if opened:
        with Path(MOCK["log"]).open("a") as log:
            log.write(f"{opened.pop()}\n")
    return real.enqueue_nd_range_kernel(*arguments, **options)


cl.get_platforms, cl.Context, cl.enqueue_nd_range_kernel = get_platforms, Context, enqueue_nd_range_kernel
