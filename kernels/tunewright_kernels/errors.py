"""What can go wrong between a kernel's description and its result."""


class KernelError(Exception):
    """The base of every error this package raises about devices, kernels and profiles."""


class NoDeviceError(KernelError):
    """No device fits the request."""


class UnsupportedError(KernelError):
    """No configuration can solve this problem here: the type, memory or index range is lacking."""


class InvalidConfiguration(KernelError):
    """A configuration breaks its template's rules or the device's limits."""


class BuildError(KernelError):
    """The compiler refused a kernel. `log` has its output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class DescriptionError(KernelError):
    """What the user said of a kernel does not fit it, or a function of theirs fails."""


class BuildRequestError(BuildError, DescriptionError):
    """The compiler has no such option, or the source no such entry."""


class WrongResult(KernelError):
    """A kernel ran, and its output differs from the reference."""


class Overrun(WrongResult):
    """A kernel wrote past the end of a buffer, so the process's memory cannot be trusted."""


class DeviceFault(KernelError):
    """The device failed while running a kernel, and this process can no longer use it."""


class ProfilesError(KernelError):
    """A profiles file cannot be read or written."""
