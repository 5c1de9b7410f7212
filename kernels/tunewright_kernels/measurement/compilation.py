"""Compiling a kernel in one process so that another finds it in the driver's cache of binaries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..backends.device import Device, DeviceInfo, Dispatch


@dataclass(frozen=True)
class Compilation:
    draft: Dispatch
    stand_ins: Mapping[str, int | np.generic]
    """For each argument that the caller passes, the scalar or the buffer's size in bytes."""

    @property
    def key(self) -> int:
        """Equal, within a process, for launches that share a binary."""
        return hash((self.draft.kernel, self.draft.local_size))

    def key_on(self, info: DeviceInfo) -> int:
        """A GPU has one binary for all sizes of a work-group."""
        return hash(self.draft.kernel) if info.type == "gpu" else self.key

    def run(self, device: Device) -> bool:
        """False if a kernel is left running, so that the process is of no more use."""
        if device.info.type != "cpu":
            device.precompile(*self.draft.kernel)
            return True
        dispatch = replace(self.draft, kernel=device.build(*self.draft.kernel))
        # A CPU driver generates its machine code only when a kernel is first launched.
        names = {argument for argument in dispatch.arguments if isinstance(argument, str)}
        arguments = {
            name: device.allocate(value) if isinstance(value, int) else value
            for name, value in self.stand_ins.items()
            if name in names
        }
        return device.warm([dispatch], arguments)
