"""Turns opcodes and assembly text into the numbers that the network reads and writes."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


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
