"""`Library.choice` for users' kernels."""

import subprocess
import sys
import warnings

import numpy as np
import pytest

from tunewright_kernels import Library
from tunewright_kernels.backends import discovery
from tunewright_kernels.errors import NoDeviceError, UnsupportedError
from tunewright_kernels.profiles import Entry, KernelArgument, KernelSource, ProfileSet
from tunewright_kernels.python_devices import cpu_name

CPU = f"cpu:{cpu_name()}"


def entry(kind, backend="python", dtype="float64", profiles=({"GROUP": 8}, {"GROUP": 1})):
    kernel = KernelSource(
        source="kernel void blur(global float *y) { y[0] = GROUP; }",
        backend=backend,
        entry="blur",
        global_size=("GROUP",),
        local_size=("GROUP",),
        arguments=(KernelArgument(name="y", dtype="float32", shape=("n",), output=True),),
        derived_sizes={"twice": "2 * n"},
    )
    return Entry(
        device_kind=kind,
        operation="blur",
        dtype=dtype,
        size_names=("n", "twice"),
        profiles=list(profiles),
        constraints=("twice % GROUP == 0",),
        kernel=kernel,
    )


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(*entries, **options):
        ProfileSet(entries).save(tmp_path / "profiles.json")
        return Library.load(tmp_path / "profiles.json", **options)

    return saved_and_loaded


@pytest.fixture
def no_driver(monkeypatch):
    monkeypatch.setattr(discovery, "list_devices", list)


def test_it_works_out_the_type_and_the_derived_sizes(load, no_driver):
    library = load(entry(CPU))
    for n in np.random.default_rng(0).integers(1, 100, 30):
        choice = library.choice("blur", n=n)
        assert (choice.params.pop("GROUP"), choice.origin) == (1 if n % 4 else 8, "profile")
    assert library.choice("blur", n=1, twice=8, dtype=np.float64).index == 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("blur", {"n": 4, "dtype": "float32"}, "in float64, not float32"),
        ("blur", {"m": 4}, "takes the sizes n; got m"),
        ("blur", {"n": 0}, "at least 1"),
        ("blurr", {"n": 4}, "which has blur"),
    ],
)
def test_a_wrong_question_is_named(load, name, options, message):
    with pytest.raises(UnsupportedError, match=message):
        load(entry(CPU)).choice(name, **options)


def test_another_devices_profile_is_taken_with_one_warning(load, no_driver):
    kinds = ["interpreted:Triton's interpreter", CPU, "cuda:Old Card"]
    library = load(*map(entry, kinds), device="cuda:New Card")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        choices = [library.choice("blur", n=n) for n in (4, 5)]
    assert [each.filename for each in caught] == [__file__]
    assert {each.origin for each in choices} == {"fallback"}
    assert "for cuda:New Card, so this one was tuned on cuda:Old Card" in choices[0].reason
    assert load(*map(entry, kinds), device="old card").choice("blur", n=4).origin == "profile"


def test_running_still_needs_a_device(load, no_driver):
    with pytest.raises(NoDeviceError):
        load()
    with pytest.raises(NoDeviceError):
        load(entry(CPU)).choice("gemm_nn", m=4, n=4, k=4)
    with pytest.raises(UnsupportedError, match="is a Python function"):
        load(entry(CPU)).run("blur", {"n": 4})


def test_on_its_device_a_source_is_chosen_as_it_would_run(load):
    profiles = [{"GROUP": 2**20}, {"GROUP": 2}]
    library = load(entry(discovery.open_device(backend="opencl").info.kind, "opencl", profiles=profiles))
    if library.device.backend != "opencl":
        pytest.skip("the default device is not OpenCL's")
    assert library.choice("blur", n=2**19).params == {"GROUP": 2}


def test_it_needs_no_pyopencl(load, tmp_path):
    load(entry("opencl:A Card", "opencl"))
    program = (
        "import sys; sys.modules.update(pyopencl=None, cupy=None); from tunewright_kernels import Library\n"
        "for name in None, 'a card': print(Library.load(sys.argv[1], name).choice('blur', n=4).origin)"
    )
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "profiles.json"], capture_output=True)
    assert done.stdout.split() == [b"fallback", b"profile"], done.stderr
