"""The device that a search file is checked against, the one that a worker opens, and taking turns on it."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tunewright.core.errors import TunewrightError
from tunewright.core.trainable import DeviceDescription, hardware_of
from tunewright_kernels.backends.device import Device, DeviceInfo
from tunewright_kernels.backends.discovery import choose_device, list_devices, open_device
from tunewright_kernels.errors import KernelError, NoDeviceError

# Stands in while the workers' device is unknown. It is generous, so that it refuses nothing they could run.
_ANY_GPU = DeviceInfo(
    id="",
    kind="",
    backend="cuda",
    name="any device",
    vendor="",
    driver="",
    type="gpu",
    compute_units=128,
    max_group_size=1024,
    local_memory_bytes=2**18,
    global_memory_bytes=2**44,
    max_buffer_bytes=2**44,
    vector_bytes=16,
    shares_host_memory=False,
    dtypes=("float16", "bfloat16", "float32", "float64", "int32", "int64"),
    tensor_cores=True,
    compute_capability=90,
)


@contextmanager
def exclusive_use(device: DeviceDescription) -> Iterator[None]:
    """Keeps a user's processes from timing on one device at once. The lock of one that dies is freed."""
    name = hashlib.sha256(hardware_of(device).encode()).hexdigest()[:16]
    with Path(tempfile.gettempdir(), f"tunewright-{os.getuid()}-{name}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def device_info(
    device: DeviceDescription | None, choice: str | None, backend: str | None = None
) -> DeviceInfo:
    """See `KernelTrainable.device_space` for what None and an empty description mean."""
    if device is None:
        with suppress(NoDeviceError):
            return choose_device(list_devices(), choice, backend=backend)
    if not device:
        return _ANY_GPU
    return DeviceInfo(**{name: value for name, value in device.items() if name != "vendors"})


def open_assigned(assigned: DeviceDescription | None, choice: str | None, **wanted: Any) -> Device:
    """The device that the executor assigned, whatever this process numbers it; else the best that fits."""
    try:
        return open_device(_id_here(assigned) if assigned else choice, **wanted)
    except KernelError as error:
        raise TunewrightError(str(error)) from None


def describe(device: Device, assigned: DeviceDescription | None) -> DeviceDescription:
    """With the id that the whole machine knows it by."""
    return asdict(device.info) | ({"id": assigned["id"]} if assigned else {})


def _id_here(assigned: DeviceDescription) -> str:
    identity = ("backend", "name", "driver", "card")
    alike = [
        info.id for info in list_devices() if all(getattr(info, key) == assigned[key] for key in identity)
    ]
    if len(alike) == 1:
        return alike[0]
    # The driver names no cards and hides none, so it numbers them as it does for the whole machine.
    number = assigned["id"].rpartition(":")[2]
    for device_id in alike:
        if device_id.rpartition(":")[2] == number:
            return device_id
    raise TunewrightError(
        f"{assigned['id']} ({assigned['name']}) is hidden from this worker; check `resources.gpus`, "
        "the GPUs that Ray was told of, and variables such as CUDA_VISIBLE_DEVICES"
    )
