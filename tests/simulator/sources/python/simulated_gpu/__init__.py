"""The simulated GPU behind the stand-in for CuPy. Tests use what is named here."""

from .devices import devices_with_context, reset_faults

__all__ = ["devices_with_context", "reset_faults"]
