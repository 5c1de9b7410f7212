import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright.export.c.header import write_c
from tunewright.profiles.selector import as_forest, fit_regressor
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.expressions import parse
from tunewright_kernels.launching.plan import draft_plan
from tunewright_kernels.profiles import Entry, KernelArgument, KernelSource, ProfileSet
from tunewright_kernels.profiles.forest import Feature, Forest, feature_values
from tunewright_kernels.templates import TEMPLATES

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
CPU = DeviceInfo(
    *("opencl:0:0", "opencl:cpu", "opencl", "cpu", "", "", "cpu"),
    *(6, 4096, 2**21, 2**50, 2**50, 32, True, ("float16", "float32")),
)
GPU = replace(
    CPU, kind="cuda:gpu", backend="cuda", type="gpu", compute_units=132, vector_bytes=4, tensor_cores=True
)
TILE = {
    **{"family": "vector", "tile_rows": 2, "tile_vectors": 1, "vector_width": 4, "split_k": 1},
    **{"vector_axis": "n", "block_rows": 12, "block_cols": 16, "block_depth": 32, "pack_b": True},
}


def compile_c(folder, source, *options):
    if not (compiler := shutil.which("cc") or shutil.which("clang")):
        pytest.skip("there is no C compiler")
    command = [compiler, *STRICT, f"-I{folder}", source, "-o", folder / "program", *options]
    return subprocess.run(command, capture_output=True, text=True)


def describe(folder, entries, questions):
    """What the header says to each (entry, compute units, *sizes)."""
    write_c(ProfileSet(entries), folder)
    built = compile_c(folder, HERE / "describe.c")
    assert built.returncode == 0, built.stderr
    lines = "\n".join(" ".join(map(str, question)) for question in questions)
    output = subprocess.check_output([folder / "program"], input=lines, text=True)
    return [json.loads(line) for line in output.splitlines()]


def random_shapes(seed, count, size_count, bits):
    return np.exp2(np.random.default_rng(seed).uniform(0, bits, (count, size_count))).astype(np.int64)


def gemm_entry(profiles, **fields):
    key = {"device_kind": "opencl:cpu", "operation": "gemm_nn", "dtype": "float32"}
    return Entry(**key | fields, size_names=("m", "n", "k"), profiles=profiles)


def users_entry(profiles, items="1", arguments=(), **fields):
    kernel = KernelSource(
        source="", backend="opencl", entry="own", global_size=(items,), local_size=("4",), arguments=arguments
    )
    key = {"device_kind": "opencl:cpu", "operation": "own", "dtype": "float32"}
    return Entry(**key | fields, size_names=("m", "n"), profiles=profiles, kernel=kernel)


@pytest.mark.slow
def test_c_python_and_the_trained_trees_choose_alike(tmp_path):
    fractions = np.random.default_rng(0).uniform(0.2, 1, (40, 6))
    features, model = fit_regressor(random_shapes(1, 40, 2, 14), fractions, np.ones(40), 0)
    entry = users_entry([{"TILE": tile} for tile in range(6)], forest=as_forest(features, model))
    shapes = [*random_shapes(2, 10_000, 2, 16).tolist(), [0, -5], [2**63 - 1, 2**53 + 1]]
    answers = describe(tmp_path, [entry], [(0, 1, *shape) for shape in shapes])
    ranked = [entry.rank({"m": m, "n": n}) for m, n in shapes]
    predicted = model.predict([list(feature_values(features, shape)) for shape in shapes]).argmax(axis=1)
    assert [answer["ranked"] for answer in answers] == ranked
    assert [answer["choice"] for answer in answers] == predicted.tolist()
    assert len(set(predicted)) == 6


@pytest.mark.slow
def test_c_and_python_agree_on_how_a_tile_fits(tmp_path):
    shares = [
        Feature(multiply=(0,), padded=((0, 12),)),
        Feature(multiply=(0, 1), padded=((0, 5), (1, 2**31))),
    ]
    splits = [(0, 0.9999999, 1, -1), (1, 1e-7, -2, -3)]
    leaves = [(3, 2, 1), (1, 3, 2), (2, 1, 3)]
    forest = Forest(features=shares, roots=(0,), splits=splits, leaves=leaves)
    entry = users_entry([{"TILE": tile} for tile in range(3)], forest=forest)
    shapes = [
        [24, 7],
        [25, 7],
        [25, 999],
        [0, -5],
        [2**63 - 1, 2**53 - 1],
        *random_shapes(2, 500, 2, 14).tolist(),
    ]
    choices = [answer["choice"] for answer in describe(tmp_path, [entry], [(0, 1, *each) for each in shapes])]
    assert choices == [entry.rank({"m": m, "n": n})[0] for m, n in shapes]
    assert choices[:3] == [0, 1, 2]


@pytest.mark.slow
def test_launches_equal_pythons_for_every_built_in(tmp_path):
    entries, questions, expected = [], [], []
    templates = [
        each for name, each in TEMPLATES.items() if "gemm" not in name or len(name) == len("gemm_nn")
    ]
    for info, dtype in (CPU, "float32"), (GPU, "float16"):
        for template in templates:
            names = template.size_names
            starts = template.space(info, dtype, dict.fromkeys(names, 2048)).starts[:2]
            profiles = [*starts, starts[0] | {name: 3 for name in ("split_k", "slices") if name in starts[0]}]
            for shape in random_shapes(len(entries), 10, len(names), 13).tolist():
                sizes = dict(zip(names, shape, strict=True))
                questions.append((len(entries), info.compute_units, *shape))
                expected += [
                    draft_plan(info, template.recipe(each, dtype), sizes, 2**50) for each in profiles
                ]
            key = {"device_kind": info.kind, "operation": template.name, "dtype": dtype}
            entries.append(Entry(**key, size_names=names, profiles=profiles))
    plans = [plan for answer in describe(tmp_path, entries, questions) for plan in answer["plans"]]
    for (workspaces, *launches), draft in zip(plans, expected, strict=True):
        assert workspaces == draft.workspace_bytes
        for (file, name, scratch, grid, *arguments), dispatch in zip(launches, draft.dispatches, strict=True):
            assert ((tmp_path / file).read_text(), name) == dispatch.kernel
            assert list(zip(*grid, strict=True)) == [dispatch.global_size, dispatch.local_size]
            assert (scratch, tuple(arguments)) == (dispatch.scratch_bytes, dispatch.arguments)


def test_bfloat16_takes_its_factors_as_float32(tmp_path):
    write_c(ProfileSet([gemm_entry([TILE], dtype="bfloat16")]), tmp_path)
    header = (tmp_path / "tunewright_profiles.h").read_text()
    assert '"a", TUNEWRIGHT_BUFFER, "bfloat16", 2' in header
    assert '"alpha", TUNEWRIGHT_CALLERS_SCALAR, "float32", 4' in header


def test_arithmetic_is_pythons(tmp_path):
    texts = [
        *("m // n", "m % n", "m / n", "ceil(m / n)", "floor(m / n)", "int(m / n)", "ceil_div(m, n)"),
        *("round_up(m, n)", "m ** 3 - -n", "m << 33", "m >> 2", "m & n | 8", "abs(m) * 0.5", "not m"),
        *("min(m, n, 2.5)", "max([m, n])", "m and n", "m or n", "-3 < m <= n", "m in (1, n)"),
        "m if n not in [2, 3] else sqrt(2)",
        *("m * 0.1 + n * 0.1", "ceil(m * 10 * 0.1)", "m / 10 + 0.2 == 0.3", "m * (1 / 3072) / n - 0.7"),
    ]
    arguments = tuple(KernelArgument(name="x", dtype="float64", value=text) for text in texts)
    shapes = [(m, n) for m in range(-7, 8) for n in range(-4, 5) if n]
    entry = users_entry([{}], arguments=arguments)
    answers = describe(tmp_path, [entry], [(0, 1, *shape) for shape in shapes])
    for (m, n), answer in zip(shapes, answers, strict=True):
        assert answer["plans"][0][1][4:] == [parse(text)({"m": m, "n": n}) for text in texts]


def test_a_users_kernel_honours_its_constraints(tmp_path):
    entry = users_entry(
        [{"TILE": 8, "MODE": "even"}, {"TILE": 3, "MODE": "any"}, {"TILE": 0, "MODE": "even"}, {"MODE": "x"}],
        items="m * n / TILE",
        arguments=(KernelArgument(name="count", dtype="int32", value="m * n"),),
        constraints=('MODE != "even" or m % TILE == 0', "n >= least and TILE <= n"),
        constants={"least": 2},
    )
    shapes = [(16, 9), (17, 9), (16, 3), (16, 1), (2**20, 2**20), (2**40, 2**40)]
    answers = describe(tmp_path, [entry], [(0, 1, *shape) for shape in shapes])
    assert [answer["ranked"] for answer in answers] == [entry.rank({"m": m, "n": n}) for m, n in shapes]
    assert [answer["choice"] for answer in answers[:4]] == [0, 1, 1, -1]
    assert answers[1]["plans"][1][1][3:] == [[[52, 4]], 153]
    assert answers[4]["plans"] == answers[5]["plans"] == [None] * 4


def test_decimals_and_absent_names_give_pythons_verdicts(tmp_path):
    rules = [
        *("m * 0.1 <= 0.3", "gone > 1 and m > 2", "not (gone > m or n > 1)", "gone < n < m"),
        *(
            "(m > 3 and gone) or n > 1",
            "not ((m > 3 and gone) or not 6 // n)",
            "n == 0 or m % n == 0 and MODE",
        ),
        "MODE == 'x' or sqrt(m) > 1",
    ]
    entries = [
        users_entry([{"MODE": "x"}], constraints=(rule,), device_kind=str(at))
        for at, rule in enumerate(rules)
    ]
    cases = [(at, 1, m, n) for at in range(len(rules)) for m in range(1, 6) for n in range(4)]
    ranked = [answer["ranked"] for answer in describe(tmp_path, entries, cases)]
    assert ranked == [entries[at].rank({"m": m, "n": n}) for at, _, m, n in cases]


def test_a_vendor_is_ranked_but_never_selected(tmp_path):
    (answer,) = describe(tmp_path, [gemm_entry([{"vendor": "openblas"}, TILE])], [(0, 1, 8, 8, 8)])
    assert (answer["ranked"], answer["choice"], answer["plans"][0]) == ([0, 1], 1, None)


def test_an_untranslatable_expression_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(InputError, match=r"`sqrt\(n\)` depends on the sizes"):
        write_c(ProfileSet([users_entry([{}], items="4 * sqrt(n)")]), tmp_path)
    assert not list(tmp_path.iterdir())


def test_names_stay_text(tmp_path):
    name = 'a "b" */ ??/ \\\n#error é7 $entries'
    write_c(ProfileSet([users_entry([{}], device_kind=name)]), tmp_path / "named.h")
    source = tmp_path / "main.c"
    source.write_text(
        '#include <stdio.h>\n#include "named.h"\n'
        'int main(void) { return fputs(tunewright_find(NULL, "own", NULL)->device_kind, stdout) < 0; }\n'
    )
    built = compile_c(tmp_path, source, "-O2")
    assert built.returncode == 0, built.stderr
    assert subprocess.check_output([tmp_path / "program"]).decode() == name


@pytest.mark.slow
def test_a_c_program_runs_a_gemm_from_the_export(tmp_path):
    (probe := tmp_path / "probe.c").write_text("#include <CL/cl.h>\nint main(void) { return 0; }\n")
    if compile_c(tmp_path, probe, "-DCL_TARGET_OPENCL_VERSION=120", "-lOpenCL").returncode:
        pytest.skip("OpenCL's headers or link library are absent (opencl-headers, ocl-icd-opencl-dev)")
    split_when_deep = Forest(
        features=(Feature(multiply=(2,)),), roots=(0,), splits=((0, 100, -1, -2),), leaves=((9, 1), (1, 9))
    )
    write_c(ProfileSet([gemm_entry([TILE, TILE | {"split_k": 4}], forest=split_when_deep)]), tmp_path)
    built = compile_c(tmp_path, HERE / "gemm_host.c", "-O2", "-lOpenCL")
    assert built.returncode == 0, built.stderr
    for depth, profile, launches in (53, 0, 1), (301, 1, 2):
        command = [tmp_path / "program", "37", "29", str(depth)]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        if ran.returncode == 77:
            pytest.skip("the system's OpenCL loader finds no device")
        assert ran.stdout == f"{profile} {launches} 0\n", ran.stderr
