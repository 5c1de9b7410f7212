"""Trying a user's description of a kernel on the device, before any trial is spent on it."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from tunewright.core.checks import CheckOnly
from tunewright.core.trial import Params, Status

# How a rehearsal fails: by a mistake that no configuration escapes, or by one of this configuration.
MISTAKE_OF_ALL, MISTAKE_OF_ONE = Status.FAILED, Status.INVALID
# One that succeeds has this metric if it got far enough to tell, and one for each scalar, named after this.
SOUND, SCALAR = "sound", "scalar "


class Rehearsal(CheckOnly):
    """Asks whether the description fits the compiled kernel. Whether its result is right does not matter."""


class DescribedKernel(ABC):
    """A trainable that is rehearsed, and whose `source` is completed by what the run finds."""

    is_generated: bool

    @abstractmethod
    def note_scalars(self, names: Collection[str]) -> None:
        """The arguments that turned out to be scalars."""

    @abstractmethod
    def generate(self, params: Params) -> str:
        """The text of one configuration, if it `is_generated`."""
