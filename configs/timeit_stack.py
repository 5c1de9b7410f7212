"""The functions of timeit_stack.yaml: three ways to make one matrix of a list of vectors."""

import numpy as np
import tensorflow as tf

METHODS = {
    "stack": tf.stack,
    "concat": lambda rows: tf.reshape(tf.concat(rows, axis=0), [len(rows), -1]),
    "convert_to_tensor": tf.convert_to_tensor,
}


def make_rows(config):
    matrix = np.random.default_rng(0).random((config["rows"], config["columns"]), np.float32)
    method, rows = METHODS[config["method"]], [tf.constant(row) for row in matrix]
    np.testing.assert_array_equal(method(rows), matrix)
    return method, rows


def join(prepared):
    method, rows = prepared
    return method(rows)
