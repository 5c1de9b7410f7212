"""Times our kernels and a peer's in turns, in one process."""

import statistics
import time

import numpy as np
import threadpoolctl

# OpenBLAS's threads spin for about 0.1 s after a call, and would take the cores from the next contender.
REST_SECONDS = 0.15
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
    blas = next(info for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas")
    if device.type == "cpu" and blas["num_threads"] != device.compute_units:
        raise SystemExit(
            f"BLAS has {blas['num_threads']} threads and OpenCL {device.compute_units}; make them equal"
        )
    return (
        f"{device.name}, {device.driver}, {device.compute_units} units; NumPy {np.__version__} with "
        f"{blas['internal_api']} {blas['version']} "
        f"({blas.get('architecture')} kernel, {blas['num_threads']} threads)"
    )
