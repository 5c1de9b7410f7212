"""The environment variables through which each vendor's runtimes show a process only some GPUs.

An entry is what such a variable calls a GPU: its number, or its UUID. ROCR_VISIBLE_DEVICES is left as
it is: it filters first, and AMD's other variables count within what it leaves.
"""

from collections.abc import Mapping, Sequence

NVIDIA, AMD, INTEL = "nvidia", "amd", "intel"
# The first is the one that the vendor's OpenCL driver reads.
VARIABLES = {
    NVIDIA: ("CUDA_VISIBLE_DEVICES",),
    AMD: ("GPU_DEVICE_ORDINAL", "HIP_VISIBLE_DEVICES"),
    INTEL: ("ZE_AFFINITY_MASK",),
}
# To AMD and Intel an empty list means every GPU, so they get one that does not exist.
_NO_GPU = {NVIDIA: "", AMD: "-1", INTEL: "9999"}


def entries_in(environment: Mapping[str, str], variable: str) -> list[str] | None:
    """None where the variable hides nothing."""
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
    """`may_find_one` is for a kernel where the executor knows of no GPU, as Ray knows of few but NVIDIA's."""
    return dict.fromkeys(VARIABLES[NVIDIA], _NO_GPU[NVIDIA]) if may_find_one else showing_only({})
