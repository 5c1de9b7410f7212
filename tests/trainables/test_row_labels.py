"""In a table that is sorted by class, a row's number gives the answer away."""

import pytest

from tunewright.formats.files import warn_about
from tunewright_trainables.data.labelled import load_prepared
from tunewright_trainables.data.unlabelled import load_unlabelled


def table(folder, name):
    rows = "".join(f"{row + 1},{row % 3},{row // 15}\n" for row in range(30))
    (folder / "data.csv").write_text(f"{name},size,kind\n{rows}")
    return folder / "data.csv"


@pytest.mark.parametrize("name", ["", "rownames", "Unnamed: 0", "Id", "No.", "PassengerId", "sample_id"])
def test_row_labels_are_no_feature(tmp_path, name):
    path, sizes = table(tmp_path, name), [[row % 3] for row in range(30)]
    assert load_prepared([path], None, ()).features.tolist() == sizes
    assert load_prepared([path], None, [name] if name else []).features.tolist() == sizes
    assert load_unlabelled(path, ["kind"]).tolist() == sizes


def test_another_counting_column_is_kept_and_named_even_when_prepared_before(tmp_path, caplog):
    for _ in range(2):
        warn_about.cache_clear()
        caplog.clear()
        assert load_prepared([table(tmp_path, "day")], None, ()).features.shape == (30, 2)
        assert caplog.text.count("`day` numbers the rows") == 1
