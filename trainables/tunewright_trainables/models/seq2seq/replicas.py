"""Copies of a model on several devices, each of which takes a part of every batch."""

import contextlib
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tunewright.core.trainable import Placement
from tunewright_trainables.models.seq2seq.options import MAX_REPLICAS
from tunewright_trainables.models.seq2seq.text import PADDING, START

TOKENS = tf.TensorSpec([None, None], tf.int32)


def make_room_for_replicas(placement: Placement) -> None:
    # Once TensorFlow has run anything these are fixed, which in a worker's fresh process it has not.
    with contextlib.suppress(RuntimeError):
        if placement.gpus > 1:
            tf.config.threading.set_inter_op_parallelism_threads(int(placement.gpus))
        elif placement.device_type == "cpu":
            parts = [tf.config.LogicalDeviceConfiguration()] * MAX_REPLICAS
            tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)


def devices() -> list[str]:
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return [device.name for device in found]


def inputs_for(source: tf.Tensor, target: tf.Tensor) -> list[tf.Tensor]:
    """Each target token is predicted from the right ones before it."""
    return [source, tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=START)]


def summed_loss(target: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(target, logits)
    return tf.reduce_sum(losses * tf.cast(tf.not_equal(target, PADDING), losses.dtype))


def training_step(
    model: keras.Model, optimizer: keras.Optimizer, count: int
) -> Callable[[np.ndarray, np.ndarray], float]:
    """One update on the mean loss of a batch's tokens, which is the same for any `count` of replicas."""

    def step(source: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        token_count = tf.math.count_nonzero(target, dtype=tf.float32)
        seeds = [variable.value.read_value() for variable in model.non_trainable_variables]
        losses, gradients = [], []
        for replica, device in enumerate(devices()[:count]):
            # With fewer rows than replicas, the spare ones get a row that does not count.
            first = tf.minimum(replica, tf.shape(source)[0] - 1)
            share = tf.cast(tf.equal(first, replica), tf.float32) / token_count
            part = source[first::count], target[first::count]
            with tf.device(device):
                # Copied once, or the recurrent loops would fetch them at every token.
                weights = [tf.identity(variable.value) for variable in model.trainable_variables]
                with tf.GradientTape() as tape:
                    tape.watch(weights)
                    logits, seeds = model.stateless_call(weights, seeds, inputs_for(*part), training=True)
                    losses.append(share * summed_loss(part[1], logits))
                gradients.append(list(map(tf.convert_to_tensor, tape.gradient(losses[-1], weights))))
        for variable, seed in zip(model.non_trainable_variables, seeds, strict=True):
            variable.assign(seed)
        optimizer.apply([tf.add_n(each) for each in zip(*gradients, strict=True)], model.trainable_variables)
        return tf.add_n(losses)

    graph = tf.function(step, autograph=False).get_concrete_function(TOKENS, TOKENS)
    return lambda source, target: float(graph(tf.constant(source), tf.constant(target)))
