"""CLBlast's SGEMM as a peer: its own tuner, and calls on resident buffers."""

import ctypes
import ctypes.util
import json
import multiprocessing
import re
import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyopencl as cl

from tunewright_kernels.backends.cpu_driver import pinning_new_threads

ROW_MAJOR, TRANSPOSES, SINGLE = 101, {"n": 111, "t": 112}, 32
# The kernel, its tuner, -fraction, and the share of the time limit. The xgemm tuner applies one
# fraction to four spaces in turn: a small one explores the first, and only a large one reaches the rest.
TUNER_RUNS = [
    ("Xgemm", "clblast_tuner_xgemm", 16, 0.4),
    ("Xgemm", "clblast_tuner_xgemm", 3000, 0.4),
    ("XgemmDirect", "clblast_tuner_xgemm_direct", 2, 0.2),
]
TUNER_SIZE = 256
# CLBlast runs XgemmDirect on products smaller than the cube of this, so these force each kernel.
INDIRECT_FROM = {"Xgemm": 0, "XgemmDirect": 2**20}


def is_installed():
    return bool(ctypes.util.find_library("clblast") and shutil.which(TUNER_RUNS[0][1]))


def tune(device, folder, seconds):
    """The best parameters of each kernel among those that its tuner finished in time."""
    cache = folder / f"{re.sub(r'[^A-Za-z0-9]+', '-', f'{device.name} {device.driver} {seconds}')}.json"
    if cache.exists():
        return json.loads(cache.read_text())
    folder.mkdir(parents=True, exist_ok=True)
    _, platform, index = device.id.split(":")
    trials = {kernel: [] for kernel in INDIRECT_FROM}
    for kernel, tuner, fraction, share in TUNER_RUNS:
        options = {"platform": platform, "device": index, "fraction": fraction, "runs": 2}
        options |= dict.fromkeys("mnk", TUNER_SIZE)
        command = ["timeout", str(share * seconds), "stdbuf", "-oL", tuner]
        command += [word for name, value in options.items() for word in (f"-{name}", str(value))]
        trials[kernel] += _trials(subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout)
    best = {
        kernel: {"tried": len(found), "parameters": min(found, key=lambda trial: trial[0])[1]}
        for kernel, found in trials.items()
        if found
    }
    cache.write_text(json.dumps(best))
    return best


def _trials(log):
    """Read from its table, as the tuner writes a file only at the end of a space."""
    names = []
    for line in log.splitlines():
        if line.startswith("* Parameters explored:"):
            names = line.partition(":")[2].split()
        elif "results match" in line:
            cells = line.split("|")
            parameters = dict(zip(names, map(int, cells[3].split()), strict=True))
            # The tuner passes these, but inside CLBlastSgemm they give wrong results or crash.
            if not (parameters.get("GEMMK") and parameters["MWG"] != parameters["NWG"]):
                yield float(cells[-4].split()[0]), parameters


class Variant:
    """CLBlast with one set of parameters. It has a process of its own, since overrides cannot be undone."""

    def __init__(self, device, kernel=None, parameters=None):
        overrides = {}
        if kernel:
            overrides = {
                kernel: parameters,
                "GemmRoutine": {"XGEMM_MIN_INDIRECT_SIZE": INDIRECT_FROM[kernel]},
            }
        self._pool = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _start, (device.id, overrides)
        )

    def call(self, method, *arguments):
        """Run a method of `_Worker` in that process."""
        return self._pool.submit(_call, method, *arguments).result()


class _Worker:
    def __init__(self, device_id, overrides):
        _, platform, index = device_id.split(":")
        with pinning_new_threads():  # as for our kernels
            device = cl.get_platforms()[int(platform)].get_devices()[int(index)]
            self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._library = ctypes.CDLL(ctypes.util.find_library("clblast"))
        for kernel, parameters in overrides.items():
            count = len(parameters)
            self._invoke(
                "CLBlastOverrideParameters",
                *(ctypes.c_void_p(device.int_ptr), kernel.encode(), SINGLE, ctypes.c_size_t(count)),
                (ctypes.c_char_p * count)(*(name.encode() for name in parameters)),
                (ctypes.c_size_t * count)(*parameters.values()),
            )

    def load(self, layout, shape, folder):
        self._result = np.zeros(shape[:2], np.float32)
        arrays = [*(np.load(f"{folder}/{name}.npy", mmap_mode="r") for name in "ab"), self._result]
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self._buffers = [cl.Buffer(self._context, flags, hostbuf=array) for array in arrays]
        a, b, c = (
            (ctypes.c_void_p(buffer.int_ptr), ctypes.c_size_t(0), ctypes.c_size_t(array.shape[1]))
            for buffer, array in zip(self._buffers, arrays, strict=True)
        )
        self._arguments = (
            *(ROW_MAJOR, *map(TRANSPOSES.get, layout), *map(ctypes.c_size_t, shape)),
            *(ctypes.c_float(1), *a, *b, ctypes.c_float(0), *c),
            *(ctypes.byref(ctypes.c_void_p(self._queue.int_ptr)), None),
        )

    def seconds(self, burst_seconds=0.0):
        """The median of the calls in a burst; at least one."""
        samples = []
        while not samples or sum(samples) < burst_seconds:
            started = time.perf_counter()
            self._invoke("CLBlastSgemm", *self._arguments)
            self._queue.finish()
            samples.append(time.perf_counter() - started)
        return float(np.median(samples))

    def result(self):
        cl.enqueue_copy(self._queue, self._result, self._buffers[2])
        return self._result

    def unload(self):
        self._buffers = []

    def _invoke(self, function, *arguments):
        if status := getattr(self._library, function)(*arguments):
            raise RuntimeError(f"{function} failed with status {status}")


_workers = []


def _start(*arguments):
    _workers.append(_Worker(*arguments))


def _call(method, *arguments):
    return getattr(_workers[0], method)(*arguments)
