import platform
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from tunewright.cli.datasets import disassemble
from tunewright.core.errors import InputError
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job
from tunewright_trainables.data import elf
from tunewright_trainables.data.records import read_records
from tunewright_trainables.models.disassembler.store import INPUT_CODEC, OUTPUT_CODEC
from tunewright_trainables.models.disassembler.trainable import Disassembler

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]
CPU = Placement(cpus=1)
MOVES = "".join(f"b0{value:02x}|mov {value:02x}\n" for value in range(256))
on_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads /bin/ls"
)


@pytest.fixture
def disassembler(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def build(text, **settings):
        (tmp_path / "x86.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Disassembler({"data": "x86.txt"} | settings, tmp_path)

    return build


def decoded(blocks):
    return [
        (INPUT_CODEC.decode(opcode), OUTPUT_CODEC.decode(text))
        for block in blocks
        for opcode, text in zip(*block, strict=True)
    ]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "is empty"),
        ("# none\n\n", {}, "has no records"),
        (MOVES + "90 nop\n", {}, r"x86.txt: line 257: '90 nop' has no `\|`"),
        ("\n909|nop", {}, "line 2: the opcode '909' is not pairs"),
        ("90|", {}, "line 1: the disassembly has 0 characters"),
        (b"90|n\xffp", {}, "line 1: .* not printable ASCII"),
        ("90" * 33 + "|nop", {}, "more than 32 bytes"),
        ("9" * 5000, {}, "line 1: has 4096 characters or more"),
        (b"\x7fELF broken", {}, "cannot be read as an ELF binary"),
        (MOVES, {"data": "absent"}, "settings.data: there is no file"),
        (MOVES, {"max_records": 4}, "settings.folds: 4 distinct records"),
        ("90|nop\n6690|nop", {"holdout": 0.5}, "settings.holdout: 2 distinct records"),
        (MOVES, {"folds": 2, "batch_size": 129}, "129 is more than the 128"),
        (MOVES, {"unit": 3}, "did you mean `units`"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_input_is_refused_before_any_trial(disassembler, text, settings, message):
    with pytest.raises(InputError, match=message):
        disassembler(text, **settings)


def test_a_file_as_people_save_it_is_read_up_to_max_records(disassembler):
    text = "\ufeffOpcode | Disassembly\r\n\r\n48 89 E5 | mov   rbp,rsp \r\n4889e5|again\r\n90|nop\r\nbroken"
    store, _ = disassembler(text, max_records=2, folds=2).load(CPU)
    assert sorted(decoded(store.blocks(range(2)))) == [("4889e5", "mov rbp,rsp"), ("90", "nop")]


@pytest.mark.parametrize("seed", range(3))
def test_folds_part_the_records_and_share_no_opcode_or_text(disassembler, seed):
    rng = np.random.default_rng(seed)
    pairs = rng.integers([4000, 500], size=(3000, 2))
    trainable = disassembler("".join(f"{a:04x}|op {b}\n" for a, b in pairs), folds=3, fold_seed=seed)
    store, folds = trainable.load(CPU)
    assert sum(map(len, folds)) == len(set(pairs[:, 0]))
    for fold in folds:
        held_out, training = decoded(store.blocks(fold)), decoded(store.training_batches(fold, 50, rng))
        assert sorted(held_out + training) == sorted(decoded(store.blocks(range(store.count))))
        for column in (0, 1):
            assert not {record[column] for record in held_out} & {record[column] for record in training}


def test_memory_does_not_grow_with_the_records(disassembler, tmp_path):
    disassembler("".join(f"{row:06x}|op {row:06}\n" for row in range(12_000)), max_records=10)
    peaks = []
    for count in (3000, 12_000):
        tracemalloc.start()
        store, folds = Disassembler({"data": "x86.txt", "max_records": count}, tmp_path).load(CPU)
        batches = store.training_batches(folds[1], 64, np.random.default_rng(0))
        assert sum(len(texts) for _, texts in batches) == 0.8 * count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@on_x86_linux
def test_the_command_decodes_at_address_0_whatever_the_block_size(tmp_path, monkeypatch):
    whole = list(read_records(Path("/bin/ls")))
    assert len(set(whole)) == len(dict(whole)) and ("c3", "ret") in whole
    monkeypatch.setattr(elf, "_BLOCK_BYTES", 100)
    arguments = ["/bin/ls", "--to", str(tmp_path / "ls.txt")]
    assert CliRunner().invoke(disassemble, arguments).exit_code == 0
    assert list(read_records(tmp_path / "ls.txt")) == list(dict(whole).items())
    assert "exists" in str(CliRunner().invoke(disassemble, arguments).exception)


def test_scores_count_edits_matches_and_the_end_of_each_text():
    from tunewright_trainables.models.disassembler.scoring import score

    true, written = (OUTPUT_CODEC.encode(texts, 5) for texts in (["ret", "push", "nop"], ["ret", "psh", ""]))
    scores = score(lambda *_: (written, 26.0), [(true, true)])
    assert scores == {"exact_match": 1 / 3, "character_error": 0.4, "loss": 2}


def test_it_beats_the_baseline_and_its_export_writes_what_was_scored(disassembler, tmp_path):
    import keras

    trainable = disassembler(MOVES, holdout=0.2, units=32, epochs=15, batch_size=16, learning_rate=0.02)
    evaluator = trainable.open(CPU)
    *_, last = evaluator.evaluate(Job({}, seed=0))
    assert set(last) <= set(trainable.metrics)
    assert last["exact_match"] > 0.5 and last["baseline_exact_match"] < 0.05
    assert last["character_error"] < last["baseline_character_error"] / 3
    assert last["loss"] < last["baseline_loss"] / 3
    evaluator.write_model({}, 0, tmp_path / "x86.keras")
    store, (fold,) = trainable.load(CPU)
    opcodes, texts = zip(*decoded(store.blocks(fold)), strict=True)
    padded = np.array([[*bytes.fromhex(opcode), -1] for opcode in opcodes])
    codes = keras.saving.load_model(tmp_path / "x86.keras")(padded).numpy()
    written = [bytes(row.tolist()).rstrip(b"\0").decode() for row in codes]
    assert np.mean(np.array(written) == texts) == last["exact_match"]
