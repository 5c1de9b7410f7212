"""The recurrent network, and the graphs that train it, score it and draw text from it."""

import keras
import tensorflow as tf

from tunewright_trainables.models.language_model.text import PADDING
from tunewright_trainables.models.language_model.trainable import Hyperparameters

_CELLS = {"lstm": keras.layers.LSTM, "gru": keras.layers.GRU, "rnn": keras.layers.SimpleRNN}
_LARGEST_GRADIENT = 5.0
States = list[tf.Tensor]


class Network:
    """`model` maps token numbers to the logits of each next token. `advance` also carries the state."""

    def __init__(self, options: Hyperparameters, vocabulary_size: int) -> None:
        self._size = options.layer_size
        self._states_per_layer = 2 if options.cell == "lstm" else 1
        # Keras's own start is so small that the network spends its first epochs on tokens' frequencies.
        start = keras.initializers.RandomNormal(stddev=1.0)
        self._embedding = keras.layers.Embedding(vocabulary_size, options.embedding_size, start)
        self._layers = [
            (
                _CELLS[options.cell](options.layer_size, return_sequences=True, return_state=True),
                keras.layers.Dropout(options.dropout),
            )
            for _ in range(options.layers)
        ]
        self._logits = keras.layers.Dense(vocabulary_size)
        tokens = keras.Input([None], dtype="int32", name="tokens")
        self.model = keras.Model(tokens, self.advance(tokens, [])[0], name="language_model")

    def advance(self, tokens: tf.Tensor, states: States, training: bool = False) -> tuple[tf.Tensor, States]:
        # A flag given to a symbolic call would be saved in the model, and turn its dropout off for good.
        mode = {"training": True} if training else {}
        values, new_states = self._embedding(tokens), []
        for index, (layer, dropout) in enumerate(self._layers):
            own = states[index * self._states_per_layer : (index + 1) * self._states_per_layer]
            values, *last = layer(values, initial_state=own or None)
            values = dropout(values, **mode)
            new_states += last
        return self._logits(values), new_states

    def blank_states(self, lanes: int) -> States:
        return [tf.zeros([lanes, self._size]) for _ in range(len(self._layers) * self._states_per_layer)]

    def read(self, inputs: tf.Tensor, targets: tf.Tensor, optimizer: keras.Optimizer | None) -> tf.Tensor:
        """The summed cost in nats of all the windows. With an optimizer, it learns after each."""

        def step(index: tf.Tensor, states: States, total: tf.Tensor) -> tuple[tf.Tensor, States, tf.Tensor]:
            wanted = targets[index]
            with tf.GradientTape() as tape:
                logits, states = self.advance(inputs[index], states, training=optimizer is not None)
                costs = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(wanted, 0), logits)
                cost = tf.reduce_sum(costs * tf.cast(tf.not_equal(wanted, PADDING), costs.dtype))
                loss = cost / tf.cast(tf.size(wanted), tf.float32)
            if optimizer is not None:
                weights = self.model.trainable_variables
                gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, weights)]
                optimizer.apply(tf.clip_by_global_norm(gradients, _LARGEST_GRADIENT)[0], weights)
            return index + 1, states, total + tf.cast(cost, tf.float64)

        start = (0, self.blank_states(inputs.shape[1]), tf.zeros([], tf.float64))
        steps = tf.shape(inputs)[0]
        return tf.while_loop(lambda index, *_: index < steps, step, start, parallel_iterations=1)[2]

    def draw(self, prompts: tf.Tensor, length: int, temperature: float) -> tf.Tensor:
        """`length` more tokens for each row of `prompts`."""

        def step(index: tf.Tensor, logits: tf.Tensor, states: States, drawn: tf.TensorArray) -> tuple:
            tokens = tf.random.stateless_categorical(logits / temperature, 1, [0, index], tf.int32)
            logits, states = self.advance(tokens, states)
            return index + 1, logits[:, -1], states, drawn.write(index, tokens[:, 0])

        logits, states = self.advance(prompts, self.blank_states(prompts.shape[0]))
        start = (0, logits[:, -1], states, tf.TensorArray(tf.int32, length))
        return tf.transpose(tf.while_loop(lambda index, *_: index < length, step, start)[3].stack())
