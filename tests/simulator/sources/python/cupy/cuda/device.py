from . import runtime


class Device:
    id: int

    def __init__(self, device: int | None = None) -> None:
        self.id = runtime.getDevice() if device is None else int(device)
        self._previous: list[int] = []

    def use(self) -> "Device":
        runtime.setDevice(self.id)
        return self

    def synchronize(self) -> None:
        with self:
            runtime.deviceSynchronize()

    def __enter__(self) -> "Device":
        self._previous.append(runtime.getDevice())
        return self.use()

    def __exit__(self, *args: object) -> None:
        runtime.setDevice(self._previous.pop())
