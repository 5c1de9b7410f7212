import csv
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright_trainables.kernels.devices import device_info

ROOT = Path(__file__).parents[2]
DEEPBENCH = ROOT.parent / "shared/data/deepbench/gemm.csv"
CUBE = {"m": 8, "n": 8, "k": 8}


def search(trainable, shapes, **keys):
    return Search.load({"trainable": trainable, "shapes": shapes, **keys})


def sizes(definition):
    return [tuple(problem.sizes.values()) for problem in definition.problems()]


def device(**changes):
    return asdict(replace(device_info({}, None), **changes))


@pytest.mark.parametrize(
    ("trainable", "level", "expected"),
    [
        ("reduce_1d", "simple", [(10**7,)]),
        ("reduce_2d_rows", "Simple", [(1536, 1536)]),
        ("gemm", "simple", [(2560, 2560, 2560)]),
        (
            "elementwise_1d",
            "intermediate",
            [(12928,), (46464,), (166912,), (599552,), (2154496,), (7742720,)],
        ),
    ],
)
def test_levels_are_the_same_for_every_type(trainable, level, expected):
    for dtype in ("float32", "float64"):
        assert sizes(search(trainable, level, settings={"dtype": dtype})) == expected


def test_the_footprint_filter_cuts_both_ends():
    full = sizes(search("gemm", "full"))
    assert (2048, 2048, 8192) in full
    assert not {(32, 32, 32), (2048, 2048, 16384)} & set(full)
    assert len(sizes(search("gemm", "intermediate"))) == 24
    assert len(sizes(search("elementwise_2d", "intermediate"))) == 10


@pytest.mark.skipif(not DEEPBENCH.exists(), reason="needs DeepBench's table")
@pytest.mark.parametrize("layout", ["nn", "nt", "tn", "tt"])
def test_deepbench_is_its_table_in_row_major(layout):
    rows = {
        ("nt"[int(row["b_transposed"])] + "nt"[int(row["a_transposed"])], *(int(row[name]) for name in "nmk"))
        for row in csv.DictReader(DEEPBENCH.read_text().splitlines())
    }
    expected = {row[1:] for row in rows if layout in (row[0], "tt")}
    assert sorted(sizes(search(f"gemm_{layout}", "deepbench"))) == sorted(expected)


def test_repeated_shapes_add_their_weights():
    definition = search("reduce_1d", [{"n": 8, "weight": 2.5}, {"n": 9}, {"N": 8}])
    assert definition.weights() == {"reduce_1d float32 8": 3.5, "reduce_1d float32 9": 1}
    assert sizes(definition) == [(8,), (9,)]


def test_a_table_gives_each_template_its_rows(tmp_path):
    (tmp_path / "shapes.csv").write_text("Layer;M;N;K;Weight\na;1;2;3;0,5\nb;;7;;\nc;1;2;3;2\n")
    definition = search(["gemm", "reduce_1d"], str(tmp_path / "shapes.csv"))
    assert definition.weights() == {"gemm_nn float32 1x2x3": 2.5, "reduce_1d float32 7": 1}
    assert definition.files == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("m,n,k\n1,2,3\n1,0,3\n", "line 3, n: should be a whole number"),
        ("m,n,k\n1,,3\n", "line 2, n: is empty"),
        ("m,n\n1,2\n", "line 2, k: is required"),
        ("m,n,k,weights\n1,2,3,4\n", "did you mean `weight`"),
        ("m,n,k,weight\n1,2,3,-1\n", "line 2, weight: should be a number above 0"),
        ("layer,m,n,k\na,1,2,3\nTotal,1,2,3\n", "line 3.*totals"),
        ("a,b\n1,2\n", "name its columns m, n, k"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, text, expected):
    (tmp_path / "shapes.csv").write_text(text)
    with pytest.raises(InputError, match=rf"shapes\.csv.*{expected}"):
        search("gemm", str(tmp_path / "shapes.csv")).problems()


@pytest.mark.parametrize(
    ("trainable", "shapes", "keys", "expected"),
    [
        ("gemm", "ful", {}, "did you mean `full`"),
        ("gemm", "absent.csv", {}, "does not exist"),
        ("gemm", [], {}, "should be one of"),
        ("gemm", [64], {}, "is no shape"),
        ("gemm", [CUBE | {"weight": 0}], {}, "above 0"),
        ("gemm", "full", {"max_profiles": 0}, "max_profiles"),
        ("gemm", "full", {"settings": {"dtype": []}}, "empty list"),
        ("reduce_1d", "deepbench", {}, "none for reduce_1d"),
        (["gemm", "reduce_1d"], [CUBE], {}, "none for reduce_1d"),
        (["gemm", "reduce_1d"], [CUBE, {"n": 8}, {"m": 8, "k": 8}], {}, "shapes.n: is required"),
        (["fill", "reduce_1d"], "full", {"settings": {"layout": "nn"}}, "layout"),
        (["gemm", "classifier"], "full", {}, "only built-in kernels"),
        ([], "full", {}, "should be a name"),
    ],
)
def test_wrong_shapes_are_named(trainable, shapes, keys, expected):
    with pytest.raises(InputError, match=expected):
        search(trainable, shapes, **keys).problems()


def test_lists_multiply_and_are_for_profile_only():
    settings = {"dtype": ["float32", "float64"], "layout": ["nn", "nt"]}
    definition = search(["gemm", "reduce_1d"], [CUBE, {"n": 5}], settings=settings)
    assert [(problem.operation, problem.dtype) for problem in definition.problems()] == [
        ("gemm_nn", "float32"),
        ("gemm_nt", "float32"),
        ("gemm_nn", "float64"),
        ("gemm_nt", "float64"),
        ("reduce_1d", "float32"),
        ("reduce_1d", "float64"),
    ]
    with pytest.raises(InputError, match="tunewright profile"):
        definition.problem()


def test_space_and_constraints_reach_the_templates_that_know_their_names():
    keys = {"space": {"split_k": [1]}, "constraints": ["split_k <= k", "dtype == 'float32'"]}
    definition = search(["gemm", "reduce_1d"], [CUBE, {"n": 5}], **keys)
    product, dot = definition.problems()
    definition.check_all([product, dot])
    assert "split_k" in definition.space({}, product)[0].names
    assert "split_k" not in definition.space({}, dot)[0].names
    assert not definition.allows(None, product, {"split_k": 16})
    with pytest.raises(InputError, match="no such parameter"):
        search(["gemm", "reduce_1d"], "simple", space={"splat": [1]}).space({}, dot)


def test_what_a_device_cannot_hold_is_unfit_and_no_error():
    definition = search("reduce_1d", [{"n": 10**12}, {"n": 8}], settings={"dtype": "float64"})
    huge, small = definition.problems()
    assert "bytes" in definition.why_unsupported(device(max_buffer_bytes=2**20), huge)
    assert "lacks float64" in definition.why_unsupported(device(dtypes=("float32",)), small)
    assert definition.why_unsupported(device(), small) is None
    definition.check_all([huge, small])


@pytest.mark.parametrize(
    ("trainable", "settings", "expected"),
    [
        ("gemm", {}, ["openblas", "cublas"]),
        ("gemm", {"dtype": "float16"}, ["cublas"]),
        ("gemm", {"vendor": False}, []),
        ("fill", {}, []),
    ],
)
def test_vendors_compete_where_they_can(trainable, settings, expected):
    definition = search(trainable, "simple", settings=settings)
    profiles = definition.trainable.vendor_profiles(
        {"vendors": ["openblas", "cublas"]}, definition.problems()[0]
    )
    assert profiles == [{"vendor": name} for name in expected]


def test_a_users_kernel_takes_the_level_that_suits_its_sizes():
    def levelled(own_sizes):
        overrides = {"shapes": "simple", "settings.sizes": own_sizes}
        return Search.load(ROOT / "configs/convolution.yaml", overrides).problems()[0].sizes

    assert levelled({"count": 4, "half": "count // 2"}) == {"count": 10**7, "half": 5 * 10**6}
    assert levelled({"M": 4, "N": 4, "radius": 3}) == {"M": 1536, "N": 1536, "radius": 3}
    with pytest.raises(InputError, match="list shapes"):
        levelled({"width": 4, "height": 4, "radius": 3})
