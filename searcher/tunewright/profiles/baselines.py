"""Makes the record that an entry keeps of its tuning, and the digests that tell what has changed since."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tunewright.core.code_digest import code_digest
from tunewright.core.pace import Pace
from tunewright.core.trainable import DeviceDescription, KernelTrainable
from tunewright.core.trial import Outcome, Params, Problem
from tunewright.core.values import canonical
from tunewright.core.workers import Task
from tunewright.ledger.metadata import RunMetadata, kernel_key
from tunewright.profiles.size_checks import SizeCheck
from tunewright.profiles.timings import TimingTable
from tunewright.study.session import Session
from tunewright_kernels import templates
from tunewright_kernels.profiles.baseline import Baseline, CheckedShape, ShapeTimes

# These choose what is timed and where, and leave a kernel as it is.
_NOT_CODE = ("sizes", "device", "vendor")


def kernel_digest(kernel: KernelTrainable, problem: Problem) -> str:
    """Changes with its files and settings, but not with comments or the project's place."""
    files = kernel.files()
    if is_built_in(problem.operation, kernel.source) and not files:
        folder = Path(templates.__file__).parent
        files = [path for path in folder.rglob("*") if path.suffix in (".py", ".cl", ".cu")]
    settings = [
        f"{name}={value!r}"
        for name, value in kernel.settings.items()
        if name.lower() not in (*_NOT_CODE, *problem.sizes)
    ]
    return _digest([*sorted(map(code_digest, files)), *sorted(settings)])


def is_built_in(operation: str, source: object) -> bool:
    return operation in templates.TEMPLATES and not source


def profiles_digest(profiles: Iterable[Params]) -> str:
    return _digest(map(canonical, profiles))


def record_conditions(
    session: Session, kernel: KernelTrainable, device: DeviceDescription, problem: Problem
) -> None:
    """Notes what the run's times will hold for."""
    conditions: dict[str, Any] = {"code_digest": kernel_digest(kernel, problem)}

    def note(outcomes: list[Outcome], _worker: str) -> None:
        conditions["pace_ms"] = outcomes[0].metrics.get("best_ms") or None

    tasks = iter([Task("the machine's pace", [Pace({})], note)] * (device["type"] != "gpu"))
    session.workers.run(lambda: next(tasks, None), device["kind"])
    earlier = session.ledger.metadata().conditions
    session.ledger.record(RunMetadata(conditions=earlier | {conditions_key(device, problem): conditions}))


def conditions_key(device: DeviceDescription, problem: Problem) -> str:
    return f"{kernel_key(problem)} on {device['kind']}"


def baseline_of(table: TimingTable, checks: Sequence[SizeCheck], conditions: Mapping[str, Any]) -> Baseline:
    """`conditions` has the `code_digest` and `pace_ms` that the run recorded, if it did."""
    timings = [
        ShapeTimes(
            sizes=shape, time_ms=tuple(float(f"{time:.4g}") if 0 < time < math.inf else None for time in row)
        )
        for shape, row in zip(table.shapes, table.times, strict=True)
    ]
    tuned = [dict(zip(table.size_names, shape, strict=True)) for shape in table.shapes]
    checked = [
        CheckedShape(profile=table.profiles.index(check.params), sizes=sizes)
        for check in checks
        if check.params in table.profiles
        for sizes in check.right
        if not any(sizes.items() <= shape.items() for shape in tuned)
    ]
    return Baseline(
        timings=tuple(timings),
        checked=tuple(checked),
        profiles_digest=profiles_digest(table.profiles),
        **conditions,
    )


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32]
