"""Turns the GPUs that Ray gave an actor into what its worker sees and opens."""

import os
from dataclasses import replace

import ray
from ray._private.accelerators import get_accelerator_manager_for_resource

from tunewright.core.trainable import DeviceWish, Placement
from tunewright.executors.machine import Machine, survey
from tunewright.executors.visibility import VARIABLES, listed_entries, showing_only


class HeldGpus:
    """Ray sets one vendor's variable, and for AMD not the one that OpenCL reads."""

    def __init__(self) -> None:
        self.ids = sorted(map(str, ray.get_gpu_ids()))
        self._given = ray._private.worker.global_worker.original_visible_accelerator_ids.get("GPU")
        manager = get_accelerator_manager_for_resource("GPU")
        variable = manager and manager.get_visible_accelerator_ids_env_var()
        # What undoes Ray's own change.
        self._undo: dict[str, str | None] = {}
        if variable and self.ids:
            self._undo[variable] = None if self._given is None else ",".join(self._given)
        self._nodes_variables = {
            name: value for name, value in {**os.environ, **self._undo}.items() if value is not None
        }

    def environment(self) -> dict[str, str]:
        if not self.ids:
            return {}
        # Where its GPUs were declared by hand, Ray does not know their vendor.
        return showing_only({vendor: self._entries(vendor) for vendor in VARIABLES})

    def placed(self, placement: Placement, wish: DeviceWish | None) -> Placement | None:
        """With the device to open. None if the wish is for other GPUs of this node. Raises NoSuchDevice."""
        if wish is None or not (self.ids or wish.choice):
            return placement
        machine = Machine(survey(self._undo), self._nodes_variables)
        usable = machine.usable(wish, placement.device_type)
        held = [gpu for gpu in usable if gpu.entry in self._entries(gpu.vendor)]
        if wish.choice and self.ids and usable and not held:
            return None
        return replace(placement, device=machine.device_for(held, wish, placement.device_type))

    def _entries(self, vendor: str) -> list[str]:
        """Ray's ids are entries of the list that it was given. Without one, they count the node's GPUs."""
        listed = listed_entries(self._nodes_variables, vendor)
        if listed is None:
            return self.ids
        if self._given is not None:
            return [entry for entry in self.ids if entry in listed]
        return [listed[int(slot)] for slot in self.ids if int(slot) < len(listed)]
