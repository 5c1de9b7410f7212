"""Tells a project's CI whether the profiles that it ships are still right, and as fast as they were."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tunewright.config.search import Search
from tunewright.core.errors import InputError, suggest
from tunewright.core.parameters import is_number
from tunewright.core.trainable import DeviceDescription
from tunewright.core.trial import Problem
from tunewright.core.workers import Observer, Workers
from tunewright.driver.verification.findings import MISSING, Finding, Verification
from tunewright.executors.choice import EXECUTORS, open_pool
from tunewright.executors.package import Package
from tunewright.progress import Progress
from tunewright_kernels.errors import ProfilesError
from tunewright_kernels.profiles import ProfileSet

Kernels = dict[tuple[str, str], list[Problem]]


def verify(
    profiles: str | Path,
    source: str | Path | Mapping[str, Any],
    *,
    max_slowdown: float = 0.1,
    overrides: Mapping[str, Any] | None = None,
    executor: str | None = None,
    address: str | None = None,
    progress: bool = False,
) -> Verification:
    """Checks and times a file's profiles with the kernel, reference and shapes that the search has now.

    `max_slowdown` is a fraction: 0.1 allows 10% more time. Without an `address`, the executor is `local`.
    """
    # Imported here, so that the commands that need no kernel do not load them.
    from tunewright_trainables.kernels.shipped import WithShipped

    if not (is_number(max_slowdown) and 0 <= max_slowdown < math.inf):
        raise InputError(f"should be a fraction from 0, as 0.1 for 10%, not {max_slowdown!r}", "max_slowdown")
    executor = executor or ("ray" if address else "local")
    if executor not in EXECUTORS:
        raise InputError(f"unknown executor `{executor}`; {suggest(executor, EXECUTORS)}")
    if executor == "local" and address:
        raise InputError("the local executor joins no cluster; drop the address or the executor")
    try:
        shipped = ProfileSet.load(profiles)
    except ProfilesError as error:
        raise InputError(str(error)) from None
    definition = Search.load(source, overrides)
    kernels = _kernels_of(definition)
    _require_a_shared_kernel(shipped, kernels, str(profiles))
    for problems in kernels.values():
        definition.space({}, problems[0])  # names a mistake in the description
    trainable = WithShipped(definition.trainable)
    package = Package.of(trainable, definition.folder, definition.hashes, definition.timeout)
    pool = open_pool(
        executor,
        replace(package, environment=definition.environment, trial=definition.trial),
        Progress() if progress else Observer(),
        definition.resources,
        timed=True,
        name=definition.name,
        address=address,
    )
    result = Verification()
    with pool as workers, definition.error_context():
        for device in workers.devices():
            _check_device(definition, workers, device, shipped, kernels, max_slowdown, result)
    return result


def _kernels_of(definition: Search) -> Kernels:
    if not definition.trainable.variants():
        raise InputError("only kernels have profiles to verify", "trainable", definition.origin)
    kernels = defaultdict(list)
    for problem in definition.problems() if definition.has_shapes else [definition.problem()]:
        assert problem
        kernels[problem.operation, problem.dtype].append(problem)
    return kernels


def _require_a_shared_kernel(shipped: ProfileSet, kernels: Kernels, path: str) -> None:
    present = {(entry.operation, entry.dtype) for entry in shipped.entries}
    if present.isdisjoint(kernels):
        raise InputError(
            f"has no entry for {_listed(list(kernels))}; it has {_listed(sorted(present)) or 'none'}. "
            "Give the search file that it was tuned from",
            file=path,
        )


def _listed(kernels: Sequence[tuple[str, str]]) -> str:
    return ", ".join(map(" ".join, kernels))


def _check_device(
    definition: Search,
    workers: Workers,
    device: DeviceDescription,
    shipped: ProfileSet,
    kernels: Kernels,
    max_slowdown: float,
    result: Verification,
) -> None:
    from tunewright.driver.verification.entry_check import EntryCheck

    kinds, before = [device["kind"], device.get("former_kind") or device["kind"]], len(result.findings)

    def add_missing(kernel: tuple[str, str], message: str) -> None:
        result.findings.append(Finding(*kernel, device["kind"], None, None, None, MISSING, message))

    for kernel, problems in kernels.items():
        reasons = {problem: definition.why_unsupported(device, problem) for problem in problems}
        for problem, reason in reasons.items():
            if reason:
                result.note(f"{problem} was skipped: {reason}")
        if not (fitting := [problem for problem in problems if not reasons[problem]]):
            continue
        if not (entry := next(filter(None, (shipped.find(kind, *kernel) for kind in kinds)), None)):
            others = [each.device_kind for each in shipped.entries if each.key[1:] == kernel]
            add_missing(
                kernel,
                f"the file has no entry for {device['kind']}"
                + f", only for {', '.join(others)}" * bool(others)
                + "; tune on this device, and export to the same file",
            )
        elif set(entry.size_names) != set(fitting[0].sizes):
            add_missing(
                kernel,
                f"the file's entry has the sizes {', '.join(entry.size_names)}, "
                f"and the kernel now has {', '.join(fitting[0].sizes)}; tune and export again",
            )
        else:
            EntryCheck(definition, workers, device, entry, fitting, max_slowdown, result).run()
    if len(result.findings) == before:
        add_missing(next(iter(kernels)), f"no shape fits {device['kind']}, so nothing was checked")
    entries = [each.key[1:] for each in shipped.entries if each.device_kind in kinds]
    if others_kernels := [kernel for kernel in entries if kernel not in kernels]:
        result.note(f"Not in the search file, and so not checked: {_listed(others_kernels)}.")
