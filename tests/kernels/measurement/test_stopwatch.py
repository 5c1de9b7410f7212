"""How a GPU is timed and checked. Any device can play the GPU, and its clock and sensors are scripted."""

import dataclasses
import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunewright_kernels.backends import sensors
from tunewright_kernels.errors import KernelError, UnsupportedError, WrongResult
from tunewright_kernels.launching.untuned import lies_within
from tunewright_kernels.measurement import stopwatch
from tunewright_kernels.measurement.operands import bounds_of
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.measurement.timing import UNRECORDED_METHOD, Method
from tunewright_kernels.templates.workload import Expected, check_output

SIZES = {"m": 5, "n": 8, "k": 16}
CACHE_BYTES = 4096
QUICK = Method(warm_up_ms=0)
HEAT, POWER_CAP, LOCKED_CLOCKS = 0x20, 0x04, 0x02


class Nvml:
    """A card of 2,000 MHz that draws 300 W, with the readings that it is given."""

    NVML_CLOCK_SM, NVML_CLOCK_MEM, NVMLError = 1, 2, LookupError

    def __init__(self, readings=(), now=None):
        self.readings, self.now = itertools.chain(readings, itertools.repeat((2000, 0))), now

    def nvmlDeviceGetHandleByUUID(self, card):
        return card

    def nvmlDeviceGetMaxClockInfo(self, handle, clock):
        return 2000

    def nvmlDeviceGetClockInfo(self, handle, clock):
        if clock == self.NVML_CLOCK_MEM:
            return 2600
        self.mhz, self.reasons = next(self.readings)
        return self.mhz

    def nvmlDeviceGetCurrentClocksThrottleReasons(self, handle):
        return self.reasons

    def nvmlDeviceGetTotalEnergyConsumption(self, handle):
        if self.now is None:
            raise self.NVMLError
        return int(self.now() * 10) * 30_000  # in steps of a tenth of a second


@pytest.fixture
def gpu(device, monkeypatch):
    """Logs its commands. A launch takes `launch_ms`, and a timed run 3 µs more."""
    info = dataclasses.replace(device.info, type="gpu", cache_bytes=CACHE_BYTES, card="")
    gpu = SimpleNamespace(device=device, log=[], launch_ms=1.0, pauses=[], nvml=None)
    launch, fill, allocate, sizes = device.launch, device.fill, device.allocate, {}

    def allocated(size_bytes):
        buffer = allocate(size_bytes)
        sizes[id(buffer)] = size_bytes, buffer
        return buffer

    def filled(buffer, value):
        if sizes[id(buffer)][0] == 2 * CACHE_BYTES:
            gpu.log.append("clear")
        fill(buffer, value)

    def timed(enqueue):
        start = len(gpu.log)
        with monkeypatch.context() as patch:
            patch.setattr(device, "launch", lambda _, buffers: gpu.log.append(id(buffers["a"])))
            enqueue()
        gpu.log[start:] = [tuple(gpu.log[start:])]
        slowdown = 2 if gpu.nvml and gpu.nvml.slow_samples and gpu.nvml.slow_samples.pop() else 1
        return slowdown * len(gpu.log[-1]) * gpu.launch_ms + 0.003

    monkeypatch.setattr(device, "info", info)
    monkeypatch.setattr(device, "allocate", allocated)
    monkeypatch.setattr(device, "fill", filled)
    monkeypatch.setattr(device, "launch", launch)
    monkeypatch.setattr(device, "time_queued_ms", timed)
    monkeypatch.setattr(device, "time_ms", lambda *run: timed(lambda: device.launch(*run)))
    monkeypatch.setattr(stopwatch, "sensors_of", lambda _: gpu.nvml and sensors.Sensors(gpu.nvml, "GPU-0"))
    monkeypatch.setattr(stopwatch.time, "sleep", gpu.pauses.append)
    return gpu


@pytest.fixture
def measure(gpu, gemm, small_tile):
    def measure(method=QUICK, **options):
        return Testbed(gpu.device, gemm, "float32", SIZES, method=method, **options).measure(small_tile)

    return measure


def test_the_cache_is_cleared_before_every_run_unless_it_is_to_be_warm(gpu, measure):
    assert measure()["batch"] == 1
    assert set(gpu.log[::2]) == {"clear"}
    assert "clear" not in gpu.log[1::2]
    gpu.log.clear()
    measure(Method("warm", warm_up_ms=0))
    assert "clear" not in gpu.log


@pytest.mark.parametrize(("cache", "buffers"), [("cold", 20), ("warm", 1)])
def test_a_short_kernel_is_timed_in_batches_that_stay_cold(gpu, measure, cache, buffers):
    gpu.launch_ms = 0.002
    result = measure(Method(cache, warm_up_ms=0))
    assert (result["batch"], len(gpu.log[-1]), len(set(gpu.log[-1]))) == (20, 20, buffers)
    assert result["time_ms"] == pytest.approx(0.002 + 0.003 / 20)


def test_the_method_of_older_runs_has_one_warm_launch_to_a_sample(gpu, measure):
    gpu.launch_ms = 0.002
    result = measure(UNRECORDED_METHOD)
    assert result["time_ms"] == pytest.approx(0.005)
    assert gpu.log == [gpu.log[0]] * result["runs"]


def test_warming_up_goes_by_time(gpu, measure, monkeypatch):
    monkeypatch.setattr(stopwatch.time, "perf_counter", lambda: len(gpu.log) / 1024)
    result = measure(Method("warm", warm_up_ms=25))
    assert len(gpu.log) - result["runs"] == 26


def test_a_throttled_sample_is_taken_again(gpu, measure):
    gpu.nvml = Nvml([(1000, HEAT)] * 2)
    gpu.nvml.slow_samples, gpu.launch_ms = [True, True, False], 300
    result = measure()
    assert gpu.pauses == [0.05, 0.1]
    assert (result["time_ms"], result["spread"]) == (pytest.approx(300.003), 0)
    assert (result["clock_mhz"], result["memory_clock_mhz"], result["throttled_runs"]) == (2000, 2600, 0)


def test_a_gpu_that_never_cools_down_is_timed_all_the_same_and_says_so(gpu, measure):
    gpu.nvml = Nvml(itertools.repeat((900, HEAT)))
    gpu.nvml.slow_samples = []
    result = measure()
    assert sum(gpu.pauses) == pytest.approx(0.5)
    assert (result["clock_mhz"], result["throttled_runs"]) == (900, result["runs"])


@pytest.mark.parametrize(
    ("mhz", "reasons", "throttled"),
    [(1900, HEAT, True), (1700, POWER_CAP, False), (1400, POWER_CAP, True), (900, LOCKED_CLOCKS, False)],
)
def test_what_counts_as_throttling(mhz, reasons, throttled):
    assert sensors.Sensors(Nvml([(mhz, reasons)]), "GPU-0").clocks().throttled is throttled


def test_power_is_read_between_steps_of_the_energy_counter(monkeypatch):
    now = [0.037]
    clock = SimpleNamespace(
        perf_counter=lambda: now[0], sleep=lambda seconds: now.append(now.pop() + seconds)
    )
    monkeypatch.setattr(sensors, "time", clock)
    assert sensors.Sensors(Nvml(now=clock.perf_counter), "GPU-0").power_w(int) == pytest.approx(
        300, rel=0.005
    )
    with pytest.raises(KernelError, match="stands still"):
        sensors.Sensors(Nvml(now=lambda: 0), "GPU-0").power_w(int)


def test_power_without_nvml_is_refused(measure, monkeypatch):
    with pytest.raises(UnsupportedError, match="does not report its power"):
        measure(measure_power=True)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert sensors.sensors_of("GPU-absent") is None


def test_a_right_result_is_checked_without_moving_the_operands(gpu, gemm, small_tile, monkeypatch):
    testbed = Testbed(gpu.device, gemm, "float32", SIZES, guard_bytes=0)
    moved, read, write = [], gpu.device.read, gpu.device.write
    monkeypatch.setattr(gpu.device, "read", lambda *call: (moved.append(call[1].nbytes), read(*call)))
    monkeypatch.setattr(gpu.device, "write", lambda *call: (moved.append(call[1].nbytes), write(*call)))
    testbed.check(small_tile)
    assert sum(moved) == 4
    launch = gpu.device.launch
    monkeypatch.setattr(gpu.device, "launch", lambda plan, buffers: "a" in buffers or launch(plan, buffers))
    with pytest.raises(WrongResult, match=r"c\[0, 0\] is nan.*never written"):
        testbed.check(small_tile)


def passes_on_host(got, expected):
    try:
        check_output("x", got, expected)
    except WrongResult:
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "uint8", "int64"])
def test_the_device_and_the_host_agree_on_what_is_right(device, dtype):
    dtype = np.dtype(dtype)
    whole = dtype.kind in "iu"
    special = [0, 255] if whole else [0.0, -0.0, np.inf, -np.inf, 1e-7, 65504]

    def upload(array):
        buffer = device.allocate(array.nbytes)
        device.write(buffer, array)
        return buffer

    @settings(max_examples=60)
    @given(
        value=st.sampled_from(special) | (st.integers(0, 255) if whole else st.floats(-99, 99)),
        atol=st.sampled_from([0, 0.3, 2]),
        rtol=st.sampled_from([0, 0.01]),
        error=st.sampled_from([0, 1e-3, 0.29, 0.31, 1, 3, *([] if whole else [np.nan, np.inf])]),
        sign=st.sampled_from([-1, 1]),
    )
    def agree(value, atol, rtol, error, sign):
        with np.errstate(all="ignore"):
            expected = Expected(np.array([1, value]).astype(dtype).astype(np.float64), atol, rtol)
            got = np.array([1, expected.values[1] + sign * error]).astype(np.int64 if whole else dtype)
        got = got.astype(dtype)
        bounds = map(upload, bounds_of(expected, dtype))
        assert lies_within(device, upload(got), *bounds, 2, dtype) == passes_on_host(got, expected)

    agree()


def test_a_reference_that_the_type_cannot_meet_is_left_to_the_host():
    assert bounds_of(Expected(np.array([1, 0.1]), atol=1e-9), np.dtype("float16")) is None
