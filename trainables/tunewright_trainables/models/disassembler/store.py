"""Encoded records on disk, read a block at a time.

They are sorted by a hash of their text. That shuffles them and puts equal texts side by side, so a
fold is a range of rows, and no list of its rows is ever held.
"""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tunewright_trainables.data.records import distinct, read_records, scratch_database

BLOCK_RECORDS = 1024
Block = tuple[NDArray[np.uint8], NDArray[np.uint8]]


class Codec:
    """Numbers the characters of an alphabet from 1. 0 ends a text and pads it."""

    def __init__(self, alphabet: str) -> None:
        self._alphabet = alphabet
        self.size = len(alphabet) + 1
        self._codes = np.zeros(128, np.uint8)
        self._codes[list(alphabet.encode())] = range(1, self.size)

    def encode(self, texts: Sequence[str], width: int) -> NDArray[np.uint8]:
        return self._codes[np.array(texts, f"S{width}").view(np.uint8).reshape(len(texts), width)]

    def decode(self, codes: Iterable[int]) -> str:
        return "".join(f"\0{self._alphabet}"[code] for code in codes).partition("\0")[0]


# Digits and not bytes, because the text repeats an operand's digits, which attention can then copy.
INPUT_CODEC = Codec("0123456789abcdef")
OUTPUT_CODEC = Codec("".join(map(chr, range(ord(" "), ord("~") + 1))))


def write_store(folder: Path, sources: Sequence[Path], max_records: int | None, seed: int) -> None:
    records = distinct(itertools.chain.from_iterable(map(read_records, sources)), max_records)
    with scratch_database() as database, (folder / "rows").open("wb") as file:
        database.execute("CREATE TABLE records (hash BLOB, opcode TEXT, text TEXT)")
        database.executemany(
            "INSERT INTO records VALUES (?, ?, ?)",
            ((hashlib.sha256(f"{seed}|{text}".encode()).digest(), opcode, text) for opcode, text in records),
        )
        # One more than the longest text, for its end.
        count, opcode_width, text_width = database.execute(
            "SELECT count(*), ifnull(max(length(opcode)), 0), ifnull(max(length(text)), 0) + 1 FROM records"
        ).fetchone()
        ordered = database.execute("SELECT opcode, text FROM records ORDER BY hash, opcode")
        while block := ordered.fetchmany(BLOCK_RECORDS):
            opcodes, texts = zip(*block, strict=True)
            rows = [INPUT_CODEC.encode(opcodes, opcode_width), OUTPUT_CODEC.encode(texts, text_width)]
            file.write(np.hstack(rows).tobytes())
    (folder / "shape.json").write_text(json.dumps([count, opcode_width, text_width]))


class Store:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "rows"
        self.count, self.opcode_width, self.text_width = json.loads((folder / "shape.json").read_text())

    def read(self, rows: range) -> Block:
        width = self.opcode_width + self.text_width
        block = np.fromfile(self._path, np.uint8, len(rows) * width, offset=rows.start * width)
        block = block.reshape(len(rows), width)
        return block[:, : self.opcode_width], block[:, self.opcode_width :]

    def cut(self, share: float) -> int:
        """The row after that share of the records, moved on until it parts no equal texts."""
        row = round(share * self.count)
        while 0 < row < self.count and np.array_equal(*self.read(range(row - 1, row + 1))[1]):
            row += 1
        return row

    def blocks(self, rows: range) -> Iterator[Block]:
        return (
            self.read(rows[start : start + BLOCK_RECORDS]) for start in range(0, len(rows), BLOCK_RECORDS)
        )

    def training_blocks(self, held_out: range) -> Iterator[Block]:
        return itertools.chain(
            self.blocks(range(held_out.start)), self.blocks(range(held_out.stop, self.count))
        )

    def training_batches(self, held_out: range, size: int, rng: np.random.Generator) -> Iterator[Block]:
        """Every record outside `held_out` once, with the blocks shuffled, and the records within each."""
        rows = self.count - len(held_out)
        step = size * max(1, BLOCK_RECORDS // size)
        for start in step * rng.permutation(-(-rows // step)):
            stop = min(start + step, rows)
            before = self.read(range(start, min(stop, held_out.start)))
            after = self.read(range(max(start, held_out.start) + len(held_out), stop + len(held_out)))
            opcodes, texts = map(np.vstack, zip(before, after, strict=True))
            for batch in np.split(rng.permutation(len(texts)), range(size, len(texts), size)):
                yield opcodes[batch], texts[batch]
