"""Scores written texts against the true ones, a block at a time."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tunewright.core.trial import Metrics
from tunewright_trainables.models.disassembler.store import OUTPUT_CODEC, Block, Store

# From opcodes and true texts to the texts written and the summed loss.
Predictor = Callable[[NDArray[np.uint8], NDArray[np.uint8]], tuple[NDArray[np.integer], float]]


def score(predict: Predictor, blocks: Iterable[Block]) -> Metrics:
    totals: Counter[str] = Counter()
    total_loss = 0.0
    for opcodes, texts in blocks:
        written, loss = predict(opcodes, texts)
        sparse = [tf.sparse.from_dense(np.asarray(codes, np.int32)) for codes in (written, texts)]
        edits = tf.edit_distance(*sparse, normalize=False).numpy()
        total_loss += float(loss)
        totals.update(
            records=len(texts),
            characters=int(np.count_nonzero(texts)),
            edits=int(edits.sum()),
            matches=int((edits == 0).sum()),
        )
    return {
        "exact_match": totals["matches"] / totals["records"],
        "character_error": totals["edits"] / totals["characters"],
        "loss": total_loss / (totals["characters"] + totals["records"]),
    }


def score_baseline(store: Store, held_out: range) -> Metrics:
    """Ignores the opcode: it knows how often each character is at each position of the training texts."""
    counts = np.ones((store.text_width, OUTPUT_CODEC.size))
    for _, texts in store.training_blocks(held_out):
        np.add.at(counts, _characters(texts), 1)
    costs = -np.log(counts / counts.sum(axis=1, keepdims=True))
    commonest = counts.argmax(axis=1)
    commonest *= np.cumprod(commonest > 0)

    def predict(_: NDArray[np.uint8], texts: NDArray[np.uint8]) -> tuple[NDArray[np.integer], float]:
        return np.tile(commonest, (len(texts), 1)), costs[_characters(texts)].sum()

    return {f"baseline_{name}": value for name, value in score(predict, store.blocks(held_out)).items()}


def _characters(texts: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
    """The position and code of each character, and of each text's end."""
    rows, positions = np.nonzero(np.arange(texts.shape[1]) <= np.count_nonzero(texts, axis=1)[:, None])
    return positions, texts[rows, positions]
