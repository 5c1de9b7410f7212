"""The Tune trainable: an actor that holds one device for as long as the search lasts."""

import os
from typing import Any

import ray
from ray import tune

from tunewright.executors.host import Host
from tunewright.executors.ray_cluster import USERS_HOME_VARIABLE


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        context = ray.get_runtime_context()
        gpus = ",".join(map(str, ray.get_gpu_ids()))
        self._name = f"{ray.util.get_node_ip_address()}/{f'gpu{gpus}' if gpus else 'cpu'}/{os.getpid()}"
        environment = {"CUDA_VISIBLE_DEVICES": gpus}
        if home := os.environ.get(USERS_HOME_VARIABLE):
            environment["HOME"] = home
        self._host = Host(config["placement"], environment, machine=context.get_node_id())

    def step(self) -> dict[str, Any]:
        """A heartbeat, through which Tune notices a lost actor and the driver finds a new one."""
        return {"worker": self._name, "handle": ray.get_runtime_context().current_actor}

    def serve(self, method: str, *arguments: Any) -> Any:
        if method == "open":
            package, *contents = arguments
            return self._host.open(package.with_its_modules(), *contents)
        return getattr(self._host, method)(*arguments)

    def cleanup(self) -> None:
        self._host.close()
