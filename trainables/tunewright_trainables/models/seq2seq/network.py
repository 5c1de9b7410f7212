"""The encoder and the decoder. They use only Keras's own layers, so an export loads anywhere."""

import warnings

import keras
import tensorflow as tf

from tunewright_trainables.models.seq2seq.options import Hyperparameters
from tunewright_trainables.models.seq2seq.text import END, PADDING, RESERVED, START, UNKNOWN, Vocabulary

_CELLS = {"gru": (keras.layers.GRU, 1), "lstm": (keras.layers.LSTM, 2)}
# The encoder obeys its mask. Keras warns that it is not handed on, but here each layer is given it.
warnings.filterwarnings("ignore", "Layer '(bidirectional|forward|backward).* mask attached")


class Network:
    """`model` maps a source, and the target so far, to logits for the token after each of the target's."""

    def __init__(self, options: Hyperparameters, source: Vocabulary, target: Vocabulary) -> None:
        self._vocabularies = {"source": source, "target": target}
        self._encoder = _build_encoder(options, len(source.tokens))
        self._decoder = _build_decoder(options, len(target.tokens))
        inputs = [keras.Input((None,), dtype="int32") for _ in self._vocabularies]
        logits, *_ = self._decoder([inputs[1], *self._encoder(inputs[0])])
        self.model = keras.Model(inputs, logits, name="seq2seq")

    def translate(self, source: tf.Tensor, max_length: int) -> tf.Tensor:
        """The most likely token at each step, until every row has ended."""
        memory, present, *first_states = self._encoder(source)

        def unfinished(tokens: tf.Tensor, _: list[tf.Tensor]) -> tf.Tensor:
            ended = tf.reduce_all(tf.reduce_any(tf.equal(tokens, END), axis=1))
            return tf.logical_and(tf.logical_not(ended), tf.shape(tokens)[1] <= max_length)

        def step(tokens: tf.Tensor, states: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            logits, *states = self._decoder([tokens[:, -1:], memory, present, *states])
            return tf.concat([tokens, tf.argmax(logits, axis=-1, output_type=tf.int32)], axis=1), states

        start = tf.fill([tf.shape(source)[0], 1], START)
        shapes = (tf.TensorShape([None, None]), [state.shape for state in first_states])
        return tf.while_loop(unfinished, step, (start, first_states), shape_invariants=shapes)[0][:, 1:]

    def with_vocabularies(self) -> keras.Model:
        """Like `model`, with tokens as text. Its layers `SIDE_vocabulary` list them."""
        inputs, numbers = [], []
        for side, vocabulary in self._vocabularies.items():
            lookup = keras.layers.StringLookup(
                vocabulary=vocabulary.tokens,
                mask_token=RESERVED[PADDING],
                oov_token=RESERVED[UNKNOWN],
                name=f"{side}_vocabulary",
            )
            inputs.append(keras.Input((None,), dtype="string", name=side))
            numbers.append(lookup(inputs[-1]))
        return keras.Model(inputs, self.model(numbers))


def _build_encoder(options: Hyperparameters, token_count: int) -> keras.Model:
    """From tokens to the memory, which of its places hold a token, and the decoder's first states."""
    cell, states_per_layer = _CELLS[options.cell]
    tokens = keras.Input((None,), dtype="int32")
    present = keras.ops.not_equal(tokens, PADDING)
    memory = keras.layers.Embedding(token_count, options.embedding_size)(tokens)
    for _ in range(options.layers):
        layer = keras.layers.Bidirectional(cell(options.units, return_sequences=True, return_state=True))
        memory, *last_states = layer(keras.layers.Dropout(options.dropout)(memory), mask=present)
    summary = keras.layers.Concatenate()(last_states)
    states = [
        keras.layers.Dense(options.units, "tanh")(summary) for _ in range(options.layers * states_per_layer)
    ]
    return keras.Model(tokens, [keras.layers.Dense(options.units)(memory), present, *states], name="encoder")


def _build_decoder(options: Hyperparameters, token_count: int) -> keras.Model:
    """From tokens and the encoder's outputs to logits and new states, with Luong's global attention."""
    cell, states_per_layer = _CELLS[options.cell]
    tokens = keras.Input((None,), dtype="int32")
    memory, present = keras.Input((None, options.units)), keras.Input((None,), dtype="bool")
    query = keras.layers.Embedding(token_count, options.embedding_size)(tokens)
    states, new_states = [], []
    for _ in range(options.layers):
        states += [keras.Input((options.units,)) for _ in range(states_per_layer)]
        layer = cell(options.units, return_sequences=True, return_state=True)
        query = keras.layers.Dropout(options.dropout)(query)
        query, *last_states = layer(query, initial_state=states[-states_per_layer:])
        new_states += last_states
    context = keras.layers.Attention()([query, memory], mask=[None, present])
    attended = keras.layers.Dense(options.units, "tanh")(keras.layers.Concatenate()([query, context]))
    logits = keras.layers.Dense(token_count)(keras.layers.Dropout(options.dropout)(attended))
    return keras.Model([tokens, memory, present, *states], [logits, *new_states], name="decoder")
