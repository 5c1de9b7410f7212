"""Global memory. As on a real device, the host cannot follow its addresses."""

import ctypes
import itertools
from dataclasses import dataclass

import numpy as np

from .errors import Failure, Status

POISON = 0xFF
# Device addresses lie above the host's, far apart, and are never used again: a stray access hits nothing.
_FIRST_ADDRESS, _SPACING = 1 << 48, 1 << 33
_ALIGNMENT = 256  # all that CUDA promises
_addresses = itertools.count(_FIRST_ADDRESS + _ALIGNMENT, _SPACING)


@dataclass(frozen=True)
class Allocation:
    address: int
    size: int
    host_address: int
    content: np.ndarray


def _poisoned(size: int) -> np.ndarray:
    padded = np.full(size + _ALIGNMENT, POISON, np.uint8)
    return padded[-padded.ctypes.data % _ALIGNMENT :][:size]


def is_device_address(address: int) -> bool:
    return address >= _FIRST_ADDRESS


def host_view(address: int, size: int) -> np.ndarray:
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


# Pinned memory of the host, which every device can reach.
pinned: dict[int, Allocation] = {}


def pin(size: int) -> int:
    content = _poisoned(size)
    address = content.ctypes.data
    pinned[address] = Allocation(address, size, address, content)
    return address


def is_pinned(address: int) -> bool:
    return any(0 <= address - each.address < each.size for each in pinned.copy().values())


class Memory:
    """The collector may release memory at any moment, so loops go over copies."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._allocations: dict[int, Allocation] = {}

    def allocate(self, size: int) -> int:
        free = self._capacity - sum(each.size for each in self._allocations.copy().values())
        if size > free:
            raise Failure(Status.OUT_OF_MEMORY, f"{size:,} bytes are wanted, and {free:,} are free")
        address, content = next(_addresses), _poisoned(size)
        self._allocations[address] = Allocation(address, size, content.ctypes.data, content)
        return address

    def release(self, address: int) -> None:
        del self._allocations[address]

    def reachable(self) -> list[Allocation]:
        return [allocation for _, allocation in sorted((pinned | self._allocations).items())]

    def view(self, address: int, size: int, status: Status = Status.ILLEGAL_ADDRESS) -> np.ndarray:
        offset = address % _SPACING - _ALIGNMENT
        allocation = self._allocations.get(address - offset)
        if allocation is None:
            raise Failure(status, f"out of bounds: address {address:#x} is in no allocation of this device")
        if not 0 <= offset <= allocation.size - size:
            detail = (
                f"out of bounds: {size} bytes at offset {offset} of an allocation of {allocation.size} bytes"
            )
            raise Failure(status, detail)
        return allocation.content[offset : offset + size]
