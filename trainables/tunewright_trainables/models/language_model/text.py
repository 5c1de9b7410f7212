"""What a fold trains on and is scored on, as streams of tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tunewright_trainables.corpus.definitions import fingerprint, phrases, split_definitions
from tunewright_trainables.corpus.vocabulary import Vocabulary

# Every definition ends in it, so it is also what the model sees before the first.
START = "\n"
PADDING = -1
# A held-out definition with more of its phrases in training than this is an edited copy.
_MAX_SHARED = 0.5


@dataclass(frozen=True)
class FoldText:
    """Definitions, each once: what a held-out file shares with a training file is not scored."""

    training: list[str]
    held_out: list[str]

    @classmethod
    def of(cls, texts: Sequence[str], training: Iterable[int], held_out: Iterable[int]) -> Self:
        seen: set[str] = set()

        def unseen(files: Iterable[int]) -> list[str]:
            definitions = []
            for file in files:
                for definition in split_definitions(texts[file]):
                    if (key := fingerprint(definition)) not in seen:
                        seen.add(key)
                        definitions.append(definition)
            return definitions

        learnt = unseen(training)
        known = set().union(*map(phrases, learnt))

        def is_new(definition: str) -> bool:
            own = phrases(definition)
            return len(own & known) <= _MAX_SHARED * len(own)

        return cls(learnt, list(filter(is_new, unseen(held_out))))

    def baseline_bits_per_character(self) -> float:
        """The cost of the held-out text, knowing only how often each character occurs in training."""
        vocabulary = Vocabulary.of("char", [*self.training, *self.held_out])
        counts = np.bincount(vocabulary.encode("".join(self.training)), minlength=len(vocabulary)) + 1
        return float(-np.log2(counts / counts.sum())[vocabulary.encode("".join(self.held_out))].mean())


def windows(
    tokens: NDArray[np.int32], start: int, lanes: int, length: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Inputs and targets as [step, lane, position], with every token a target once.

    A lane's window goes on where its last one ended, so that the network's state can be carried over.
    """
    lane_length = -(-len(tokens) // lanes)
    steps = -(-lane_length // length)

    def arrange(stream: NDArray[np.int32], filler: int) -> NDArray[np.int32]:
        rows = np.pad(stream, (0, lanes * lane_length - len(stream)), constant_values=filler).reshape(
            lanes, -1
        )
        rows = np.pad(rows, ((0, 0), (0, steps * length - lane_length)), constant_values=filler)
        return rows.reshape(lanes, steps, length).swapaxes(0, 1)

    return arrange(np.insert(tokens[:-1], 0, start), start), arrange(tokens, PADDING)
