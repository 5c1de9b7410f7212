"""Finding and choosing a device. A backend is imported only when this is asked for one."""

from .device import Device, DeviceInfo
from .errors import NoDeviceError

INSTALL_HINT = (
    "Install your GPU vendor's OpenCL driver, or PoCL to use the CPU: "
    "`sudo apt-get install pocl-opencl-icd` on Debian and Ubuntu, `sudo dnf install pocl` on Fedora, "
    "or `conda install -c conda-forge pocl`."
)


def list_devices() -> list[DeviceInfo]:
    """Every usable device; empty where no driver is installed."""
    from . import opencl

    return opencl.list_devices()


def open_device(choice: str | None = None, *, type: str | None = None) -> Device:
    """Open the device with this id or part of a name, of this type; by default the likely fastest."""
    from . import opencl

    return opencl.OpenCLDevice(choose_device(list_devices(), choice, type=type))


def choose_device(
    devices: list[DeviceInfo], choice: str | None = None, *, type: str | None = None
) -> DeviceInfo:
    """The one of `devices` that `open_device` would open."""
    if choice is None:
        fitting = [info for info in devices if "oclgrind" not in info.name.lower()]
    else:
        fitting = [info for info in devices if info.id == choice]
        fitting = fitting or [info for info in devices if choice.lower() in info.name.lower()]
    fitting = [info for info in fitting if type in (None, info.type)]
    if fitting:
        return max(fitting, key=_promise)

    wanted = f"no OpenCL {type.upper() + ' ' if type else ''}device"
    wanted += f" matches {choice!r}" if choice else " was found"
    present = ", ".join(f"{info.id} ({info.name}, {info.type})" for info in devices)
    raise NoDeviceError(f"{wanted}{f'; this machine has {present}' if present else ''}. {INSTALL_HINT}")


def _promise(info: DeviceInfo) -> tuple[bool, bool, bool, int, str]:
    # The name breaks ties, so that the order in which drivers load does not matter.
    is_gpu = info.type == "gpu"
    return is_gpu, is_gpu and not info.shares_host_memory, info.type == "cpu", info.compute_units, info.name
