"""Keras models. A trainable here imports TensorFlow only when a worker opens it."""
