"""Runs trials on this machine, with no Ray."""

import math
import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from tunewright.core.options import Resources
from tunewright.core.trainable import DeviceWish
from tunewright.core.workers import Observer
from tunewright.executors.gpus import Machine, nvidia_entries, showing_only, survey
from tunewright.executors.package import Package
from tunewright.executors.pool import HostMethod, Pool, Worker
from tunewright.executors.resources import Share, placement_of, wanted_device_type, worker_share
from tunewright.executors.worker.host import Host

# One of these exists where Linux has a GPU that NVML does not know: AMD's, Intel's, WSL's or a Jetson's.
_GPU_FILES = ("kfd", "dri/renderD*", "dxg", "nvmap")


class _LocalWorker(Worker):
    def __init__(self, name: str, host: Host) -> None:
        self.name = name
        self._host = host
        self._thread = ThreadPoolExecutor(1, name)

    def call(self, label: str, method: HostMethod, *arguments: Any) -> Future[Any]:
        return self._thread.submit(getattr(self._host, method), *arguments)

    def is_lost(self, error: BaseException) -> bool:
        return False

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
        resources, wish = self._resources, self._package.device_wish
        device_type = wanted_device_type(resources)
        machine = _this_machine(needs_drivers=wish is not None, wants_gpus=resources.gpus != 0)
        gpus = machine.usable(wish or DeviceWish(), device_type)
        if not (self._timed or resources.gpus):
            # It would make one worker of all that fit a laptop, and few models can use it.
            gpus = [gpu for gpu in gpus if not gpu.integrated]
        whole = Share(_usable_cpus(), len(gpus))
        share = worker_share(resources, [whole], timed=self._timed, where="this machine")
        count = min(share.times_it_fits(whole), resources.workers or (whole.gpus * 1000 if share.gpus else 1))
        for number in range(int(count)):
            width = math.ceil(share.gpus)
            own = [gpus[(number * width + offset) % len(gpus)] for offset in range(width)]
            device = machine.device_for(own, wish, device_type) if wish else None
            shown = {gpu.vendor: [each.entry for each in own if each.vendor == gpu.vendor] for gpu in own}
            placement = replace(placement_of(share, resources), device=device)
            host = Host(placement, showing_only(shown) if own else {})
            self._workers.append(_LocalWorker(f"local-{number}", host))
            self._open(self._workers[-1], None)  # at once, while the driver has more to get ready

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _this_machine(*, needs_drivers: bool, wants_gpus: bool) -> Machine:
    environment = dict(os.environ)
    if wants_gpus and "CUDA_VISIBLE_DEVICES" not in environment and (entries := nvidia_entries()):
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(entries)
    if needs_drivers:
        # Checking the search has loaded the drivers already.
        from tunewright_kernels.backends.discovery import list_devices

        return Machine(list_devices(), environment)
    may_have_others = any(any(Path("/dev").glob(pattern)) for pattern in _GPU_FILES)
    has_nvidias = environment.get("CUDA_VISIBLE_DEVICES") and not Path("/dev/kfd").exists()
    return Machine(survey({}) if wants_gpus and may_have_others and not has_nvidias else [], environment)
