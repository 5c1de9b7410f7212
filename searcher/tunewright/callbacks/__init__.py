"""Reports a framework's epochs to the running trial. A framework is imported only with its callback."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tunewright.callbacks.for_keras import KerasCallback
    from tunewright.callbacks.for_lightgbm import LightGBMCallback
    from tunewright.callbacks.for_lightning import LightningCallback
    from tunewright.callbacks.for_torch import torch_epochs
    from tunewright.callbacks.for_xgboost import XGBoostCallback

__all__ = ["KerasCallback", "LightGBMCallback", "LightningCallback", "XGBoostCallback", "torch_epochs"]

_HOMES = {
    "KerasCallback": "for_keras",
    "LightGBMCallback": "for_lightgbm",
    "LightningCallback": "for_lightning",
    "XGBoostCallback": "for_xgboost",
    "torch_epochs": "for_torch",
}


def _load(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}; it has {', '.join(__all__)}")


if not TYPE_CHECKING:
    __getattr__ = _load
