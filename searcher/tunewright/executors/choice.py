"""Opens the workers of the chosen executor. Ray is imported only if it is chosen."""

from collections.abc import Iterator
from contextlib import contextmanager

from tunewright.core.objective import Objective
from tunewright.core.options import Resources
from tunewright.core.streams import surviving_hangups
from tunewright.core.workers import Observer, Workers
from tunewright.executors.local import LocalPool
from tunewright.executors.package import Package
from tunewright.executors.ray.cluster import connected
from tunewright.formats.disks import full_disk_explained

EXECUTORS = ("ray", "local")


@contextmanager
def open_pool(
    executor: str,
    package: Package,
    observer: Observer,
    resources: Resources,
    *,
    timed: bool,
    name: str,
    address: str | None,
    objective: Objective | None = None,
) -> Iterator[Workers]:
    with surviving_hangups(), full_disk_explained():
        if executor == "local":
            with LocalPool(package, observer, resources, timed=timed) as pool:
                yield pool
            return
        with connected(address, observer, search=name) as page:
            from tunewright.executors.ray.pool import RayPool

            with RayPool(
                package, observer, resources, timed=timed, name=name, objective=objective, page=page
            ) as pool:
                yield pool
