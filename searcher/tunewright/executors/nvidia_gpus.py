"""Counts NVIDIA's GPUs through NVML, which starts no CUDA and, unlike CUDA, lists every MIG slice."""

import ctypes
from ctypes import byref, c_uint, c_void_p

_UUID_BYTES = 96


def nvidia_entries() -> list[str]:
    """What CUDA_VISIBLE_DEVICES calls each: numbers, or UUIDs where a card is sliced."""
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if nvml.nvmlInit_v2():
            return []
    except (OSError, AttributeError):
        return []
    try:
        count = c_uint()
        nvml.nvmlDeviceGetCount_v2(byref(count))
        cards = [c_void_p() for _ in range(count.value)]
        # A scheduler may deny this process some of the cards.
        cards = [
            card for at, card in enumerate(cards) if not nvml.nvmlDeviceGetHandleByIndex_v2(at, byref(card))
        ]
        parts = [_slices(nvml, card) for card in cards]
        if all(slices is None for slices in parts):
            return [str(number) for number in range(len(cards))]
        whole = ([card] if slices is None else slices for card, slices in zip(cards, parts, strict=True))
        return [_uuid(nvml, handle) for handles in whole for handle in handles]
    finally:
        nvml.nvmlShutdown()


def _slices(nvml: ctypes.CDLL, card: c_void_p) -> list[c_void_p] | None:
    """None for a card that is not in MIG mode."""
    mode, pending, most = c_uint(), c_uint(), c_uint()
    if not hasattr(nvml, "nvmlDeviceGetMigMode"):
        return None
    if nvml.nvmlDeviceGetMigMode(card, byref(mode), byref(pending)) or not mode.value:
        return None
    nvml.nvmlDeviceGetMaxMigDeviceCount(card, byref(most))
    handles = [c_void_p() for _ in range(most.value)]
    return [
        handle
        for at, handle in enumerate(handles)
        if not nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, at, byref(handle))
    ]


def _uuid(nvml: ctypes.CDLL, handle: c_void_p) -> str:
    text = ctypes.create_string_buffer(_UUID_BYTES)
    nvml.nvmlDeviceGetUUID(handle, text, _UUID_BYTES)
    return text.value.decode()
