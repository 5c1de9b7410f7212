"""Which GPUs a machine has, which a search may use, and what each worker sees of them."""

import ctypes
import shutil
import subprocess
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.trainable import DeviceWish, hardware_of
from tunewright.executors import gpus as nvidia_gpus
from tunewright.executors import local
from tunewright.executors.gpus import AMD, INTEL, NVIDIA, Machine, NoSuchDevice, listed_entries, showing_only
from tunewright_trainables.kernels.devices import device_info


def gpu(id, vendor, name, card="", **more):
    backend = id.partition(":")[0]
    return replace(device_info({}, None), id=id, backend=backend, vendor=vendor, name=name, card=card, **more)


WORKSTATION = [
    gpu("opencl:0:0", "NVIDIA Corporation", "T4", "GPU-c"),
    gpu("opencl:0:1", "NVIDIA Corporation", "A100", "GPU-a"),
    gpu("opencl:0:2", "NVIDIA Corporation", "A100", "GPU-b"),
    gpu("opencl:1:0", "Intel(R) Corporation", "UHD", shares_host_memory=True),
    gpu("opencl:2:0", "GenuineIntel", "Xeon", type="cpu"),
    gpu("cuda:0", "NVIDIA", "A100", "GPU-a"),
    gpu("cuda:1", "NVIDIA", "A100", "GPU-b"),
    gpu("cuda:2", "NVIDIA", "T4", "GPU-c"),
]


@pytest.mark.parametrize(
    ("wish", "expected"),
    [
        (DeviceWish(), [("0", "cuda:0"), ("1", "cuda:1"), ("2", "cuda:2")]),
        (DeviceWish(backend="opencl"), [("0", "opencl:0:1"), ("1", "opencl:0:2"), ("2", "opencl:0:0")]),
        (DeviceWish("cuda:0"), [("0", "cuda:0")]),
        (DeviceWish("cuda:1"), [("1", "cuda:1")]),
        (DeviceWish("opencl:0:0"), [("2", "opencl:0:0")]),
        (DeviceWish("a100"), [("0", "cuda:0"), ("1", "cuda:1")]),
        (DeviceWish("uhd"), [("0", "opencl:1:0")]),
        (DeviceWish("xeon"), []),
    ],
)
def test_a_card_counts_once_and_a_choice_keeps_what_it_names(wish, expected):
    machine = Machine(WORKSTATION, {})
    assert [(each.entry, machine.device_for([each], wish)["id"]) for each in machine.usable(wish)] == expected


def test_a_device_that_is_not_there_is_named_with_those_that_are():
    with pytest.raises(NoSuchDevice, match=r"settings\.device.*'cuda:3'.*cuda:2 \(T4"):
        Machine(WORKSTATION, {}).usable(DeviceWish("cuda:3"))


def test_an_id_counts_within_what_the_user_left_visible():
    machine = Machine(WORKSTATION[5:7], {"CUDA_VISIBLE_DEVICES": "5,3"})
    assert [each.entry for each in machine.usable(DeviceWish("cuda:1"))] == ["3"]


def test_slices_that_cuda_does_not_list_are_used_too():
    listed = gpu("cuda:0", "NVIDIA", "A100 MIG 1g.5gb", "MIG-b")
    machine = Machine([listed], {"CUDA_VISIBLE_DEVICES": "MIG-a,MIG-b"})
    for choice, entries in ((None, ["MIG-a", "MIG-b"]), ("1g", ["MIG-a", "MIG-b"]), ("cuda:0", ["MIG-b"])):
        assert [each.entry for each in machine.usable(DeviceWish(choice))] == entries


@given(st.sampled_from([NVIDIA, AMD, INTEL]), st.lists(st.integers(0, 15).map(str), unique=True))
def test_a_worker_sees_its_own_gpus_and_no_other_vendors(vendor, entries):
    environment = showing_only({vendor: entries})
    for each in (NVIDIA, AMD, INTEL):
        assert listed_entries(environment, each) == (entries if each == vendor else [])
    assert environment["HIP_VISIBLE_DEVICES"] == environment["GPU_DEVICE_ORDINAL"] != ""
    assert "ROCR_VISIBLE_DEVICES" not in environment


def test_one_card_is_the_same_hardware_through_either_backend():
    names = [hardware_of(asdict(info)) for info in WORKSTATION]
    assert names[:3] == [names[7], names[5], names[6]]
    assert len(set(names)) == 5


def test_a_machine_without_gpus_starts_no_process_to_look_for_them(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(local, "_GPU_FILES", ["no-such-file"])
    monkeypatch.setattr(local, "nvidia_entries", list)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert local._this_machine(needs_drivers=False, wants_gpus=True).gpus == []


NVML = r"""
#include <stdio.h>
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned at, long* card) { *card = at + 1; return 0; }
int sliced;
int nvmlDeviceGetMigMode(long card, unsigned* mode, unsigned* pending) { *mode = card == sliced; return 0; }
int nvmlDeviceGetMaxMigDeviceCount(long card, unsigned* count) { *count = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(long card, unsigned at, long* slice) {
    *slice = 10 * card + at;
    return at == 0 || at == 3 ? 0 : 6;
}
int nvmlDeviceGetUUID(long handle, char* text, unsigned size) {
    return snprintf(text, size, "%s-%ld", handle < 10 ? "GPU" : "MIG", handle) < 0;
}
"""


def test_nvml_gives_cards_by_number_and_slices_by_uuid(project, monkeypatch):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    subprocess.run(["cc", "-shared", "-fPIC", project.write("nvml.c", NVML), "-o", "nvml.so"], check=True)
    nvml = ctypes.CDLL(project.folder / "nvml.so")
    monkeypatch.setattr(nvidia_gpus.ctypes, "CDLL", lambda _: nvml)
    assert nvidia_gpus.nvidia_entries() == ["0", "1"]
    ctypes.c_int.in_dll(nvml, "sliced").value = 2
    assert nvidia_gpus.nvidia_entries() == ["GPU-1", "MIG-20", "MIG-23"]
