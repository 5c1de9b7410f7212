"""The Tune trainable: an actor that holds one device for as long as the search lasts."""

import os
from dataclasses import replace
from typing import Any

import ray
from ray import tune
from ray._private.accelerators import get_accelerator_manager_for_resource

from tunewright.core.trainable import DeviceWish, Placement
from tunewright.executors.gpus import VARIABLES, Machine, NoSuchDevice, listed_entries, showing_only, survey
from tunewright.executors.ray.cluster import USERS_HOME_VARIABLE
from tunewright.executors.ray.dashboard import TrialLog, as_the_tasks_log
from tunewright.executors.worker.host import Host, Opened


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


class TrialActor(tune.Trainable):
    _title = "TrialActor"

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """`tune.with_resources` would have the dashboard list the actor under the name of its wrapper."""
        return tune.PlacementGroupFactory([config["bundle"]])

    def setup(self, config: dict[str, Any]) -> None:
        context = ray.get_runtime_context()
        gpus = HeldGpus()
        self._device = f"gpu{','.join(gpus.ids)}" if gpus.ids else "cpu"
        self._name = f"{ray.util.get_node_ip_address()}/{self._device}/{os.getpid()}"
        self._title = f"{config['search']} on {self._name}"
        self._log = TrialLog(config["objective"])
        environment = gpus.environment()
        if home := os.environ.get(USERS_HOME_VARIABLE):
            environment["HOME"] = home
        try:
            placement = gpus.placed(config["placement"], config["device_wish"])
            self._refusal = None if placement else Opened(passed_over=True)
        except NoSuchDevice as error:
            placement, self._refusal = None, Opened(error=str(error), lacking_machine=context.get_node_id())
        self._host = Host(placement or config["placement"], environment, machine=context.get_node_id())

    def __repr__(self) -> str:
        """What the dashboard calls this actor."""
        return self._title

    def step(self) -> dict[str, Any]:
        """A heartbeat, through which Tune notices a lost actor and the driver finds a new one."""
        handle = ray.get_runtime_context().current_actor
        return {"worker": self._name, "device": self._device, "handle": handle}

    def serve(self, label: str | None, method: str, *arguments: Any) -> Any:
        """A trial without a label is one of a flood, and is only counted in the log."""
        if method == "open":
            package, *contents = arguments
            return self._refusal or self._host.open(package.with_its_modules(), *contents)
        if label is None:
            if method == "run":
                self._log.skip()
            return getattr(self._host, method)(*arguments)
        self._log.count_skipped()
        with as_the_tasks_log():
            if method == "run":
                self._log.start(label, jobs=arguments[0])
            reply = getattr(self._host, method)(*arguments)
            self._log.reply(reply)
        return reply

    def cleanup(self) -> None:
        self._log.count_skipped()
        self._host.close()
