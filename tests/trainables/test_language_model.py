"""The language model: its input, what it learns and its export."""

import json
import math
import tarfile
import zipfile

import numpy as np
import pytest

from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job
from tunewright_trainables.corpus.vocabulary import Vocabulary
from tunewright_trainables.models.language_model.archive import write_archive
from tunewright_trainables.models.language_model.trainable import LanguageModel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]
SMALL = {"corpus": "src", "layer_size": 32, "batch_size": 2, "sequence_length": 16, "samples": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language_model")
    (folder / "src").mkdir()
    for number, operator in enumerate("+-*/&|"):
        kernel = f"__kernel void f(__global int* a) {{\n*a {operator}= 2;\n}}\n"
        (folder / "src" / f"{number}.cl").write_text(kernel)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield folder


def test_it_beats_the_baseline_and_writes_kernels_that_compile(folder):
    sampling = {"samples": 3, "sample_length": 80, "temperature": 0.2}
    trainable = LanguageModel({**SMALL, **sampling, "learning_rate_decay": 0.01}, folder)
    last = list(trainable.open(Placement(cpus=1)).evaluate(Job({"epochs": 50, "vocabulary": "greedy"})))[-1]
    assert last["bits_per_character"] < last["baseline_bits_per_character"] / 2
    assert last["compile_rate"] > 0
    assert set(last) <= set(trainable.metrics)


def test_more_epochs_go_on_from_the_checkpoint_as_if_never_stopped(folder, capsys):
    def bits(epochs, **settings):
        evaluator = LanguageModel({**SMALL, **settings}, folder).open(Placement(cpus=1))
        job = Job({"cell": "rnn", "dropout": 0.2, "epochs": epochs})
        return [metrics["bits_per_character"] for metrics in evaluator.evaluate(job)]

    bits(2)
    resumed = bits(4)
    assert "1 to 2 come from a checkpoint" in capsys.readouterr().out
    assert resumed == bits(4, checkpoints=False)


def test_the_score_is_the_cost_of_every_token_over_the_characters(folder):
    evaluator = LanguageModel(SMALL, folder).open(Placement(cpus=1))
    learner = evaluator.learner(evaluator.options({"cell": "rnn", "vocabulary": "greedy", "layers": 2}))
    # 200 tokens for each lane, which is more than a window.
    text = "int x;\n" * 800
    tokens = learner.vocabulary.encode("\n" + text)
    logits = np.asarray(learner.model(tokens[:-1].reshape(16, 200)), np.float64).reshape(3200, -1)
    nats = (np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(3200), tokens[1:]]).sum()
    assert learner.score(text)["bits_per_character"] == pytest.approx(nats / math.log(2) / len(text), 1e-5)


def test_the_export_loads_in_keras_and_has_its_metadata(folder):
    trainable = LanguageModel({**SMALL, "samples": 1, "sample_length": 5, "folds": 2}, folder)
    trainable.write_model({"cell": "gru", "epochs": 20}, 1, folder / "m.keras", Placement(cpus=1))
    import keras

    with zipfile.ZipFile(folder / "m.keras") as archive:
        metadata = json.loads(archive.read("tunewright/metadata.json"))
        assert archive.read("tunewright/samples/1.cl").startswith(b"__kernel void f(")
    assert (metadata["settings"]["cell"], metadata["corpus"]["good"]) == ("gru", 6)
    model, vocabulary = keras.saving.load_model(folder / "m.keras"), Vocabulary(metadata["tokens"])
    assert vocabulary.decode([np.argmax(model(vocabulary.encode("\n__kerne")[None])[0, -1])]) == "l"
    write_archive(model, metadata, [], folder / "m.tar.gz")
    with tarfile.open(folder / "m.tar.gz") as archive:
        assert {"./model.keras", "./metadata.json"} <= set(archive.getnames())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"corpus": "nowhere"}, "does not exist"),
        ({"corpus": "src/0.cl"}, "needs 2 distinct good files"),
        ({"folds": 7}, "7 folds need 7 distinct good files"),
        ({"batch_size": 500}, "lower batch_size"),
        ({"cel": "gru"}, "did you mean `cell`"),
        ({"prompt": "é"}, "not in the corpus"),
    ],
)
def test_bad_settings_are_refused_before_any_trial(folder, settings, cause):
    with pytest.raises(InputError, match=cause):
        LanguageModel(SMALL | settings, folder)


def test_a_search_file_may_name_a_built_corpus(folder, project):
    project.cli("corpus", folder / "src", "--to", "built.sqlite")
    project.write("s.yaml", "trainable: language_model\nsettings: {corpus: built.sqlite}")
    assert project.json("check", "s.yaml")["size"] == 4
    project.write("built.sqlite", "")
    assert "is empty" in project.cli("check", "s.yaml", status=2).stderr
