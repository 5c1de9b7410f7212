import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tunewright.core.errors import InputError
from tunewright.formats.yaml import dump_document, parse_document

WORDS = st.sampled_from(["no", "on", "1e-5", "010", "1:30", "null", "2020-01-01", "<<", "", "08", "0x1F"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_what_is_written_reads_back_the_same_in_both_versions_of_yaml(value):
    text = dump_document(value)
    assert repr(parse_document(text)) == repr(value)
    assert yaml.safe_load(text) == value


def test_words_stay_words_and_numbers_are_decimal():
    assert parse_document("[no, 1e-5, 010, 1:30, 2020-01-01, 1_000]") == [
        "no",
        1e-5,
        10,
        "1:30",
        "2020-01-01",
        1000,
    ]


def test_an_alias_bomb_is_refused():
    lines = ["a0: &a0 [1, 1]"] + [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 12)]
    with pytest.raises(InputError, match="aliases"):
        parse_document("\n".join(lines))
