"""The `joint` trainable on a worker: trains a model once, and serves it on each tiling that asks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Job, Metrics, Params
from tunewright.core.values import canonical
from tunewright_kernels.library.network import Layer, Weights
from tunewright_trainables.data.folds import Fold, fit_scaling
from tunewright_trainables.data.labelled import LabelledData
from tunewright_trainables.models.classifier import Hyperparameters
from tunewright_trainables.models.classifier_network import ClassifierEvaluator
from tunewright_trainables.models.dense import DenseLearner
from tunewright_trainables.models.joint.serving import Server
from tunewright_trainables.models.joint.space import layer_sizes

_CHECKED_ROWS = 1024
# Loading a checkpoint means tracing the model again, which takes longer than timing it.
_MODELS_IN_MEMORY = 32


@dataclass(frozen=True)
class _Trained:
    epochs: list[Metrics]
    weights: Weights
    keras_logits: np.ndarray
    reused: bool


def fused_weights(
    network: keras.Model, mean: np.ndarray, deviation: np.ndarray, classes: Sequence[str]
) -> Weights:
    """With the inputs' scale and each batch normalisation folded into the dense layers."""
    layers: list[Layer] = []
    for layer in network.layers:
        if isinstance(layer, keras.layers.Dense):
            weights, bias = layer.get_weights()
            layers.append(Layer(weights if layers else weights / deviation[:, None], bias, relu=False))
        elif isinstance(layer, keras.layers.BatchNormalization):
            gamma, beta, centre, variance = layer.get_weights()
            scale, dense = gamma / np.sqrt(variance + layer.epsilon), layers[-1]
            layers[-1] = Layer(dense.weights * scale, (dense.bias - centre) * scale + beta, relu=False)
        elif isinstance(layer, keras.layers.Activation):
            layers[-1] = replace(layers[-1], relu=layer.activation is keras.activations.relu)
    return Weights(mean, layers, classes)


class JointEvaluator(ClassifierEvaluator):
    def __init__(
        self,
        base: dict[str, Any],
        data: LabelledData,
        folds: Sequence[Fold],
        identity: str | None,
        server: Server,
    ) -> None:
        super().__init__(base, data, folds, identity)
        self._server = server
        # Training ends with the last fold's state in place.
        self._mean, self._deviation = fit_scaling(data.features, folds[-1])
        self._held_out = data.features[folds[-1].held_out[:_CHECKED_ROWS]]
        self._trained: dict[str, _Trained] = {}

    def describe_device(self) -> DeviceDescription:
        return self._server.description

    def learner(self, options: Hyperparameters) -> DenseLearner:
        self._latest = super().learner(options)
        return self._latest

    def evaluate(self, job: Job) -> Iterator[Metrics]:
        model, tiling = _split(job.params)
        options = self.options(model)
        widths = [len(self._mean), *options.hidden_layers, len(self.data.classes)]
        self._server.compile(widths, tiling)
        key = canonical([options.model_dump(mode="json"), job.seed])
        if trained := self._trained.pop(key, None):
            untold = trained.epochs
        else:
            # Early stopping needs a latency in every epoch, and the weights' values hardly change it.
            early = {"latency_ms": self._server.latency_ms(self._untrained(widths), tiling, self._held_out)}
            trained = yield from self._train(replace(job, params=model), early)
            untold = trained.epochs[-1:]
        self._trained[key] = replace(trained, reused=True)
        if len(self._trained) > _MODELS_IN_MEMORY:
            del self._trained[next(iter(self._trained))]
        served = {
            "logit_error": self._server.check(trained.weights, tiling, self._held_out, trained.keras_logits),
            "latency_ms": self._server.latency_ms(trained.weights, tiling, self._held_out),
            "reused": trained.reused,
        }
        for metrics in untold:
            yield metrics | served

    def final_network(self, params: Params, seed: int) -> tuple[keras.Model, np.ndarray, np.ndarray]:
        final = super().final_network(params, seed)
        self._exported = fused_weights(*final, self.data.classes)
        return final

    def write_model(self, params: Params, seed: int, path: Path) -> None:
        model, tiling = _split(params)
        super().write_model(model, seed, path)
        self._exported.add_to(path, tiling)

    def _train(self, job: Job, early: Metrics) -> Generator[Metrics, None, _Trained]:
        """Yields all epochs but the last, which waits for the check."""
        options = self.options(job.params)
        checkpoint = self.checkpoint(options, job.seed)
        saved = checkpoint.load() if checkpoint else None
        reused = saved is not None and len(saved.history) == options.epochs
        epochs: list[Metrics] = []
        coming = super().evaluate(job)
        assert isinstance(coming, Generator)
        with closing(coming):
            for metrics in coming:
                epochs.append(metrics)
                if len(epochs) < options.epochs:
                    yield metrics | early
        network = self._latest.trained_model()
        logits = np.asarray(network((self._held_out - self._mean) / self._deviation, training=False))
        weights = fused_weights(network, self._mean, self._deviation, self.data.classes)
        return _Trained(epochs, weights, logits, reused)

    def _untrained(self, widths: list[int]) -> Weights:
        layers = [
            Layer(np.zeros((sizes["k"], sizes["n"]), np.float32), np.zeros(sizes["n"], np.float32), True)
            for sizes in layer_sizes(1, widths)
        ]
        return Weights(self._mean, layers, self.data.classes)


def _split(params: Params) -> tuple[Params, Params]:
    """The model's parameters, and the tiling."""
    model = {name: value for name, value in params.items() if name in Hyperparameters.model_fields}
    return model, {name: value for name, value in params.items() if name not in model}
