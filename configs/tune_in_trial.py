"""A model of your own, whose trial also tunes the kernel that would serve it."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score

import tunewright


def score(config):
    """A random ReLU layer, and a linear classifier on top."""
    features, labels = load_digits(return_X_y=True)
    inputs, width = features.shape[1], config["width"]
    projection = np.random.default_rng(0).normal(size=(inputs, width)) / inputs
    hidden = np.maximum(features @ projection, 0)
    accuracy = cross_val_score(RidgeClassifier(config["alpha"]), hidden, labels, cv=3).mean()

    # Tuned once for each width: trials that differ only in `alpha` get the same answer at once.
    layer = tunewright.tune_kernel("gemm", m=config["rows"], n=width, k=inputs, relu=True, budget=6)
    return {"accuracy": accuracy, "layer_ms": layer["time_ms"], "tiling": layer["params"]}
