import pytest

from tunewright.profiles.tiles import launch_tiles, parameter_tiles


def tiles_of(global_size, local_size, params):
    kernel = {"source": "", "backend": "opencl", "entry": "k", "arguments": []}
    kernel |= {"global_size": global_size, "local_size": local_size}
    tiles = launch_tiles("k", "float32", kernel, ("m", "n"), [params])
    return tiles if tiles is None else tiles[0].tolist()


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ("n", [8, 8]),
        ("ceil_div(n, W)", [3, 24]),
        ("(n + W - 1) // W", [3, 24]),
        ("ceil(n / (2 * W))", [6, 48]),
        ("ceil_div(n, W * G) * G", [24, 24]),
        ("round_up(n, W)", [3, 8]),
    ],
)
def test_tiles_are_read_from_a_launch_however_it_is_written(items, expected):
    assert tiles_of([items, "m"], ["G", "1"], {"W": 3, "G": 8}) == [[1, 1], expected]


@pytest.mark.parametrize("items", ["m * n", "n // m", "G", "n // ZERO * m"])
def test_a_launch_that_cuts_no_single_size_has_no_tiles(items):
    assert tiles_of([items], ["G"], {"G": 8, "ZERO": 0}) is None


def test_a_vendor_has_no_tiles_beside_a_built_in():
    params = {"family": "local", "tile_rows": 4, "tile_vectors": 1, "vector_width": 4, "split_k": 1}
    params |= {"group_rows": 8, "group_cols": 2, "stage_depth": 8}
    own, vendor = launch_tiles("gemm_nn", "float32", None, "mnk", [params, {"vendor": "openblas"}])
    assert (own[:2].tolist(), vendor.max()) == ([[32, 32], [8, 8]], 1)


def test_only_whole_numbers_that_differ_may_be_tiles():
    profiles = [
        {"a": 4, "b": 2, "c": "x", "d": True, "e": 0.5},
        {"a": 8, "b": 2, "c": "y", "d": False, "f": 3},
    ]
    assert parameter_tiles(profiles).tolist() == [[4, 1], [8, 3]]
