"""Turns the `resources` of a search file into what each worker holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tunewright.core.errors import TunewrightError
from tunewright.core.options import Resources
from tunewright.core.trainable import Placement


@dataclass(frozen=True)
class Share:
    """The CPUs and GPUs of a machine, or of a worker."""

    cpus: float
    gpus: float

    def __str__(self) -> str:
        amounts = {"GPU": self.gpus, "CPU": self.cpus}
        return " and ".join(f"{amount:g} {unit}{'s' * (amount != 1)}" for unit, amount in amounts.items())

    def times_it_fits(self, machine: "Share") -> int:
        by_gpus = machine.gpus / self.gpus if self.gpus else math.inf
        return int(min(machine.cpus / self.cpus, by_gpus) + 1e-9)


def wanted_share(resources: Resources, machines: Sequence[Share], *, timed: bool) -> Share:
    """By default a GPU if there is one. A timed kernel gets the CPUs of its machine or its GPU."""
    gpus = resources.gpus if resources.gpus is not None else min(1, max(machine.gpus for machine in machines))
    cpus = resources.cpus or 1
    if timed and resources.cpus is None:
        usable = [machine for machine in machines if machine.cpus and machine.gpus >= gpus]
        cpus = max(1, min((machine.cpus // (machine.gpus if gpus else 1) for machine in usable), default=1))
    return Share(cpus, gpus)


def worker_share(resources: Resources, machines: Sequence[Share], *, timed: bool, where: str) -> Share:
    """The wanted share, where no larger machine will come."""
    share = wanted_share(resources, machines, timed=timed)
    if not any(map(share.times_it_fits, machines)):
        most = max(machines, key=lambda machine: (machine.gpus if share.gpus else 0, machine.cpus))
        raise TunewrightError(
            f"each trial asks for {share}, but {where} has {most} available; "
            "lower `resources`, or join a larger cluster with --address"
        )
    return share


def wanted_device_type(resources: Resources) -> str | None:
    return None if resources.gpus is None else "gpu" if resources.gpus else "cpu"


def placement_of(share: Share, resources: Resources) -> Placement:
    return Placement(math.ceil(share.cpus), share.gpus, wanted_device_type(resources))
