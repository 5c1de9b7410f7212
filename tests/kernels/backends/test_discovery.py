import dataclasses
import json
import os
import subprocess
import sys

import pytest

from tunewright.export.c.expressions import Untranslatable
from tunewright.export.c.launches import backend_of
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.backends.discovery import choose_device
from tunewright_kernels.errors import NoDeviceError
from tunewright_kernels.profiles import Entry


@pytest.fixture
def machine(device):
    rows = [
        ("Oclgrind Simulator", "other", False, 1),
        ("Some CPU", "cpu", True, 64),
        ("Integrated Graphics", "gpu", True, 96),
        ("Discrete Graphics", "gpu", False, 20),
    ]
    return [
        dataclasses.replace(
            device.info,
            id=f"opencl:{index}:0",
            backend="opencl",
            name=name,
            type=kind,
            shares_host_memory=shared,
            compute_units=units,
        )
        for index, (name, kind, shared, units) in enumerate(rows)
    ]


def test_the_default_is_a_discrete_gpu_in_any_order(machine):
    assert choose_device(machine).name == choose_device(machine[::-1]).name == "Discrete Graphics"
    assert choose_device(machine[:2]).name == "Some CPU"


def test_a_device_is_chosen_by_id_name_or_type(machine):
    assert choose_device(machine, "opencl:2:0").name == "Integrated Graphics"
    assert choose_device(machine, "oclgrind").name == "Oclgrind Simulator"
    assert choose_device(machine, type="cpu").name == "Some CPU"


def test_a_simulator_is_never_the_default(machine):
    with pytest.raises(NoDeviceError, match="pocl"):
        choose_device(machine[:1])


def test_a_miss_lists_the_devices(machine):
    with pytest.raises(NoDeviceError, match=r"no OpenCL GPU device was found.*Some CPU"):
        choose_device(machine[:2], type="gpu")


def test_cuda_is_preferred_to_its_opencl_twin_unless_opencl_is_needed(machine, h100):
    twin = dataclasses.replace(h100, id="opencl:4:0", backend="opencl")
    devices = [twin, *machine, h100]
    assert choose_device(devices) == choose_device(devices[::-1]) == choose_device(devices, "h100") == h100
    assert choose_device(devices, backend="opencl") == choose_device(devices, twin.id) == twin


@pytest.mark.parametrize("wish", [{"backend": "cuda"}, {"choice": "cuda:0"}])
def test_a_missing_cuda_names_the_extra(machine, wish):
    with pytest.raises(NoDeviceError, match=r"no CUDA device.*tunewright\[cuda\]"):
        choose_device(machine, **wish)


@pytest.mark.slow
def test_the_commands_load_without_ray_tensorflow_or_pyopencl():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ray", "tensorflow", "keras", "pyopencl"]))
import tunewright.cli, tunewright.api, tunewright_trainables.kernels.evaluator
from tunewright_kernels.backends.discovery import list_devices
print([info for info in list_devices() if info.backend == "opencl"])
"""
    assert run_python(code).strip() == "[]"


def test_device_info_survives_json(device):
    assert DeviceInfo(**json.loads(json.dumps(dataclasses.asdict(device.info)))) == device.info


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout


def test_no_driver_means_no_devices(tmp_path):
    code = "from tunewright_kernels.backends.discovery import list_devices; print(list_devices())"
    assert (
        run_python(code, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="", CUDA_VISIBLE_DEVICES="").strip()
        == "[]"
    )


def test_importing_the_library_loads_no_backend_or_searcher():
    loaded = run_python("import sys; from tunewright_kernels import Library; print(*sys.modules)").split()
    assert not {"pyopencl", "cupy", "ray", "tensorflow", "sklearn", "tunewright", "ml_dtypes"} & set(loaded)


@pytest.mark.slow
def test_bfloat16_is_loaded_when_it_is_first_named(device):
    code = f"""
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates import get_template
device = open_device({device.info.id!r})
print(Testbed(device, get_template("gemm_nn"), "bfloat16", dict(m=1, n=2, k=3)).dtype)
"""
    assert run_python(code).strip() == "bfloat16"


def test_c_is_not_written_for_an_unknown_backend():
    def entry(kind):
        return Entry(device_kind=kind, operation="fill", dtype="float32", size_names=("n",), profiles=[{}])

    assert [backend_of(entry(kind)) for kind in ("cuda:H100", "opencl:x", "Tahiti")] == [
        "cuda",
        "opencl",
        "opencl",
    ]
    with pytest.raises(Untranslatable, match="'metal' is no backend"):
        backend_of(entry("metal:M3"))
