"""Selectors from recorded tables, where the speed model teaches the forest."""

import numpy as np
import pytest

import tunewright
from tunewright.api import training_progress
from tunewright.profiles import evaluation
from tunewright.profiles.entries import Selector
from tunewright.profiles.selector import forest_scores
from tunewright.profiles.timings import TimingTable
from tunewright_kernels.profiles import ProfileSet

TILES = np.array([5, 7, 9, 12, 16])


def padded_times(sizes):
    return np.ceil(sizes[:, [1]] / TILES) * (TILES + 1.0) * sizes[:, [0]]


def table_of(sizes, times):
    profiles = [{"tile": int(tile)} for tile in TILES]
    shapes = list(map(tuple, sizes.tolist()))
    return TimingTable(("m", "n"), shapes, profiles, times, np.ones(len(sizes)), is_recorded=True)


def shapes_of(count, seed):
    return np.unique(np.random.default_rng(seed).integers(1, 90, (count, 2)), axis=0)


@pytest.mark.slow
def test_how_a_tile_fits_is_learnt_from_the_parameters_alone():
    sizes, unseen = shapes_of(40, 0), shapes_of(300, 1)
    table, times = table_of(sizes, padded_times(sizes)), padded_times(unseen)
    entry = Selector({"kind": "a"}, "op", "float32", table).entry()
    forest = entry.forest

    def share(forest, profiles):
        columns = np.array([table.profiles.index(each) for each in profiles])
        picks = columns[forest_scores(forest, unseen).argmax(axis=1)]
        return (times.min(axis=1) / times[np.arange(len(times)), picks]).mean()

    assert share(forest, entry.profiles) > 0.98 > 0.96 > share(table.forest, table.profiles)
    np.testing.assert_allclose(forest_scores(forest, unseen), list(map(forest.predict, unseen.tolist())))


def test_gaps_tell_only_if_similar_shapes_share_them():
    sizes = shapes_of(200, 0)
    times = padded_times(sizes)
    strewn = np.where(np.random.default_rng(0).random(times.shape) < 0.4, np.nan, times)
    assert not table_of(sizes, strewn).has_telling_gaps
    assert table_of(sizes, np.where(sizes[:, [0]] < 4 * TILES, np.nan, times)).has_telling_gaps


@pytest.mark.slow
def test_the_first_pick_applies_and_the_training_shows_its_progress(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(training_progress, "_SECONDS_BETWEEN_LINES", 0)
    layers = np.unique(np.random.default_rng(0).integers(1, 400, 150))
    rows = [f"{batch},{c},plain,9" for batch in range(1, 7) for c in layers]
    rows += [f"{batch},{c},fours,2" for batch in range(1, 7) for c in layers if c % 4 == 0]
    (tmp_path / "t.csv").write_text("\n".join(["batch,c,kernel,value", *rows]))
    (summary,) = tunewright.train(
        tmp_path / "t.csv", tmp_path / "p.json", sizes=["batch", "c"], params=["kernel"]
    )
    (entry,) = ProfileSet.load(tmp_path / "p.json").entries
    picks = [entry.profiles[entry.rank({"batch": 3, "c": c})[0]]["kernel"] for c in range(20, 400)]
    assert picks == ["plain" if c % 4 else "fours" for c in range(20, 400)]
    assert (summary["judged_on"], summary["forest"]["judged"]) == ("left out", summary["tried"])
    held_out = [shape["sizes"]["c"] for shape in summary["shapes"] if shape["unseen"] is not None]
    assert len(held_out) == 6 * len(set(held_out)) > 0
    assert "Training the selector: 100% done" in capsys.readouterr().err


def test_a_profile_that_wins_only_where_it_is_judged_is_not_there_to_be_picked():
    times = np.array([[2.0, 1, 9, 9, 9], [1, 9, 9, 9, 9], [1, 9, 9, 9, 9]])
    selector = Selector({"kind": "a"}, "op", "float32", table_of(np.array([[1, 1], [2, 2], [3, 3]]), times))
    assert evaluation.report(selector)["shapes"][0]["unseen"] == 0.5
