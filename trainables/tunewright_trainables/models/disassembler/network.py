"""The disassembler's encoder and decoder, of Keras's own layers only, so that an export loads anywhere."""

import warnings

import keras
import tensorflow as tf
from keras import layers, ops

from tunewright_trainables.models.disassembler.store import INPUT_CODEC, OUTPUT_CODEC
from tunewright_trainables.models.disassembler.trainable import Hyperparameters

_CELLS = {"gru": layers.GRU, "lstm": layers.LSTM, "rnn": layers.SimpleRNN}
# Keras's recurrent layers obey a mask, and warn that they do not pass it on. Attention makes its own.
warnings.filterwarnings("ignore", r"Layer '(bidirectional|forward_|backward_).* mask attached")


class Network:
    """The encoder reads the opcode both ways. The decoder writes characters, attending to its digits."""

    def __init__(self, options: Hyperparameters) -> None:
        self._encoder = _build_encoder(options)
        self._decoder = _build_decoder(options, state_count=len(self._encoder.outputs) - 1)
        opcodes, previous = (keras.Input((None,), dtype="int32") for _ in range(2))
        # The logits of each character, given the true ones before it.
        logits = self._decoder([previous, opcodes, *self._encoder(opcodes)])[0]
        self.model = keras.Model([opcodes, previous], logits)

    def translate(self, opcodes: tf.Tensor, width: int) -> tf.Tensor:
        """The likeliest character each time, given its own earlier ones; 0 from a text's end on."""

        def unfinished(texts: tf.Tensor, _: list[tf.Tensor]) -> tf.Tensor:
            return (tf.shape(texts)[1] == 1) | tf.reduce_any(texts[:, -1] > 0)

        def write(texts: tf.Tensor, state: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            logits, *state = self._decoder([texts[:, -1:], opcodes, memory, *state])
            going = (tf.shape(texts)[1] == 1) | (texts[:, -1:] > 0)
            return tf.concat([texts, tf.where(going, tf.argmax(logits, -1, tf.int32), 0)], 1), state

        memory, *state = self._encoder(opcodes)
        texts, _ = tf.while_loop(
            unfinished,
            write,
            (tf.zeros_like(opcodes[:, :1]), state),
            shape_invariants=(tf.TensorShape([None, None]), [part.shape for part in state]),
            maximum_iterations=width,
        )
        return texts[:, 1:]

    def translator(self, width: int) -> keras.Model:
        """`translate` unrolled, from an opcode's bytes (padded with -1) to ASCII codes (padded with 0)."""
        code = keras.Input((None,), dtype="int32")
        byte = ops.expand_dims(code, -1)
        digits = ops.concatenate([ops.floor_divide(byte, 16), ops.mod(byte, 16)], -1)
        opcodes = layers.Reshape((-1,))(ops.where(ops.less(byte, 0), 0, digits + 1))
        memory, *state = self._encoder(opcodes)
        written = [ops.zeros_like(code[:, :1])]
        for _ in range(width):
            logits, *state = self._decoder([written[-1], opcodes, memory, *state])
            written.append(ops.argmax(logits, -1))
        texts = ops.concatenate(written[1:], 1)
        ended = ops.cumsum(ops.cast(ops.equal(texts, 0), "int32"), 1)
        return keras.Model(
            code, ops.where(ops.greater(ended, 0), 0, texts + (ord(OUTPUT_CODEC.decode([1])) - 1))
        )


def _build_encoder(options: Hyperparameters) -> keras.Model:
    opcodes = keras.Input((None,), dtype="int32")
    digits = layers.Embedding(INPUT_CODEC.size, options.embedding_size, embeddings_initializer=_unit_normal())
    cell = _CELLS[options.cell](options.units, return_sequences=True, return_state=True)
    memory, *ends = layers.Bidirectional(cell, merge_mode="sum")(
        digits(opcodes), mask=ops.greater(opcodes, 0)
    )
    half = len(ends) // 2
    state = [forward + backward for forward, backward in zip(ends[:half], ends[half:], strict=True)]
    return keras.Model(opcodes, [layers.Dense(options.units)(memory), *state])


def _build_decoder(options: Hyperparameters, state_count: int) -> keras.Model:
    previous, opcodes = (keras.Input((None,), dtype="int32") for _ in range(2))
    memory = keras.Input((None, options.units))
    state = [keras.Input((options.units,)) for _ in range(state_count)]
    embed = layers.Embedding(OUTPUT_CODEC.size, options.embedding_size, embeddings_initializer=_unit_normal())
    cell = _CELLS[options.cell](options.units, return_sequences=True, return_state=True)
    queries, *next_state = cell(embed(previous), initial_state=state)
    padding = ops.expand_dims(ops.cast(ops.equal(opcodes, 0), "float32"), 1)
    attention = ops.softmax(ops.matmul(queries, ops.swapaxes(memory, 1, 2)) - 1e9 * padding)
    mixed = ops.concatenate([queries, ops.matmul(attention, memory)], -1)
    hidden = layers.Dropout(options.dropout)(layers.Dense(options.units, activation="tanh")(mixed))
    logits = layers.Dense(OUTPUT_CODEC.size)(hidden)
    return keras.Model([previous, opcodes, memory, *state], [logits, *next_state])


def _unit_normal() -> keras.Initializer:
    # Keras starts embeddings within 0.05, which leaves a recurrent layer next to nothing to read.
    return keras.initializers.RandomNormal(stddev=1.0)
