"""The Tune trainable: an actor that holds one device for as long as the search lasts."""

import os
from typing import Any

import ray
from ray import tune

from tunewright.executors.host import Host, Opened
from tunewright.executors.machine import NoSuchDevice
from tunewright.executors.ray_cluster import USERS_HOME_VARIABLE
from tunewright.executors.ray_gpus import HeldGpus
from tunewright.executors.ray_log import TrialLog, as_the_tasks_log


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
