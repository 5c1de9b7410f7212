"""Kernels in the forms that people write: each is tuned, a wrong variant loses, and the winner ships."""

import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tunewright_kernels import Library

pytestmark = pytest.mark.slow
FORMS = Path(__file__).with_name("kernel_forms")
functions = SimpleNamespace(**runpy.run_path(FORMS / "functions.py"))


@pytest.fixture
def forms(project):
    shutil.copytree(FORMS, project.folder, dirs_exist_ok=True)
    return project


def tuned(forms, name, complaint, backend="opencl"):
    right, wrong = forms.run(f"{name}.yaml")
    assert (right["status"], wrong["status"]) == ("ok", "wrong_result")
    assert complaint in wrong["error"]
    assert forms.json("best", "out")["params"]["WRONG"] == 0
    forms.cli("export", "out", "--format", "profiles", "--to", "p.json")
    library = Library.load("p.json")
    assert library.device.backend == backend
    return library


def printed_by_c(forms, sizes, statement):
    """The entry is found by the name that `devices` prints."""
    forms.cli("export", "out", "--format", "c", "--to", "c")
    forms.write(
        "c/main.c",
        f"""#include <stdio.h>
        #include "tunewright_profiles.h"
        int main(int count, char **names) {{
            const int64_t sizes[] = {{{sizes}}};
            const tunewright_entry *entry = NULL;
            tunewright_plan plan;
            while (!entry && --count) entry = tunewright_find(names[count], NULL, NULL);
            if (!entry || tunewright_find("another", NULL, NULL)) return 1;
            if (!tunewright_make_plan(entry, 0, sizes, 1, &plan)) return 2;
            const tunewright_launch *l = plan.launches;
            {statement};
        }}""",
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "c/main.c"], check=True)
    return subprocess.check_output(["./a.out", *(each["name"] for each in forms.json("devices"))], text=True)


def test_a_two_pass_reduction(forms):
    library = tuned(forms, "sum", "`verify` refuses total")
    assert library.run("total", {"n": 500}, x=np.arange(500, dtype=np.float32)) == {"total": 124750}
    statement = (
        'printf("%s|%s %zu|%d %zu|%s %d", l->options, plan.workspaces->name, plan.workspaces->bytes,'
        "l->arguments[2].kind == TUNEWRIGHT_LOCAL, l->arguments[2].elements, l[1].kernel_name,"
        "l[1].arguments[2].value.int32)"
    )
    assert printed_by_c(forms, 70, statement) == "-DN=70 -cl-mad-enable -DLANES=8|partial 12|1 8|second 3"


@pytest.mark.cuda
def test_a_scan_from_two_files(forms):
    library = tuned(forms, "scan", "y[4] is ", "cuda")
    assert library.run("within", {"n": 24}, x=np.ones(24, np.int32))["y"].tolist() == list(range(1, 25))
    statement = 'printf("%zu %d %zu %s", l->scratch_bytes, l->argument_count, l[1].scratch_bytes, l->options)'
    assert printed_by_c(forms, 64, statement) == "32 2 0 -DN=64 -std=c++14 --maxrregcount=32"


@pytest.mark.cuda
def test_a_file_of_opencl_kernels_opens_opencl_beside_a_cuda_device():
    path = Path(__file__).parents[1] / "formats" / "v2" / "profiles.json"
    assert Library.load(path).device.backend == "opencl"


def test_a_sparse_product(forms):
    library = tuned(forms, "sparse", "of 20 elements are wrong")
    given = functions.sparse_matrix({"n": 9}, np.random.default_rng(1)) | {"x": np.arange(9.0)}
    stored = given.pop("stored")
    arrays = {name: array.astype(f"{array.dtype.kind}4") for name, array in given.items()}
    found = library.run("sparse", {"n": 9}, stored=stored, **arrays)
    np.testing.assert_allclose(found["y"], functions.sparse_product(**given, n=9)["y"], rtol=1e-5)
    with pytest.raises(TypeError, match="needs the scalar stored"):
        library.run("sparse", {"n": 9}, **arrays)
    statement = (
        'printf("%d %zu %d", l->arguments[2].kind == TUNEWRIGHT_BUFFER, l->arguments[2].elements,'
        "l->arguments[6].kind == TUNEWRIGHT_CALLERS_SCALAR)"
    )
    assert printed_by_c(forms, 9, statement) == "1 0 1"


def test_an_atomic_histogram(forms):
    library = tuned(forms, "histogram", "8 of 8 elements are wrong")
    pixels = np.tile(np.uint8([0, 255]), (32, 1))
    assert library.run("histogram", {"n": 32}, pixels=pixels)["bins"].tolist() == [32, 0, 0, 0, 0, 0, 0, 32]


@pytest.mark.cuda
def test_a_stencil_with_constant_weights(forms):
    library = tuned(forms, "stencil", "of 16 elements are wrong", "cuda")
    for weights, expected in ([1, 2, 3], [8, 14]), ([1, 0, 0], [0, 1]):
        found = library.run("stencil", {"n": 2}, x=np.arange(4, dtype="f4"), weights=np.float32(weights))
        assert found["y"].tolist() == expected
    statement = (
        'printf("%d %s %s %d", l->argument_count, l->arguments[1].name,'
        "l->symbols->name, l->symbols[1].value.int32)"
    )
    assert printed_by_c(forms, 2, statement) == "2 y weights 3"


def test_an_image_filter(forms):
    library = tuned(forms, "blur", "blurred[0, 1, 0] is ")
    given = {"picture": np.arange(32, dtype=np.uint8).reshape(2, 4, 4), "weights": np.float32([0.25, 0.75])}
    found = library.run("blur", {"height": 2, "width": 4}, **given)
    np.testing.assert_allclose(found["blurred"], functions.blurred(**given)["blurred"], rtol=1e-5)
    assert "picture is an image" in forms.cli("export", "out", "--format", "c", "--to", "c", status=2).stderr


def test_a_generated_kernel_ships_without_its_generator(forms):
    library = tuned(forms, "power", "of 16 elements are wrong")
    Path("functions.py").unlink()
    assert library.run("power", {"n": 4}, x=np.float32([1, 2, 3, 4]))["x"].tolist() == [1, 8, 27, 64]
    source = printed_by_c(forms, 4, 'printf("%s", l->source_file)')
    assert "x[i] * x[i] * x[i];" in Path("c", source).read_text()
