"""A machine's GPUs, each once however many drivers list it, and which of them a search may use."""

import ctypes
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_uint, c_void_p
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from tunewright.core.errors import TunewrightError
from tunewright.core.trainable import DeviceDescription, DeviceWish
from tunewright.core.trial import TrialFailure
from tunewright.executors.worker.main import Server
from tunewright.executors.worker.process import call_in_a_child

if TYPE_CHECKING:
    from tunewright_kernels.backends.device import DeviceInfo

NVIDIA, AMD, INTEL = "nvidia", "amd", "intel"
# The first is the one that the vendor's OpenCL driver reads.
VARIABLES = {
    NVIDIA: ("CUDA_VISIBLE_DEVICES",),
    AMD: ("GPU_DEVICE_ORDINAL", "HIP_VISIBLE_DEVICES"),
    INTEL: ("ZE_AFFINITY_MASK",),
}
# To AMD and Intel an empty list means every GPU, so they get one that does not exist.
_NO_GPU = {NVIDIA: "", AMD: "-1", INTEL: "9999"}
_VENDORS = {"nvidia": NVIDIA, "advanced micro": AMD, "amd": AMD, "intel": INTEL}
_UUID_BYTES = 96
_SURVEY_SECONDS = 120


def entries_in(environment: Mapping[str, str], variable: str) -> list[str] | None:
    """The devices that a variable such as CUDA_VISIBLE_DEVICES shows. None where it hides nothing."""
    text = environment.get(variable)
    if text is None or (text in ("", "default") and variable not in VARIABLES[NVIDIA]):
        return None
    entries = [entry.strip() for entry in text.split(",")]
    # The runtimes read no further than the first invalid entry.
    end = next((at for at, entry in enumerate(entries) if entry in _NO_GPU.values()), len(entries))
    return list(dict.fromkeys(entries[:end]))


def listed_entries(environment: Mapping[str, str], vendor: str) -> list[str] | None:
    """Those of the vendor's devices, in the order in which `tunewright devices` lists them."""
    return entries_in(environment, VARIABLES[vendor][0]) if vendor in VARIABLES else None


def showing_only(shown: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Variables that show these entries, by vendor, and hide every other GPU."""
    environment: dict[str, str] = {}
    for vendor, variables in VARIABLES.items():
        # Intel's driver aborts on anything but numbers.
        entries = [entry for entry in shown.get(vendor, ()) if vendor != INTEL or entry[:1].isdigit()]
        environment |= dict.fromkeys(variables, ",".join(entries) or _NO_GPU[vendor])
    return environment


def without_a_gpu(*, may_find_one: bool) -> dict[str, str]:
    """Variables that hide every GPU, or with `may_find_one` only NVIDIA's, as Ray knows of few others."""
    return dict.fromkeys(VARIABLES[NVIDIA], _NO_GPU[NVIDIA]) if may_find_one else showing_only({})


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
    """The card's MIG slices. None if it is not in MIG mode."""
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


class NoSuchDevice(TunewrightError):
    """Nothing on the machine matches the search's `device`."""


@dataclass
class Gpu:
    vendor: str
    # What its vendor's variable calls it.
    entry: str
    # One for each driver that lists it. None lists a GPU that is only logical, or most MIG slices.
    listings: "list[DeviceInfo]" = field(default_factory=list)

    @property
    def integrated(self) -> bool:
        return self.vendor != NVIDIA and any(info.shares_host_memory for info in self.listings)


def survey(environment: Mapping[str, str | None]) -> "list[DeviceInfo]":
    """The devices, as a process of its own sees them, so that no driver is loaded into this one."""
    with suppress(TrialFailure):
        return call_in_a_child(Server.list_devices, environment=environment, timeout=_SURVEY_SECONDS)
    return []


class Machine:
    """Matches a machine's GPUs to what a search asks for."""

    def __init__(self, devices: "Sequence[DeviceInfo]", environment: Mapping[str, str]) -> None:
        """`devices` are those that a process lists in `environment`, before any is given to a worker."""
        self._devices = list(devices)
        by_vendor = defaultdict(list)
        for info in devices:
            if info.type == "gpu":
                by_vendor[_vendor(info)].append(info)
        for_hip = entries_in(environment, "HIP_VISIBLE_DEVICES")
        if for_hip is None and AMD in by_vendor and NVIDIA not in by_vendor:
            for_hip = entries_in(environment, "CUDA_VISIBLE_DEVICES")  # as HIP takes it
        else:
            by_vendor.setdefault(NVIDIA, [])
        self.gpus = [
            gpu
            for vendor, listings in by_vendor.items()
            for gpu in _gpus(vendor, listings, listed_entries(environment, vendor))
            if vendor != AMD or for_hip is None or gpu.entry in for_hip
        ]

    def usable(self, wish: DeviceWish, device_type: str | None = None) -> list[Gpu]:
        """Those that the wish names; else one vendor's, and its discrete ones if it has any."""
        if wish.choice is None:
            gpus = [gpu for gpu in self.gpus if not gpu.listings or _best(gpu.listings, wish)]
            first = min(gpus, key=lambda gpu: (gpu.integrated, gpu.vendor != NVIDIA), default=None)
            return [
                gpu
                for gpu in gpus
                if first and (gpu.vendor, gpu.integrated) == (first.vendor, first.integrated)
            ]
        named = self._named(wish, device_type)
        if named.type != "gpu":
            return []
        if named.id == wish.choice:
            return [gpu for gpu in self.gpus if named in gpu.listings]
        return [
            gpu
            for gpu in self.gpus
            if (_best(gpu.listings, wish) if gpu.listings else gpu.vendor == _vendor(named))
        ]

    def device_for(
        self, held: Sequence[Gpu], wish: DeviceWish, device_type: str | None = None
    ) -> DeviceDescription | None:
        """What a worker that holds these usable GPUs must open. None leaves it to the worker."""
        if held:
            info = _best(held[0].listings, wish)
        else:
            info = None if wish.choice is None else self._named(wish, device_type)
        return asdict(info) if info else None

    def _named(self, wish: DeviceWish, device_type: str | None) -> "DeviceInfo":
        from tunewright_kernels.backends.discovery import choose_device
        from tunewright_kernels.errors import NoDeviceError

        try:
            return choose_device(self._devices, wish.choice, type=device_type, backend=wish.backend)
        except NoDeviceError as error:
            raise NoSuchDevice(f"`settings.device`: {error}") from None


def _best(listings: "list[DeviceInfo]", wish: DeviceWish) -> "DeviceInfo | None":
    from tunewright_kernels.backends.discovery import choose_device
    from tunewright_kernels.errors import NoDeviceError

    with suppress(NoDeviceError):
        return choose_device(listings, wish.choice, backend=wish.backend)
    return None


def _vendor(info: "DeviceInfo") -> str:
    name = info.vendor.lower()
    return next((vendor for word, vendor in _VENDORS.items() if word in name), name)


def _gpus(vendor: str, listings: "Sequence[DeviceInfo]", entries: list[str] | None) -> list[Gpu]:
    by_driver = defaultdict(list)
    for info in listings:
        by_driver[info.id.rpartition(":")[0]].append(info)
    # The vendor's own driver comes first, as the variables count in its order.
    drivers = sorted(
        by_driver.values(),
        key=lambda infos: (infos[0].backend != "cuda", "rusticl" in infos[0].driver.lower()),
    )
    if entries is None:
        entries = [str(number) for number in range(max(map(len, drivers), default=0))]
    gpus = [Gpu(vendor, entry) for entry in entries]
    for infos in drivers:
        for position, info in enumerate(infos):
            same = [gpu for gpu in gpus if _is_card(gpu, info.card)] or gpus[position : position + 1]
            if same:
                same[0].listings.append(info)
    return gpus if vendor == NVIDIA else [gpu for gpu in gpus if gpu.listings]


def _is_card(gpu: Gpu, card: str) -> bool:
    # A variable may give only the start of a UUID.
    by_uuid = gpu.entry.startswith(("GPU-", "MIG-")) and card.startswith(gpu.entry)
    return by_uuid or any(card and info.card == card for info in gpu.listings)
