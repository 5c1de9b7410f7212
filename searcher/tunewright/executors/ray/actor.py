"""The Tune trainable: an actor that holds one device for as long as the search lasts."""

import os
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray import tune

from tunewright.core.trainable import DeviceWish, Placement
from tunewright.core.trial import Job
from tunewright.core.trial_files import Parcel
from tunewright.executors.gpus import VARIABLES, Machine, NoSuchDevice, listed_entries, showing_only, survey
from tunewright.executors.package import Package
from tunewright.executors.ray import compat
from tunewright.executors.ray.cluster import USERS_HOME_VARIABLE
from tunewright.executors.ray.dashboard import TrialFailed, TrialLog
from tunewright.executors.worker.host import Host, News, Opened, Reply, Verdict

# Ray copies an error several times, and refuses a very large one.
_MAX_ERROR_BYTES = 50_000_000


class HeldGpus:
    """The GPUs that Ray gave this actor. Ray sets one vendor's variable, and for AMD not OpenCL's."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids
        # Where Ray does not tell what the node had, its ids are taken for entries of the list that it made.
        variable, self._given = compat.gpu_variable() or (None, self.ids)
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
        ids = sorted(map(str, ray.get_gpu_ids()))
        self._device = f"gpu{','.join(ids)}" if ids else "cpu"
        self._name = f"{ray.util.get_node_ip_address()}/{self._device}/{os.getpid()}"
        self._title = f"{config['search']} on {self._name}"
        # Using the task's log here checks it, in time for the first heartbeat to tell of a loss.
        with compat.task_log():
            self._log = TrialLog(config["objective"])
        placement, environment = None, {}
        try:
            gpus = HeldGpus(ids)
            environment = gpus.environment()
            placement = gpus.placed(config["placement"], config["device_wish"])
            self._refusal = None if placement else Opened(passed_over=True)
        except NoSuchDevice as error:
            self._refusal = Opened(error=str(error), lacking_machine=context.get_node_id())
        except Exception as error:
            # Tune would take it for a lost actor, and start another for ever.
            self._refusal = Opened(error=f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        if home := os.environ.get(USERS_HOME_VARIABLE):
            environment["HOME"] = home
        self._host = Host(placement or config["placement"], environment, machine=context.get_node_id())

    def __repr__(self) -> str:
        """What the dashboard calls this actor."""
        return self._title

    def step(self) -> dict[str, Any]:
        """A heartbeat, through which Tune notices a lost actor and the driver finds a new one."""
        context = ray.get_runtime_context()
        return {
            "worker": self._name,
            "device": self._device,
            "handle": context.current_actor,
            "actor_id": context.get_actor_id(),
            "losses": list(compat.losses.items()),
        }

    def ping(self) -> None:
        pass

    # The host's calls, each after its task's label. A trial with no label is one of a flood.

    def open(self, label: str | None, package: Package, contents: Mapping[str, bytes] | None) -> Opened:
        return self._refusal or self._host.open(package, contents)

    def run(
        self,
        label: str | None,
        jobs: Sequence[Job],
        interleaved: bool,
        upcoming: Sequence[Job],
        pausing: bool,
        files: Parcel | None,
    ) -> Reply:
        if label is None:
            self._log.skip(jobs)
            return self._unless_failed(self._host.run(jobs, interleaved, upcoming, pausing, files))
        self._log.count_skipped()
        with compat.task_log():
            self._log.start(label, jobs)
            return self._logged(self._host.run(jobs, interleaved, upcoming, pausing, files))

    def go_on(self, label: str | None, verdict: Verdict) -> Reply:
        if label is None:
            return self._unless_failed(self._host.go_on(verdict))
        with compat.task_log():
            return self._logged(self._host.go_on(verdict))

    def _logged(self, reply: Reply) -> Reply:
        self._log.reply(reply)
        return self._unless_failed(reply)

    def _unless_failed(self, reply: Reply) -> Reply:
        files = reply.files.files.values() if isinstance(reply, News) and reply.files else ()
        if (line := self._log.failure(reply)) and sum(len(each or b"") for each in files) < _MAX_ERROR_BYTES:
            failure = TrialFailed(line)
            failure.reply = reply
            raise failure
        return reply

    def cleanup(self) -> None:
        self._log.count_skipped()
        self._host.close()
