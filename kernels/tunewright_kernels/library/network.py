"""A dense classifier that runs on the GEMM kernels, and the file that holds one."""

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from ..backends.device import Device
from ..backends.discovery import open_device
from ..errors import KernelError
from ..profiles import Entry, ProfileSet
from . import Library

_FOLDER = "network/"


class _Header(BaseModel):
    format: Literal["tunewright-network"]
    version: Literal[1]
    classes: list[str]
    relu: list[bool]
    tiling: dict[str, Any]


@dataclass(frozen=True)
class Layer:
    """`inputs @ weights + bias`, then ReLU if asked: one GEMM."""

    weights: np.ndarray
    bias: np.ndarray
    relu: bool


@dataclass(frozen=True)
class Weights:
    """A trained network in float32. `mean` is subtracted from the features first."""

    mean: np.ndarray
    layers: Sequence[Layer]
    classes: Sequence[str]

    def __post_init__(self) -> None:
        shape = self.mean.shape
        for number, layer in enumerate(self.layers):
            if layer.weights.ndim != 2 or layer.weights.shape != (*shape, *layer.bias.shape):
                raise ValueError(f"layer {number} does not fit its inputs and its bias")
            shape = layer.bias.shape
        if not self.layers or shape != (len(self.classes),):
            raise ValueError("the last layer needs one output for each class")

    def add_to(self, path: Path, tiling: Mapping[str, Any]) -> None:
        """Adds its arrays to a ZIP archive, such as a .keras file, or makes one."""
        header = _Header(
            format="tunewright-network",
            version=1,
            classes=list(self.classes),
            relu=[layer.relu for layer in self.layers],
            tiling=dict(tiling),
        )
        arrays: dict[str, Any] = {"header": header.model_dump_json(), "mean": self.mean}
        for number, layer in enumerate(self.layers):
            arrays |= {f"weights_{number}": layer.weights, f"bias_{number}": layer.bias}
        with zipfile.ZipFile(path, "a") as archive:
            for name, array in arrays.items():
                with archive.open(f"{_FOLDER}{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)


def read_network(path: str | os.PathLike[str]) -> tuple[Weights, dict[str, Any]]:
    """The weights and the tiling in a file."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            stored = {
                name.removeprefix(_FOLDER): archive[name] for name in archive if name.startswith(_FOLDER)
            }
        header = _Header.model_validate_json(str(stored.pop("header")))
        arrays = {name: np.asarray(array, np.float32) for name, array in stored.items()}
        layers = [
            Layer(arrays[f"weights_{number}"], arrays[f"bias_{number}"], relu)
            for number, relu in enumerate(header.relu)
        ]
        return Weights(arrays["mean"], layers, header.classes), header.tiling
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise KernelError(
            f"{path} cannot be read as a network ({error}); "
            "give the .keras file that `tunewright export --format model` writes for `joint`"
        ) from None


class Network:
    """Keeps its weights on one device. Threads may share it."""

    def __init__(self, weights: Weights, tiling: Mapping[str, Any] | None, device: Device) -> None:
        """Without a tiling, or where it cannot run, it warns and uses untuned defaults."""
        self.classes = list(weights.classes)
        self.tiling = tiling
        place: dict[str, Any] = {"device_kind": device.info.kind, "operation": "gemm_nn", "dtype": "float32"}
        entries = [Entry(**place, size_names=("m", "n", "k"), profiles=[dict(tiling)])] if tiling else []
        self._library = library = Library(ProfileSet(entries), device)
        self._mean = weights.mean
        self._layers = [
            (library.to_device(layer.weights), library.to_device(layer.bias), layer.relu)
            for layer in weights.layers
        ]

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str | Device | None = None) -> Self:
        """`device` is as for `Library.load`."""
        weights, tiling = read_network(path)
        device = device if isinstance(device, Device) else open_device(device)
        # A CPU's tiling would run on a GPU, and the reverse, but far slower than the default.
        suits = (tiling.get("family") == "vector") == (device.info.type == "cpu")
        return cls(weights, tiling if suits else None, device)

    def logits(self, features: ArrayLike) -> np.ndarray:
        """A row of scores, one for each of `classes`, for each row of unscaled features."""
        rows = np.asarray(features, np.float32)
        if rows.shape[1:] != self._mean.shape:
            raise ValueError(f"the features must have the shape (rows, {len(self._mean)}); got {rows.shape}")
        values = self._library.to_device(rows - self._mean)
        for weights, bias, relu in self._layers:
            values = self._library.gemm(values, weights, bias=bias, relu=relu)
        return values.to_numpy()

    def predict(self, features: ArrayLike) -> list[str]:
        """The likeliest class of each row."""
        return [self.classes[index] for index in self.logits(features).argmax(axis=1)]
