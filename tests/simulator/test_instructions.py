"""Everyday CUDA C gives NumPy's results on the simulated GPU."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from tunewright_kernels.backends.device import Dispatch

pytestmark = pytest.mark.cuda

EVERYDAY = Path(__file__).with_name("everyday.cu").read_text()
COUNT = 256


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def check_expressions(launch):
    """Each expression of `a` and `b`, which have this C type, must give the values beside it."""

    def check(type, a, b, expected, *, result="double", header="", rtol=0):
        lines = "\n".join(f"out[{row * len(a)} + at] = {text};" for row, text in enumerate(expected))
        source = f"""{header}
            __global__ void each({result}* out, const {type}* left, const {type}* right) {{
                const int at = threadIdx.x;
                const {type} a = left[at], b = right[at];
                {lines}
            }}"""
        out = np.zeros((len(expected), len(a)), np.float64 if result == "double" else np.int64)
        launch(source, "each", out, a, b, threads=len(a))
        for found, (text, wanted) in zip(out, expected.items(), strict=True):
            wanted = np.asarray(wanted).astype(out.dtype)
            if rtol:
                assert_allclose(found, wanted, rtol, rtol / 10, err_msg=text)
            else:
                assert_array_equal(found, wanted, err_msg=text)

    return check


def rounded(exact, dtype, direction):
    """Rounds down for -1, and up for 1."""
    with np.errstate(over="ignore"):
        nearest = exact.astype(dtype)
        beyond = np.nextafter(nearest, np.asarray(direction * np.inf).astype(dtype))
    return np.where((nearest.astype(float) - exact) * direction < 0, beyond, nearest)


def test_a_reduction_with_shuffles(launch, rng):
    x, out = rng.integers(-99, 99, 1000).astype(np.float32), np.zeros(1, np.float32)
    launch(EVERYDAY, "total", out, x, np.int32(x.size), threads=96, blocks=3)
    assert out == x.sum()


def test_a_histogram_with_atomics(launch, rng):
    x, counts = rng.integers(0, 256, 3000, np.uint8), np.zeros(256, np.uint32)
    launch(EVERYDAY, "histogram", counts, x, np.int32(x.size), threads=100, blocks=2)
    assert_array_equal(counts, np.bincount(x, minlength=256))


def test_a_transpose(launch, rng):
    x, out = rng.integers(-999, 999, (20, 37), np.int16), np.zeros((37, 20), np.int16)
    launch(EVERYDAY, "transpose", out, x, *map(np.int32, x.shape), threads=(16, 16), blocks=(3, 2))
    assert_array_equal(out, x.T)


def test_a_stencil_with_variables_and_a_call(launch, rng):
    x, out = rng.integers(-99, 99, 50).astype(np.float32), np.zeros(48, np.float32)
    launch(EVERYDAY, "stencil", out, x, np.int32(x.size), blocks=2)
    assert_array_equal(out, np.correlate(x, [0.25, 0.5, -2]) + 1.5)


def test_the_lanes_of_a_warp_can_take_a_lock_in_turns(launch):
    state = np.zeros(2, np.int32)
    launch(EVERYDAY, "locked_count", state, threads=40)
    assert list(state) == [0, 40]


def test_shuffles_votes_and_counting_barriers(launch, rng):
    x, out = rng.integers(0, 10, (2, 32), np.int32), np.zeros((12, 2, 32), np.uint32)
    x[0] = x[0] % 6 + 1
    launch(EVERYDAY, "together", out, x, threads=64)
    lane = np.arange(32)
    ballot = ((x > 4) << lane).sum(1, keepdims=True)
    expected = [
        x[:, np.where(lane % 16 >= 3, lane - 3, lane)],
        x[:, np.where(lane % 8 < 5, lane + 3, lane)],
        x[:, lane // 8 * 8 + 5],
        ballot,
        (x > 0).all(1, keepdims=True),
        (x == 7).any(1, keepdims=True),
        x.sum(1, keepdims=True),
        ((x[:, :, None] == x[:, None, :]) << lane).sum(2),
        *((x > 4).sum(), (x > 0).all(), (x == 7).any()),
        ballot * (x > 4),
    ]
    assert_array_equal(out, np.broadcast_arrays(*expected))


def test_clocks_run(launch):
    out = np.zeros(2, np.int64)
    launch(EVERYDAY, "clocks", out, threads=1)
    assert (out > 0).all()


def test_printf(launch, capfd):
    launch(EVERYDAY, "greet", threads=2)
    assert capfd.readouterr().out == "lane 0:  0.50 -4294967296%\nlane 1:  1.50 -4294967296%\n"


def test_a_switch_and_dynamic_shared_memory_beside_static(gpu):
    buffer, out = gpu.allocate(32 * 4), np.zeros(32, np.int32)
    gpu.launch([Dispatch(gpu.build(EVERYDAY, "choose"), (32,), (32,), ("out",), 32 * 4)], {"out": buffer})
    gpu.read(buffer, out)
    at = np.arange(32)
    assert_array_equal(out[::-1], np.choose(at % 8, [at * 3, at // 3, at**2, -at, at ^ 9, at + 7, at % 5, 0]))


def test_inline_assembly_has_scopes(launch):
    x = np.arange(1, 33, dtype=np.int32)
    launch(EVERYDAY, "scopes", x)
    assert_array_equal(x, 201 * np.arange(1, 33))


@pytest.mark.parametrize(("type", "bits"), [("int", 32), ("long long", 64)])
def test_integers(check_expressions, rng, type, bits):
    left, right = rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (2, COUNT), f"int{bits}")
    right = right >> rng.integers(0, bits - 1, COUNT, right.dtype) | 1
    left[:3] = 0, -1, 1
    a, b, long = left.astype(object), right.astype(object), "ll" * (bits == 64)
    ua, ub, size = a % 2**bits, b % 2**bits, 2**bits
    quotient = abs(a) // abs(b) * np.sign(a * b)
    expected = {
        "a * b + a": a * b + a,
        "a / b": quotient,
        "(a >> 1) % b": abs(a >> 1) % abs(b) * np.sign(a >> 1),
        f"(unsigned {type})a / b": ua // ub,
        f"(unsigned {type})a % 1000": ua % 1000,
        "__mulhi(a, b)" if bits == 32 else "__mul64hi(a, b)": a * b >> bits,
        "min(a, b) - abs(b)": np.minimum(a, b) - abs(b),
        f"max((unsigned {type})a, (unsigned {type})b)": np.maximum(ua, ub),
        "a >> (b & 31)": a >> (b & 31),
        f"(unsigned {type})a >> 5 & 0x3FF": ua >> 5 & 0x3FF,
        "a << 7 >> 20": ((a << 7) + size // 2) % size - size // 2 >> 20,
        "(a & b) ^ (~a | 12345)": (a & b) ^ (~a | 12345),
        "(signed char)a * (unsigned short)b": ((a + 128) % 256 - 128) * (b % 2**16),
        f"__popc{long}(a)": [each.bit_count() for each in ua],
        f"__clz{long}(b)": [bits - each.bit_length() for each in ub],
        f"__ffs{long}(a)": [(each & -each).bit_length() for each in ua],
        f"__brev{long}(a)": [int(f"{each:0{bits}b}"[::-1], 2) for each in ua],
        "__byte_perm(a, b, 0x4012)": (b & 255) << 24 | (a & 255) << 16 | a & 0xFF00 | a >> 16 & 255,
        "__funnelshift_l(a, b, 9)": (b << 9 | a % 2**32 >> 23) % 2**32,
    }
    wrapped = {
        f"({type})({text})": (np.array(values, object) + size // 2) % size - size // 2
        for text, values in expected.items()
    }
    check_expressions(type, left, right, wrapped, result="long long")


@pytest.mark.parametrize(("type", "dtype", "rtol"), [("float", np.float32, 2e-6), ("double", float, 1e-13)])
def test_the_maths_library(check_expressions, rng, type, dtype, rtol):
    left, right = rng.uniform(-4, 4, COUNT).astype(dtype), rng.uniform(0.1, 9, COUNT).astype(dtype)
    a, b = left.astype(float), right.astype(float)
    expected = {
        "a / b + sqrt(b)": a / b + np.sqrt(b),
        "rsqrt(b)": b**-0.5,
        "exp(a)": np.exp(a),
        "log(b)": np.log(b),
        "pow(b, a)": b**a,
        "sin(a)": np.sin(a),
        "cos(a * 1073741824)": np.cos(a * 2**30),
        "tanh(a)": np.tanh(a),
        "erf(a)": special.erf(a),
        "atan2(a, b)": np.arctan2(a, b),
        "fmod(a, b)": np.fmod(a, b),
        "copysign(b, a)": np.copysign(b, a),
        "fmin(fabs(a), b)": np.minimum(abs(a), b),
        "isnan(sqrt(a))": a < 0,
    }
    check_expressions(type, left, right, expected, rtol=rtol)


def test_fast_intrinsics(check_expressions, rng):
    a, b = rng.uniform(0.1, 3, (2, COUNT)).astype(np.float32)
    expected = {
        "__expf(a)": np.exp(a),
        "__log2f(a)": np.log2(a),
        "__sinf(a)": np.sin(a),
        "__cosf(a)": np.cos(a),
        "__fdividef(a, b)": a / b,
        "__frcp_rn(a)": 1 / a,
    }
    check_expressions("float", a, b, expected, rtol=2e-6)


def test_rounding(check_expressions, rng):
    left, right = (rng.normal(size=(2, COUNT)) * 2.0 ** rng.integers(-30, 40, (2, COUNT))).astype(np.float32)
    left[:8] = 0.5, 1.5, -2.5, 65519, 65520, 2**-25, 3 * 2**-25, 0
    a, b = left.astype(float), right.astype(float)
    expected = {
        "rintf(a)": np.rint(a),
        "floorf(a)": np.floor(a),
        "ceil((double)a)": np.ceil(a),
        "(int)a": np.clip(np.trunc(a), -(2**31), 2**31 - 1),
        "__float2uint_ru(a)": np.clip(np.ceil(a), 0, 2**32 - 1),
        "__float2ll_rn(a)": np.rint(a),
        "__saturatef(a)": np.clip(a, 0, 1),
        "__fmul_rd(a, b)": rounded(a * b, np.float32, -1),
        "__fmul_ru(a, b)": rounded(a * b, np.float32, 1),
        "__double2float_rz((double)a * b)": rounded(a * b, np.float32, np.where(a * b > 0, -1, 1)),
        "__ll2float_ru((long long)a + 1)": rounded(np.trunc(a) + 1, np.float32, 1),
        "fmaf(a, b, -__fmul_rn(a, b))": a * b - left * right,
        "(float)__float2half_rd(a)": rounded(a, np.float16, -1),
        "(float)__float2half_ru(a)": rounded(a, np.float16, 1),
        "(float)__float2bfloat16(a)": left.astype(ml_dtypes.bfloat16),
    }
    with np.errstate(over="ignore"):
        expected["(float)__float2half(a)"] = left.astype(np.float16)
    check_expressions("float", left, right, expected, header="#include <cuda_bf16.h>")


@pytest.mark.parametrize(("type", "dtype"), [("__half", np.float16), ("__nv_bfloat16", ml_dtypes.bfloat16)])
def test_short_floats(check_expressions, rng, type, dtype):
    a, b = rng.uniform(-9, 9, (2, COUNT)).astype(dtype)
    pair, swapped = f"{type}2(a, b)", f"{type}2(b, a)"
    expected = {
        "a + b": a + b,
        "a * b": a * b,
        "a / b": a / b,
        "__hfma(a, b, a)": (a.astype(float) * b.astype(float) + a.astype(float)).astype(dtype),
        "__hmax(-a, __habs(b))": np.maximum(-a, abs(b)),
        "a < b": a < b,
        "hfloor(a)": np.floor(a),
        "(int)a": np.trunc(a),
        f"({pair} - {swapped}).y": b - a,
        f"__hgt2({pair}, {swapped}).y": b > a,
        f"__hbne2({pair}, {swapped})": a != b,
    }
    expected = {f"(float)({text})": values for text, values in expected.items()}
    check_expressions(type, a, b, expected, header="#include <cuda_bf16.h>")


def test_wmma(launch, rng):
    source = """
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void multiply(float* c, const half* a, const half* b) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left;
            fragment<matrix_b, 16, 16, 16, half, col_major> right;
            fragment<accumulator, 16, 16, 16, float> sums;
            fill_fragment(sums, 1);
            for (int term = 0; term < 32; term += 16) {
                load_matrix_sync(left, a + term, 32);
                load_matrix_sync(right, b + term, 32);
                mma_sync(sums, left, right, sums);
            }
            store_matrix_sync(c, sums, 16, mem_row_major);
        }"""
    (a, b), c = rng.integers(-5, 5, (2, 16, 32)).astype(np.float16), np.zeros((16, 16), np.float32)
    launch(source, "multiply", c, a, b)
    assert_array_equal(c, a @ b.T + 1)
