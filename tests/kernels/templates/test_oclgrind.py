"""Oclgrind, a simulator, finds races and stray accesses that real drivers hide."""

import dataclasses
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tunewright_kernels.templates import TEMPLATES

pytestmark = pytest.mark.slow

LOCAL_MEMORY_BYTES = 2**18
# By the number of sizes: one shape that is ragged everywhere, and one that allows aligned vectors.
SHAPES = {1: [(1237,), (2048,)], 2: [(19, 83), (24, 64)], 3: [(11, 19, 37), (8, 16, 32)]}


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    """Gives what Oclgrind reports for each case. It exits with 0 whatever it finds."""
    drivers = sorted(Path("/usr").glob("lib*/oclgrind/liboclgrind-rt-icd.so"))
    if not drivers:
        pytest.skip("Oclgrind is not installed: apt-get install oclgrind")
    pytest.importorskip("pyopencl")
    vendors = tmp_path_factory.mktemp("vendors")
    (vendors / "oclgrind.icd").write_text(f"{drivers[0]}\n")
    environment = os.environ | {
        "OCL_ICD_VENDORS": str(vendors),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_MAX_ERRORS": "1000000",
        "OCLGRIND_LOCAL_MEM_SIZE": str(LOCAL_MEMORY_BYTES),
        "PYOPENCL_NO_CACHE": "1",
    }

    def simulate(cases):
        command = [sys.executable, Path(__file__).with_name("oclgrind_worker.py")]
        result = subprocess.run(
            command, input=json.dumps(cases), env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr[-2000:]
        return [report.strip() for report in result.stderr.split("@case")[1:]]

    return simulate


@pytest.fixture(scope="module")
def hardware(h100):
    """A small GPU and a CPU, whose spaces differ."""
    gpu = dataclasses.replace(
        h100,
        backend="opencl",
        tensor_cores=False,
        compute_capability=0,
        compute_units=2,
        max_group_size=64,
        local_memory_bytes=2**15,
    )
    return gpu, dataclasses.replace(gpu, type="cpu", vector_bytes=32, local_memory_bytes=LOCAL_MEMORY_BYTES)


def shapes_of(template):
    return [dict(zip(template.size_names, shape, strict=True)) for shape in SHAPES[len(template.size_names)]]


@pytest.fixture(scope="module")
def reports(simulate, hardware, sample_families):
    """Each case with its report, from one process."""
    cases = [
        {"name": name, "dtype": dtype, "params": params, "shapes": shapes_of(template)}
        for (name, template), info, dtype in itertools.product(
            TEMPLATES.items(), hardware, ("float32", "float16")
        )
        for sample in sample_families(
            template.space(info, dtype, shapes_of(template)[0]), f"{name} {dtype}"
        ).values()
        for params in sample
    ]
    return list(zip(cases, simulate(cases), strict=True))


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_family_races_or_strays(reports, name):
    own = [(case["dtype"], case["params"], report[:600]) for case, report in reports if case["name"] == name]
    assert len(own) >= 4
    assert [each for each in own if each[-1]] == []


def test_strided_batches_neither_race_nor_stray(simulate, small_tile):
    local = {"family": "local", "tile_rows": 1, "tile_vectors": 1, "vector_width": 4, "split_k": 1}
    local |= {"group_rows": 4, "group_cols": 4, "stage_depth": 8}
    cases = [
        {"name": name, "dtype": dtype, "params": params, "shapes": [], "strided_products": 12}
        for name, dtype, params in [
            ("gemm_nn", "float32", local),
            ("gemm_tt", "bfloat16", local),
            ("gemm_nn", "float32", small_tile | {"pack_b": False, "block_depth": 16}),
            ("gemm_tt", "bfloat16", small_tile | {"split_k": 2}),
            ("gemm_nn", "float32", small_tile | {"vector_axis": "k"}),
        ]
    ]
    deep = {"m": 3, "n": 6, "k": 259}  # its last columns are dot products
    cases.append({"name": "gemm_nn", "dtype": "float32", "params": small_tile, "shapes": [deep]})
    assert [report[:600] for report in simulate(cases)] == [""] * len(cases)


def test_planted_bugs_are_found(simulate, hardware):
    template = TEMPLATES["gemm_nn"]
    shapes = shapes_of(template)[:1]
    params = template.space(hardware[0], "float32", shapes[0]).starts[0]
    case = {"name": "gemm_nn", "dtype": "float32", "params": params, "shapes": shapes}
    edits = [("BARRIER();", ""), ("READ(bias + col)", "READ(bias + col + 1)")]
    race, stray = simulate([case | {"edit": edit} for edit in edits])
    assert "data race" in race
    assert "Invalid read" in stray
