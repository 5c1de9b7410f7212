"""Turns source into token numbers and back."""

import re
import string
from collections.abc import Iterable, Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

VocabularyKind = Literal["char", "greedy"]

_WORDS = """
    __kernel __global __local __constant __private __read_only __write_only __attribute__
    kernel global local constant private read_only write_only const restrict volatile static inline
    if else for while do switch case default break continue return sizeof struct union enum typedef
    true false void bool half short ushort long ulong signed unsigned size_t
    image2d_t image3d_t sampler_t read_imagef read_imagei read_imageui write_imagef write_imagei
    write_imageui get_image_width get_image_height get_image_depth
    get_global_id get_global_size get_local_id get_local_size get_group_id get_num_groups
    barrier mem_fence CLK_LOCAL_MEM_FENCE CLK_GLOBAL_MEM_FENCE CLK_NORMALIZED_COORDS_FALSE
    CLK_NORMALIZED_COORDS_TRUE CLK_ADDRESS_CLAMP CLK_ADDRESS_CLAMP_TO_EDGE CLK_FILTER_NEAREST
    CLK_FILTER_LINEAR atomic_add atomic_inc atomic_cmpxchg vload vstore convert_
    abs fabs min max fmin fmax clamp floor ceil round sqrt rsqrt exp log pow sin cos tan
    mad fma dot length select
"""
_VECTORS = [
    f"{base}{width}"
    for base in ("char", "uchar", "int", "uint", "float", "double")
    for width in ("", 2, 3, 4)
]
OPENCL_WORDS = frozenset([*_WORDS.split(), *_VECTORS])
_PUNCTUATION = ("==", "!=", "<=", ">=", "&&", "||", "<<", ">>", "++", "--", "->", "+=", "-=", "*=", "/=")
_LAYOUT = (", ", " = ", ";\n", ");\n", "];\n", "{\n", "}\n")
_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " \n"


class Vocabulary:
    """Always takes the longest token that fits, so that a text has one encoding."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._numbers = {token: number for number, token in enumerate(tokens)}
        longest_first = sorted((token for token in tokens if len(token) > 1), key=len, reverse=True)
        self._token = re.compile("|".join([*map(re.escape, longest_first), "."]), re.DOTALL)

    @classmethod
    def of(cls, kind: VocabularyKind, texts: Iterable[str]) -> Self:
        """Every character has a token. The longer ones are fixed, so none is learnt from held-out text."""
        characters = sorted(set(_ALPHABET).union(*texts))
        return cls(
            characters + (sorted([*OPENCL_WORDS, *_PUNCTUATION, *_LAYOUT]) if kind == "greedy" else [])
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> NDArray[np.int32]:
        return np.array([self._numbers[token] for token in self._token.findall(text)], np.int32)

    def decode(self, numbers: Iterable[int]) -> str:
        return "".join(self.tokens[number] for number in numbers)
