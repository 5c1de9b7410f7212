"""Epochs for a training loop in plain PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from tunewright.callbacks.fit import Fit, report
from tunewright.core.errors import InputError

Reporter = Callable[[Mapping[str, Any]], None]


def torch_epochs(count: int, model: Any, *others: Any, save: bool = True) -> Iterator[tuple[int, Reporter]]:
    """Like `range(count)`, and with each epoch a function that reports its dict of metrics.

    With `save`, it goes on from its checkpoint, and leaves the model's weights as `model.pt`.
    `others` are what else has a `state_dict` to keep, such as the optimizer and a scheduler.
    """
    fit, parts, done = Fit("checkpoint.pt", save), (model, *others), 0
    for part in parts:
        if not hasattr(part, "state_dict"):
            raise InputError(f"`torch_epochs` cannot save a {type(part).__name__}, which has no `state_dict`")

    def restore(path: Path) -> None:
        nonlocal done
        done, random_state, states = torch.load(path, map_location="cpu", weights_only=False)
        torch.set_rng_state(random_state)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    def write(path: Path) -> None:
        torch.save((done, torch.get_rng_state(), [part.state_dict() for part in parts]), path)

    def write_model(path: Path) -> None:
        torch.save(model.state_dict(), path)

    def report_epoch(metrics: Mapping[str, Any]) -> None:
        report(done + 1, metrics if isinstance(metrics, Mapping) else {"value": metrics})

    fit.go_on(restore)
    while done < count:
        try:
            yield done, report_epoch
        except GeneratorExit:  # the loop was left, as by `break`
            # It may have been by an error, so the checkpoint stays.
            fit.save_model("model.pt", write_model)
            raise
        if (done := done + 1) < count:
            fit.save_checkpoint(write)
    fit.finish("model.pt", write_model)
