"""Runs trials on this machine, with no Ray."""

import math
import os
import shutil
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tunewright.core.options import Resources
from tunewright.core.workers import Observer
from tunewright.executors.host import Host
from tunewright.executors.package import Package
from tunewright.executors.placement import Share, placement_of, worker_share
from tunewright.executors.pool import Pool, Worker


class _LocalWorker(Worker):
    def __init__(self, name: str, host: Host) -> None:
        self.name = name
        self._host = host
        self._thread = ThreadPoolExecutor(1, name)

    def call(self, label: str, method: str, *arguments: Any) -> Future[Any]:
        return self._thread.submit(getattr(self._host, method), *arguments)

    def close(self) -> None:
        self._host.close()
        self._thread.shutdown()


class LocalPool(Pool):
    """A worker for each GPU. Without GPUs there is one, which keeps a search repeatable."""

    def __init__(self, package: Package, observer: Observer, resources: Resources, *, timed: bool) -> None:
        super().__init__(package, observer)
        self._resources, self._timed = resources, timed
        self._workers: list[_LocalWorker] = []

    def start(self) -> None:
        gpus = _visible_gpus()
        machine = Share(_usable_cpus(), len(gpus))
        resources = self._resources
        share = worker_share(resources, [machine], timed=self._timed, where="this machine")
        count = min(
            share.times_it_fits(machine), resources.workers or (machine.gpus * 1000 if share.gpus else 1)
        )
        for number in range(int(count)):
            width = math.ceil(share.gpus)
            own = [gpus[(number * width + offset) % len(gpus)] for offset in range(width)]
            host = Host(placement_of(share, resources), {"CUDA_VISIBLE_DEVICES": ",".join(own)})
            self._workers.append(_LocalWorker(f"local-{number}", host))
            self.join(self._workers[-1])

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _visible_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []
