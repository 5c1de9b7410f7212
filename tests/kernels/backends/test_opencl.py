"""The OpenCL device itself."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from tunewright_kernels import Library
from tunewright_kernels.backends.device import Dispatch
from tunewright_kernels.profiles import Entry, ProfileSet

cl = pytest.importorskip("pyopencl")
opencl = pytest.importorskip("tunewright_kernels.backends.opencl")

UUID = bytes(range(16))


class Disguised:
    """A real device, with some properties replaced."""

    def __init__(self, handle, **replaced):
        vars(self).update(replaced, handle=handle)

    def __getattr__(self, name):
        return getattr(self.handle, name)


def describe(device, **replaced):
    return opencl._describe(
        "opencl:0:0", Disguised(device._queue.device, type=cl.device_type.GPU, **replaced)
    )


@pytest.fixture
def rocm(device):
    return describe(
        device,
        name="gfx942:sramecc+:xnack-",
        extensions="cl_amd_device_attribute_query",
        board_name_amd="AMD Instinct MI300X",
        topology_amd=SimpleNamespace(bus=-59, device=0, function=0),
    )


def test_an_amd_gpu_is_known_by_its_board_and_its_place(rocm):
    assert (rocm.kind, rocm.card) == ("opencl:AMD Instinct MI300X (gfx942:sramecc+:xnack-)", "PCI-c5:00.0")


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_profiles_filed_under_an_amd_gpus_instruction_set_still_serve(device, rocm, small_tile, monkeypatch):
    monkeypatch.setattr(device, "info", rocm)
    key = {"device_kind": "opencl:gfx942:sramecc+:xnack-", "operation": "gemm_nn", "dtype": "float32"}
    profiles = ProfileSet([Entry(**key, size_names=tuple("mnk"), profiles=[small_tile])])
    assert Library(profiles, device).choice("gemm_nn", m=8, n=8, k=8).origin == "profile"


@pytest.mark.parametrize(
    ("extensions", "answer", "card"),
    [
        ("cl_khr_device_uuid", UUID, "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"),
        ("cl_khr_device_uuid", bytes(16), ""),
        ("cl_khr_pci_bus_info", np.uint32([1, 0x3A, 0, 2]).tobytes(), "PCI-0001:3a:00.2"),
        ("", UUID, ""),
    ],
)
def test_a_card_is_named_by_what_its_driver_tells(device, monkeypatch, extensions, answer, card):
    monkeypatch.setattr(opencl, "_ask", lambda *_: answer)
    assert describe(device, extensions=extensions).card == card


def test_properties_that_pyopencl_lacks_are_asked_of_the_driver(device):
    handle = device._queue.device
    assert opencl._ask(handle, int(cl.device_info.MAX_COMPUTE_UNITS))[0] == handle.max_compute_units % 256
    assert opencl._ask(handle, 0x7FFF) == b""


@pytest.mark.parametrize("gated", [True, False])
def test_no_timed_launch_starts_before_the_last_is_queued(device, monkeypatch, gated):
    dispatch = Dispatch(
        device.build("__kernel void nothing(int n) {}", "nothing"), (1,), (1,), (np.int32(0),)
    )
    device.time_ms([dispatch], {})
    events, started, enqueue = [], [], device._enqueue

    def enqueue_slowly(*launch):
        if events:
            device.flush()
            time.sleep(0.05) if gated else events[0].wait()
            started.append(events[0].command_execution_status <= cl.command_execution_status.RUNNING)
        events.append(enqueue(*launch))
        return events[-1]

    monkeypatch.setattr(device, "_enqueue", enqueue_slowly)
    monkeypatch.setattr(device, "gated", gated)
    device.time_ms([dispatch, dispatch], {})
    assert started == [not gated]
