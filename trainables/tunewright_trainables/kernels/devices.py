"""The device that a search file is checked against."""

from contextlib import suppress

from tunewright.core.trainable import DeviceDescription
from tunewright_kernels.device import DeviceInfo
from tunewright_kernels.discovery import choose_device, list_devices
from tunewright_kernels.errors import NoDeviceError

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
