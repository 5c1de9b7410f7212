"""One case of gpu.py: tunes a kernel, then times it in turns with cuBLAS or a device copy.

It reads the case as JSON from its argument, and prints the figures as JSON.
"""

import functools
import json
import math
import sys
import tempfile
import time
from collections import Counter

import numpy as np

import tunewright
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.launching.plan import Plan
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates import get_template


class DeviceCopy:
    """Moves this many bytes, counting reads and writes. It stands in a plan as a vendor's routine does."""

    def __init__(self, device, size_bytes):
        self._device, self._half = device, size_bytes // 32 * 16
        self._source, self._target = device.allocate(self._half), device.allocate(self._half)
        device.write(self._source, np.frombuffer(np.random.default_rng(0).bytes(self._half), np.uint8))

    def launch(self, _):
        self._device.copy(self._target, self._source, self._half)

    def time_ms(self, arguments):
        return self._device.time_queued_ms(functools.partial(self.launch, arguments))


def tune(device, name, dtype, sizes, seconds, budget):
    settings = {**sizes, "dtype": dtype, "device": device, "vendor": False}
    search = {"trainable": name, "settings": settings, "search": {"budget": budget, "time": seconds}}
    with tempfile.TemporaryDirectory() as folder:
        started = time.time()
        run = tunewright.search(search, folder, executor="local", progress=False)
        whole_seconds, trials = time.time() - started, sorted(run.trials, key=lambda trial: trial.finished_at)
        timing = [trial.metrics.get("timing_seconds", 0) for trial in trials]
        running_seconds = trials[-1].finished_at - trials[0].finished_at
        return {
            "params": run.best.params,
            "trials": len(trials),
            "failures": Counter(trial.error for trial in trials if not trial.ok),
            "busy": sum(timing) / whole_seconds,
            "busy_once_started": sum(timing[1:]) / running_seconds if running_seconds else 0,
        }


def compare(device, name, dtype, sizes, params):
    device, template = open_device(device), get_template(name)
    testbed = Testbed(device, template, dtype, sizes)
    plans = [testbed.check(template.space(device.info, dtype, sizes).starts[0]), testbed.check(params)]
    if template.rate == "gflops":
        plans.append(testbed.check({"vendor": "cublas"}))
    else:
        operands = template.operands(dtype, sizes).values()
        moved = sum(math.prod(operand.shape) * np.dtype(operand.dtype).itemsize for operand in operands)
        plans.append(Plan((), {}, DeviceCopy(device, moved)))
    untuned, tuned, peer = testbed.time_plans(plans)
    return {"unit": template.rate, "untuned": untuned, "tuned": tuned, "peer": peer}


def main(seconds, budget, **problem):
    search = tune(**problem, seconds=seconds, budget=budget)
    print(json.dumps(search | compare(**problem, params=search["params"])))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
