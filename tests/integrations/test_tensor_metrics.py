"""A tensor with one element is a metric."""

import pytest

from tunewright.core.metrics import as_metrics


def test_pytorch():
    torch = pytest.importorskip("torch")
    two = 2 * torch.ones(1, 1, requires_grad=True)
    for value in (two, two.bfloat16(), torch.nn.Parameter(two), torch.tensor(2), two.detach().to_sparse()):
        assert as_metrics(value) == {"value": 2}


def test_tensorflow_and_keras():
    tf, keras = pytest.importorskip("tensorflow"), pytest.importorskip("keras")
    mean = keras.metrics.Mean()
    mean.update_state([1.0, 3.0])
    halves = (tf.constant(2, tf.bfloat16), tf.constant([2], tf.bfloat16))
    for value in (*halves, tf.Variable([[2.0]]), keras.Variable([2.0]), mean.result()):
        assert as_metrics(value) == {"value": 2}
    assert "abc" in as_metrics({"name": tf.constant("abc")})["name"]
