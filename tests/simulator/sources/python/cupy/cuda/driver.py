from simulated_gpu import devices, kernels, streams
from simulated_gpu.errors import Status

from ._errors import StatusError, raising

CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class CUDADriverError(StatusError):
    pass


def ctxGetCurrent() -> int:
    device = devices.selected_device()
    return device.context if device else 0


@raising(CUDADriverError)
def ctxSetCurrent(ctx: int) -> None:
    owners = {device.context: device for device in devices.visible_devices()} | {0: None}
    if ctx not in owners:
        raise CUDADriverError(Status.INVALID_CONTEXT, f"{ctx:#x} is no context")
    devices.select(owners[ctx])


@raising(CUDADriverError)
def funcSetAttribute(f: int, attribute: int, value: int) -> None:
    if attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        raise NotImplementedError(f"the simulated GPU has no function attribute {attribute}")
    streams.look_up(f, kernels.Kernel).allow_dynamic_shared_memory(value)
