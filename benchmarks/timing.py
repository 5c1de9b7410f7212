"""Times our kernels and a peer's in turns, in one process."""

import statistics
import time

import numpy as np
import threadpoolctl

# After a call, OpenBLAS's threads spin for 0.1 s and MKL's for 0.2 s. They would take the next one's cores.
REST_SECONDS = 0.25
BURST_SECONDS = 0.05


def median_seconds(contenders, rounds=7):
    """The median wall time of each function in `contenders`, by name."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            function()
            burst = []
            while sum(burst) < BURST_SECONDS:
                started = time.perf_counter()
                function()
                burst.append(time.perf_counter() - started)
            samples[name].append(statistics.median(burst))
            if not name.startswith("ours"):
                time.sleep(REST_SECONDS)
    return {name: statistics.median(times) for name, times in samples.items()}


def describe_setup(device):
    parts = [f"{device.name}, {device.driver}, {device.compute_units} units", f"NumPy {np.__version__}"]
    for blas in threadpoolctl.ThreadpoolController().select(user_api="blas").info():
        name, threads = blas["internal_api"], blas["num_threads"]
        if device.type == "cpu" and threads != device.compute_units:
            raise SystemExit(
                f"{name} has {threads} threads and OpenCL {device.compute_units}; make them equal"
            )
        kernel = f"{blas['architecture']} kernel, " if "architecture" in blas else ""
        parts.append(f"{name} {blas['version']} ({kernel}{threads} threads)")
    return "; ".join(parts)
