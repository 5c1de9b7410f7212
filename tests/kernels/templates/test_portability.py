"""The OpenCL sources suit more compilers than PoCL's. Mesa's Rusticl is the second that runs them."""

import dataclasses
import itertools
import json
import os
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

from tunewright_kernels.templates import TEMPLATES

SOURCES = {
    file.name: file.read_text(encoding="utf-8")
    for file in (resources.files("tunewright_kernels.templates") / "sources").iterdir()
    if file.name.endswith(".cl")
}
WIDTH = "(2|3|4|8|16)"
# OpenCL C's reserved types, its keywords without underscores, and its types for images, pipes and queues.
RESERVED = re.compile(
    rf"quad{WIDTH}?|(bool|half){WIDTH}|(float|double){WIDTH}x{WIDTH}|complex|imaginary"
    r"|global|local|constant|private|generic|kernel|read_only|write_only|read_write|uniform|pipe"
    r"|(image\w+|sampler|event|clk_event|queue|ndrange|reserve_id)_t|memory_(order|scope)\w*|atomic_\w+"
)
# What the language itself defines. Some compilers' headers make these macros.
PREDEFINED = re.compile(
    rf"(bool|u?char|u?short|u?int|u?long|half|float|double){WIDTH}?|(size|ptrdiff|u?intptr)_t|(_|cl_|CLK?_|M_)\w+"
    r"|(FLT|DBL|HALF)_(DIG|MANT_DIG|MAX|MIN|RADIX|EPSILON)\w*|U?(S?CHAR|SHRT|INT|LONG)_(BIT|MAX|MIN)"
    r"|NULL|NAN|INFINITY|MAXFLOAT|HUGE_VALF?|abs|all|any|clamp|cross|distance|dot|fma|length|mad|max|min|mix"
    r"|normalize|prefetch|rotate|select|shuffle|sign|step"
)


def forbidden_names(source):
    code = re.sub(r"//.*", "", source)
    ours = re.findall(r"#define (\w+)|(?:typedef|^}).*?(\w+)(?: __attr.*)?;|^FUNCTION .*?(\w+)\(", code, re.M)
    reserved = filter(RESERVED.fullmatch, re.findall(r"\w+", code))
    return {*reserved, *filter(PREDEFINED.fullmatch, map("".join, ours))}


def test_no_source_takes_a_name_that_opencl_keeps():
    planted = (
        "typedef float4 quad;\n#define NAN 0\nFUNCTION real dot(int local) {}\ntypedef int uint; // pipe"
    )
    assert forbidden_names(planted) == {"quad", "NAN", "dot", "local", "uint"}
    assert {name: found for name, text in SOURCES.items() if (found := forbidden_names(text))} == {}


@pytest.fixture(scope="module")
def small_gpu(h100):
    limits = {"compute_units": 8, "local_memory_bytes": 2**15}
    return dataclasses.replace(h100, backend="opencl", tensor_cores=False, compute_capability=0, **limits)


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_last_start_fits_a_compiler_that_counts_local_arrays_twice(small_gpu, name):
    template = TEMPLATES[name]
    for kind, room in [("gpu", 2**14), ("gpu", 2**15), ("cpu", 2**15)]:
        info = dataclasses.replace(small_gpu, type=kind, local_memory_bytes=room)
        shapes = itertools.product([3, 40, 5000], repeat=len(template.size_names))
        for shape, dtype in itertools.product(shapes, template.dtypes):
            last = template.space(info, dtype, dict(zip(template.size_names, shape, strict=True))).starts[-1]
            for launch in template.recipe(last, dtype).launches:
                assert 2 * launch.local_array_bytes + launch.scratch_bytes <= room, (kind, dtype, shape)


@pytest.mark.slow
def test_rusticl_runs_every_source(tmp_path, small_gpu, small_tile):
    drivers = sorted(Path("/usr").glob("lib*/*/libRusticlOpenCL.so.1"))
    if not drivers:
        pytest.skip("Rusticl is not installed: apt-get install mesa-opencl-icd")
    pytest.importorskip("pyopencl")
    cpu, cases, covered = dataclasses.replace(small_gpu, type="cpu"), [], ""
    for name, dtype, how in [
        ("gemm_nn", "float32", small_gpu),
        ("gemm_tt", "bfloat16", small_tile),
        ("gemm_tn", "float32", small_tile | {"pack_b": False}),
        ("gemm_nt", "float16", small_tile | {"vector_axis": "k"}),
        ("elementwise_2d", "float16", small_gpu),
        ("reduce_1d", "int64", small_gpu),
        ("reduce_2d_rows", "float32", cpu),
        ("reduce_2d_cols", "int32", cpu),
        ("reduce_2d_cols", "float32", small_gpu),
    ]:
        template = TEMPLATES[name]
        sizes = {size: {"m": 45, "n": 83, "k": 37}[size] for size in template.size_names}
        params = how if isinstance(how, dict) else template.space(how, dtype, sizes).starts[-1]
        params = params | ({"slices": 2} if "slices" in params else {})
        products = 5 * name.startswith("gemm")
        cases += [
            {"name": name, "dtype": dtype, "params": params, "shapes": [sizes], "strided_products": products}
        ]
        covered += "".join(launch.text("opencl") for launch in template.recipe(params, dtype).launches)
    # No recipe has these two. The first has a case of its own, and on a GPU the second checks every result.
    assert {name for name, text in SOURCES.items() if text not in covered} == {
        "copy_strided.cl",
        "find_stray.cl",
    }
    cases.append({"name": "copy"})

    (tmp_path / "rusticl.icd").write_text(f"{drivers[0]}\n")
    settings = {"OCL_ICD_VENDORS": str(tmp_path), "PYOPENCL_NO_CACHE": "1"}
    settings |= {"RUSTICL_ENABLE": "llvmpipe", "RUSTICL_DEVICE_TYPE": "gpu"}
    command = [sys.executable, Path(__file__).with_name("oclgrind_worker.py"), "llvmpipe"]
    ran = subprocess.run(
        command, input=json.dumps(cases), env=os.environ | settings, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr[-2000:]
    assert [report.strip()[:600] for report in ran.stderr.split("@case")[1:]] == [""] * len(cases)
