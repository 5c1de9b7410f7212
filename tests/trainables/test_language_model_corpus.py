"""Building a corpus, and splitting it without a leak."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunewright_trainables.corpus import build
from tunewright_trainables.corpus.definitions import split_definitions
from tunewright_trainables.corpus.sources import read_sources
from tunewright_trainables.corpus.vocabulary import OPENCL_WORDS, Vocabulary
from tunewright_trainables.models.language_model.text import PADDING, FoldText, windows

FILL = "kernel void fill(global int* a) {\na[get_global_id(0)] = 1;\n}\n"
HALVE = "kernel void halve(global float* a) {\na[0] /= 2;\n}\n"
HELPER = "int twice(int x) {\nreturn x + x;\n}\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    return tmp_path / ".cache"


def test_files_are_sorted_and_a_built_corpus_reports_the_same(project):
    project.write("src/fill.cl", '#include "gone.h"\n// A comment.\n' + FILL)
    project.write("src/z_copy.CL", "\ufeff" + FILL.replace("fill", "other").replace("\n", "\r\n"))
    project.write("src/needs_macro.cl", "\nkernel void f(global int* a) { a[1] += SIZE; }")
    project.write("src/idle.cl", HELPER + "kernel void idle() {}")
    counts = project.json("corpus", "src", "--to", "built/corpus.sqlite")
    expected = {
        "files": 4,
        "good": 2,
        "bad": 1,
        "ugly": 1,
        "duplicates": 1,
        "missing_headers": 1,
        "kernels": 1,
    }
    assert counts.items() >= {**expected, "characters": len(FILL)}.items()
    assert project.json("corpus", "built/corpus.sqlite") == counts
    listing = project.cli("corpus", "built/corpus.sqlite", "--files").stdout
    for note in ("needs_macro.cl:2:", "identifier 'SIZE'", "duplicate of fill.cl", "missing header gone.h"):
        assert note in listing
    assert project.json("corpus", "src", "-D", "SIZE=4")["bad"] == 0


def test_the_nearest_header_wins_and_cycles_are_noted(project):
    project.write("src/z/kernels/main.cl", '#include <lib/a.h>\n// #include "commented.h"\n')
    project.write("src/z/include/lib/a.h", '#include "b.h"\nint near;')
    project.write("src/z/include/lib/b.h", '#include "a.h"\nint inner;')
    project.write("src/z/kernels/a.h", "int wrong_folder;")
    project.write("src/a/include/lib/a.h", "int far;")
    (file,) = read_sources([project.folder / "src"])
    assert [line for line in file.text.split("\n") if line.startswith("int")] == ["int inner;", "int near;"]
    assert (file.cycles, file.missing_headers) == (("a.h -> b.h -> a.h",), ())


def test_the_cache_follows_content_and_options_and_keeps_no_failed_build(project, cache, monkeypatch):
    source = project.write("src/fill.cl", '#include "h.h"\n' + FILL).parent
    project.write("src/h.h", "")
    first = build.prepare_corpus([source])
    assert build.prepare_corpus([source], ["N=1"]) != first
    kept = sorted(path for path in cache.rglob("*") if path.is_file())

    def fail(*_):
        raise RuntimeError("interrupted")

    monkeypatch.setattr(build.Compiler, "judge", fail)
    assert build.prepare_corpus([source.rename(source.with_name("moved"))]) == first
    project.write("moved/h.h", HELPER)
    with pytest.raises(RuntimeError):
        build.prepare_corpus([source.with_name("moved")])
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == kept


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "does not exist"),
        (["notes"], "holds no .cl"),
        (["notes/a.txt"], "cannot be read as a corpus"),
        (["src", "--to", "notes/a.txt"], "is not a corpus"),
        (["src", "--to", "new.sqlite"], "no file holds a useful kernel"),
        (["src", "-D", "4=N"], "NAME=VALUE"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(project, arguments, cause):
    notes = project.write("notes/a.txt", "mine" * 200)
    project.write("src/empty.cl", "")
    assert cause in project.cli("corpus", *arguments, status=2).stderr
    assert notes.read_text() == "mine" * 200
    assert not (project.folder / "new.sqlite").exists()


def test_a_missing_compiler_is_named(project, monkeypatch):
    project.write("src/fill.cl", FILL)
    monkeypatch.setenv("PATH", str(project.folder))
    assert "install clang" in project.cli("corpus", "src", status=1).stderr


def test_definitions_end_where_c_says():
    definitions = [
        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
        "typedef struct __attribute__((packed)) {\nint a;\n} pair;\n",
        "constant int table[] = {1, 2};\n",
        "void say() {\n#pragma unroll\nfor (;;) printf(\"};\", '}');\n}\n",
        FILL,
    ]
    assert list(split_definitions("\n  ".join(definitions))) == definitions


def test_nothing_that_training_holds_is_scored():
    renamed = FILL.replace("fill", "ones").replace("= 1", "=  2").replace("kernel", "__kernel")
    text = FoldText.of([HELPER + FILL, HELPER + renamed + HALVE], [0], [1])
    assert (text.training, text.held_out) == ([HELPER, FILL], [HALVE])


@pytest.mark.slow
@given(st.lists(st.sampled_from(sorted(OPENCL_WORDS)) | st.text(max_size=3)).map("".join))
def test_both_vocabularies_lose_nothing(text):
    for kind in ("char", "greedy"):
        vocabulary = Vocabulary.of(kind, [text])
        assert vocabulary.decode(vocabulary.encode(text)) == text


def test_the_longest_token_is_taken():
    vocabulary = Vocabulary.of("greedy", [])
    assert [vocabulary.tokens[n] for n in vocabulary.encode("float4 x<<=1")] == [
        "float4",
        " ",
        "x",
        "<<",
        "=",
        "1",
    ]


@given(st.integers(1, 200), st.integers(1, 9), st.integers(1, 9))
def test_each_token_is_predicted_once_from_the_one_before(count, lanes, length):
    inputs, targets = windows(np.arange(1, count + 1, dtype=np.int32), 0, lanes, length)
    real = targets != PADDING
    assert targets.swapaxes(0, 1)[real.swapaxes(0, 1)].tolist() == list(range(1, count + 1))
    assert (inputs[real] == targets[real] - 1).all()


def test_an_edited_copy_of_a_training_kernel_is_not_scored():
    body = "".join(f"a[{index}] += a[{index + 1}] * b[{index}];\n" for index in range(20))
    original, edited = (
        f"kernel void f(global int* a, global int* b) {{\n{body}{end}}}\n" for end in ("", "b[0]--;\n")
    )
    assert (
        FoldText.of([original, edited + HALVE], [0], [1]).held_out == FoldText.of([HALVE], [0], []).training
    )
