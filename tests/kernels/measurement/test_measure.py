"""Only a correct result gets a time."""

import dataclasses

import pytest

from tunewright_kernels.errors import BuildError, InvalidConfiguration, UnsupportedError, WrongResult
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.templates.gemm import Gemm
from tunewright_kernels.templates.gemm.recipe import Epilogue
from tunewright_kernels.templates.recipe import Launch, Recipe

FAULTS = ["none", "drops a term", "skips an element", "gives NaN", "does nothing", "rounds its inputs"]
SOURCE = """
__kernel void faulty(int m, int n, int k, int fault,
                     __global float* a, __global float* b, __global float* c) {
    const int at = get_global_id(0), last = at == m * n - 1;
    if (fault == 4 || (fault == 2 && last)) return;
    const int kept_bits = fault == 5 ? ~0x1fff : ~0;
    float sum = 0;
    for (int term = fault == 1 && last; term < k; term++)
        sum += as_float(as_int(a[at / n * k + term]) & kept_bits) * b[term * n + at % n];
    c[at] = fault == 3 && last ? NAN : sum;
}
"""
SIZES = {"m": 5, "n": 7, "k": 100}


class FaultyGemm(Gemm):
    def __init__(self):
        super().__init__("nn", Epilogue())

    def recipe(self, params, dtype):
        arguments = ("m", "n", "k", "fault", "a", "b", "c")
        launch = Launch(
            params.get("source", SOURCE), {}, "faulty", ("m * n",), (1,), arguments, portable=False
        )
        return Recipe(
            (launch,),
            {name: name for name in "mnk"} | {"fault": str(FAULTS.index(params.get("fault", "none")))},
        )


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_a_faulty_kernel_is_refused_even_after_a_correct_one(device, fault):
    testbed = Testbed(device, FaultyGemm(), "float32", SIZES)
    testbed.measure({})
    with pytest.raises(WrongResult, match=r"c\[\d, \d\] is"):
        testbed.measure({"fault": fault})


@pytest.mark.parametrize("k", [1, 2048, 2**16, 500_000])
def test_one_dropped_term_shows_at_any_depth(device, k):
    testbed = Testbed(device, FaultyGemm(), "float32", SIZES | {"k": k})
    testbed.measure({}, to_beat_ms=0)
    with pytest.raises(WrongResult, match=r"c\[4, 6\]"):
        testbed.measure({"fault": "drops a term"})


def test_a_build_error_keeps_the_log(device):
    with pytest.raises(BuildError) as caught:
        Testbed(device, FaultyGemm(), "float32", SIZES).measure(
            {"source": SOURCE.replace("sum = 0", "sum = oops")}
        )
    assert "oops" in caught.value.log


@pytest.mark.parametrize(
    ("times", "to_beat_ms", "runs", "median"),
    [([10, 12, 90, 11, 13], None, 5, 12), ([10], 1, 1, 10), ([90, 10, 10, 10, 10], 40, 5, 10)],
)
def test_timing_reports_the_median_and_stops_when_hopeless(
    device, monkeypatch, times, to_beat_ms, runs, median
):
    clock = iter(times)
    monkeypatch.setattr(device, "time_ms", lambda *run: device.launch(*run) or next(clock))
    result = Testbed(device, FaultyGemm(), "float32", SIZES).measure({}, to_beat_ms=to_beat_ms)
    assert (result["runs"], result["time_ms"]) == (runs, median)
    assert result["gflops"] == pytest.approx(2 * 5 * 7 * 100 / median / 1e6)


def test_compare_keeps_the_order_and_returns_failures(device):
    testbed = Testbed(device, FaultyGemm(), "float32", SIZES)
    first, failure, last = testbed.compare([{}, {"fault": "gives NaN"}, {}])
    assert isinstance(failure, WrongResult)
    assert first["runs"] == last["runs"] > 1


def test_another_shape_or_block_size_needs_no_compilation(device, gemm, small_tile, monkeypatch):
    Testbed(device, gemm, "float32", SIZES).measure(small_tile)
    monkeypatch.setattr(device, "_compile", lambda *_: pytest.fail("compiled again"))
    assert Testbed(device, gemm, "float32", SIZES | {"m": 40}).measure(small_tile | {"block_rows": 24})[
        "runs"
    ]


def test_too_much_local_memory_is_refused_before_compiling(device, gemm, small_tile, monkeypatch):
    monkeypatch.setattr(device, "_compile", lambda *_: pytest.fail("compiled"))
    with pytest.raises(InvalidConfiguration, match="local memory"):
        Testbed(device, gemm, "float32", SIZES).measure(
            small_tile | {"block_cols": 2**16, "block_depth": 2**16}
        )


@pytest.mark.parametrize(
    ("limits", "sizes", "message"),
    [
        ({}, {"m": 10**6, "n": 10**6}, "largest buffer"),
        ({"global_memory_bytes": 4000}, {}, "in all"),
        ({"max_buffer_bytes": 2**40}, {"m": 2**16, "n": 2**16}, "index at most"),
        ({"dtypes": ("int32",)}, {}, "lacks float32"),
        ({}, {"k": 0}, "k must be a whole number"),
    ],
)
def test_an_impossible_problem_is_refused_before_allocating(
    device, gemm, monkeypatch, limits, sizes, message
):
    monkeypatch.setattr(device, "info", dataclasses.replace(device.info, **limits))
    monkeypatch.setattr(device, "allocate", lambda *_: pytest.fail("allocated"))
    with pytest.raises(UnsupportedError, match=message):
        Testbed(device, gemm, "float32", SIZES | sizes)
