"""scripts/simulated-gpu, and what the programs under it see."""

import json
import os
import signal
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

NAMES = Path(__file__).with_name("cupy_names.py")
LIST_CARDS = """
import ctypes
driver, count, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
if not driver.cuInit(0):
    driver.cuDeviceGetCount(ctypes.byref(count))
print([uuid.raw[0] for device in range(count.value) if not driver.cuDeviceGetUuid_v2(uuid, device)])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("command", "status"), [("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM)])
def test_the_commands_end_is_the_scripts(script, tmp_path, command, status):
    assert subprocess.run([script, "sh", "-c", command], cwd=tmp_path).returncode == status


def test_a_bad_number_of_gpus_is_refused(script, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPUS", "two")
    result = subprocess.run([script, "true"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "SIMULATED_GPUS=NUMBER" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("visible", "cards"),
    [("1,0", [1, 0]), ("", []), ("1,7,0", [1]), ("-1,0", []), ("0,0", []), ("GPU-01", [1]), ("GPU-0", [])],
)
def test_cuda_visible_devices_is_honoured(run_simulated, monkeypatch, visible, cards):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert run_simulated(LIST_CARDS) == str(cards)


@pytest.mark.slow
def test_cuda_nvml_and_ray_see_the_same_cards(run_simulated):
    printed = run_simulated("""
        import pynvml
        from ray._private.accelerators import NvidiaGPUAcceleratorManager
        from tunewright_kernels.backends.cuda import list_devices

        print(NvidiaGPUAcceleratorManager.get_current_node_num_accelerators())
        pynvml.nvmlInit()
        for info in list_devices():
            card = pynvml.nvmlDeviceGetHandleByUUID(info.card)
            same_clock = info.max_clock_mhz == pynvml.nvmlDeviceGetMaxClockInfo(card, pynvml.NVML_CLOCK_SM)
            print(info.kind, pynvml.nvmlDeviceGetIndex(card), same_clock, info.measures_power)
    """)
    assert printed.splitlines() == ["2", "cuda:Simulated GPU 0 True True", "cuda:Simulated GPU 1 True True"]


@pytest.mark.slow
def test_the_stand_in_has_only_cupys_names_values_and_parameters(script):
    if not any(each.name.startswith("cupy") for each in metadata.distributions()):
        pytest.skip("CuPy is not installed")
    listed = subprocess.check_output([script, sys.executable, NAMES], text=True)
    # This test may itself be running under the script.
    outside = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
    }
    real = json.loads(subprocess.check_output([sys.executable, NAMES, listed], env=outside))
    stand_in = json.loads(listed)
    assert len(stand_in["cupy.cuda.cublas"]["gemmEx"]) == 19
    assert stand_in == real
