"""The CUDA compiler, its cache and the prelude. This needs NVRTC, and no GPU."""

import pytest

from tunewright_kernels.backends import nvrtc
from tunewright_kernels.errors import BuildError, NoDeviceError
from tunewright_kernels.templates.base import type_defines
from tunewright_kernels.templates.recipe import Launch

HOPPER = 90
ELF = b"\x7fELF"
SCALE = (
    "template <int N> __global__ void scale(float* x) { *x *= N; }\n__global__ void clear(int* x) { *x = 0; }"
)
EVERY_MACRO = """
KERNEL(32) every_macro(GLOBAL const stored* RESTRICT x, GLOBAL stored* RESTRICT y SCRATCH_PARAMETER) {
    LOCAL_ARRAY real staged[32 * VECTOR_WIDTH];
    const int at = LOCAL_ID * VECTOR_WIDTH;
    STORE_VECTOR(LOCAL, staged + at, READ_VECTOR(x + at + 1) - READ_ALIGNED(x + at));
    SCRATCH[LOCAL_ID] = READ(x + GROUP_ID) + READ_ALIGNED_QUAD(x).w;
    BARRIER();
    const vector sum = LOAD_VECTOR(LOCAL, staged) * SPLAT(SCRATCH[1]) + SPLAT(1);
    WRITE_ALIGNED(y + at, sum);
    WRITE_VECTOR(y + 2 * at + 1, sum);
    WRITE(y, SCRATCH[2]);
}
"""


@pytest.fixture(autouse=True)
def compiler():
    try:
        nvrtc.version()
    except NoDeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
def test_the_prelude_has_every_type_and_width(dtype, width):
    launch = Launch(EVERY_MACRO, {**type_defines(dtype), "VECTOR_WIDTH": width}, "every_macro", (), (), ())
    binary = nvrtc.compile_kernel(launch.text("cuda"), launch.entry, HOPPER)
    assert (binary.symbol, binary.image[:4]) == ("every_macro", ELF)


@pytest.mark.parametrize(
    ("entry", "symbol"),
    [("clear", "_Z5clearPi"), ("_Z5clearPi", "_Z5clearPi"), ("scale<3>", "_Z5scaleILi3EEvPf")],
)
def test_a_cpp_kernel_is_found_by_either_name(entry, symbol):
    binary = nvrtc.compile_kernel(SCALE, entry, HOPPER)
    assert binary.symbol == symbol
    assert symbol.encode() in binary.image


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    assert b".entry _Z5clearPi" in nvrtc.compile_kernel(SCALE, "clear", 990).image


@pytest.mark.parametrize(("source", "entry"), [(SCALE.replace("= 0", "= oops"), "clear"), (SCALE, "oops")])
def test_a_build_error_names_the_cause_and_keeps_the_log(source, entry):
    with pytest.raises(BuildError, match='"oops" is undefined') as caught:
        nvrtc.compile_kernel(source, entry, HOPPER)
    assert "oops" in caught.value.log


def test_binaries_are_cached_by_content(cache, monkeypatch):
    first = nvrtc.compile_kernel(SCALE, "clear", HOPPER)
    assert nvrtc.compile_kernel(SCALE.replace("= 0", "= 1"), "clear", HOPPER) != first
    assert nvrtc.compile_kernel(SCALE, "clear", 80) != first
    monkeypatch.setattr(nvrtc, "_compile", lambda *_: pytest.fail("compiled again"))
    assert nvrtc.compile_kernel(SCALE, "clear", HOPPER) == first


def test_a_damaged_binary_is_built_again(cache):
    first = nvrtc.compile_kernel(SCALE, "clear", HOPPER)
    (path,) = (cache / "tunewright" / "cuda").iterdir()
    path.write_bytes(path.read_bytes()[:200])
    assert len(nvrtc.compile_kernel(SCALE, "clear", HOPPER).image) == len(first.image)


def test_nvccs_optimisation_levels_change_nothing():
    assert nvrtc.options_for(HOPPER, "-O3", "-DN=1") == nvrtc.options_for(HOPPER, "-DN=1")
