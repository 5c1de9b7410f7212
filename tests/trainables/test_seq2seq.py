"""`seq2seq`: its input, its data, and a worker's training."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tunewright
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job
from tunewright_trainables.models.seq2seq.dataset import load_splits, quality
from tunewright_trainables.models.seq2seq.options import DataSettings
from tunewright_trainables.models.seq2seq.text import RESERVED, bucketed_batches, read_cmudict
from tunewright_trainables.models.seq2seq.trainable import Seq2seq, Throughput

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]
WORDS = [word for length in (2, 3, 4) for word in itertools.product("abcd", repeat=length)]
SETTINGS = {"source": "a.txt", "target": "b.txt", "units": 24, "learning_rate": 0.02, "batch_size": 32}


@pytest.fixture(autouse=True)
def reversal(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    project.write("a.txt", "\n".join(" ".join(word) for word in WORDS))
    project.write("b.txt", "\ufeff" + "".join(" ".join(word[::-1]).upper() + "\r\n" for word in WORDS))


@pytest.mark.parametrize(
    ("settings", "rest", "message"),
    [
        ({"source": "none.txt"}, {}, "there is no file"),
        ({"target": "short.txt"}, {}, "has 336 lines and short.txt has 1"),
        ({"target": None}, {}, "name both"),
        ({"max_length": 3}, {}, "line 81"),
        ({"batch_size": 999}, {}, "999 is more than"),
        ({"folds": 999}, {}, "999 folds need"),
        ({"bukets": 3}, {}, "buckets"),
        ({"bench_steps": 12}, {}, "raise it to 30"),
        ({"num_gpus": 2}, {}, "2 replicas need 2 GPUs"),
        ({}, {"space": {"num_gpus": [1, 4]}, "resources": {"gpus": 2}}, "4 replicas need"),
        ({}, {"resources": {"gpus": 2}}, "would stay idle"),
    ],
)
def test_bad_input_is_refused_before_any_trial(project, settings, rest, message):
    project.write("short.txt", "x\n")
    with pytest.raises(tunewright.InputError, match=message):
        tunewright.check(
            {"trainable": "seq2seq", "settings": SETTINGS | settings, "space": {"layers": [1]}, **rest}
        )


def test_a_word_and_its_variants_stay_on_one_side_and_out_of_the_vocabulary(project):
    lines = (f"{letter} A{letter.upper()}1\n{letter}(2) B # note\n" for letter in "abcdef")
    path = project.write("cmudict.dict", "".join(lines))
    assert [pair.target for pair in read_cmudict(path)[:2]] == [("AA",), ("B",)]
    for split in load_splits([path], DataSettings(folds=3)):
        assert (len(split.source), list(map(len, split.accepted))) == (8, [2, 2])
        assert split.held_out_source.tolist() == [[RESERVED.index("<unknown token>")]] * 2


@given(st.lists(st.integers(1, 50), min_size=1), st.integers(1, 9), st.integers(1, 9))
def test_batches_hold_each_row_once(lengths, buckets, size):
    batches = list(bucketed_batches(np.array(lengths), buckets, size, np.random.default_rng(0)))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(1 <= len(batch) <= size for batch in batches)


def test_buckets_part_short_from_long():
    lengths = np.array([2, 40] * 20)
    assert all(
        np.ptp(lengths[rows]) == 0 for rows in bucketed_batches(lengths, 2, 8, np.random.default_rng(0))
    )


def test_windows_leave_out_the_warm_up_and_the_remainder():
    throughput = Throughput(warmup_steps=1, window_steps=2)
    for tokens in (999, 10, 10, 30, 30, 999):
        throughput.add_step(tokens, 0.5)
    assert throughput.metrics() == {"tokens_per_second": 40, "tokens_per_second_std": 20}


def test_an_output_is_scored_against_its_nearest_target():
    assert quality(["abc", "kitten"], [["x", "abc"], ["sitting"]]) == {"exact_match": 0.5, "token_error": 0.3}


def test_it_beats_the_baseline_and_exports_its_vocabularies(project):
    evaluator = Seq2seq(
        SETTINGS | {"epochs": 25, "batch_size": 16, "learning_rate": 0.01, "pad_vocabulary": True},
        project.folder,
    ).open(Placement(1))
    *_, last = evaluator.evaluate(Job({}))
    assert last["exact_match"] > last["baseline_exact_match"] + 0.4

    import keras
    import tensorflow as tf

    evaluator.write_model({}, 0, project.folder / "model.keras")
    model = keras.saving.load_model(project.folder / "model.keras")
    vocabulary = model.get_layer("target_vocabulary").get_vocabulary()
    assert sorted(vocabulary) == sorted([*RESERVED, *"ABCD"])
    so_far = tf.constant([["<start token>", "C", "B", "A"]])
    logits, padded = (model([tf.constant([source]), so_far]) for source in ([*"abc"], [*"abc", "", ""]))
    assert [vocabulary[number] for number in np.argmax(logits[0], axis=1)] == [*"CBA", "<end token>"]
    np.testing.assert_allclose(padded, logits, atol=1e-4)


def test_replicas_on_logical_devices_train_as_one_does_and_their_windows_reach_the_run(project):
    bench = {"bench_steps": 14, "warmup_steps": 2, "window_steps": 4, "optimizer": "sgd", "batch_size": 2}
    search = {
        "trainable": "seq2seq",
        "settings": SETTINGS | bench,
        "space": {"num_gpus": [1, 3]},
        "resources": {"gpus": 0},
    }
    one, three = project.run(project.write("s.yaml", json.dumps(search)))
    assert one["metrics"]["loss"] == pytest.approx(three["metrics"]["loss"], rel=1e-4)
    rows = (project.folder / "out/windows.csv").read_text().splitlines()[1:]
    assert len(rows) == 6
    rates = [float(row.split(",")[2]) for row in rows[:3]]
    assert np.mean(rates) == pytest.approx(one["metrics"]["tokens_per_second"])
