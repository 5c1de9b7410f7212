"""The memory-bound suite: tunes fill, saxpy and a sum, then times default, tuned and NumPy in turns."""

import itertools
import json
import math
import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.api.run import PROFILES_NAME
from tunewright.api.searches import profile
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trainable import hardware_of
from tunewright.core.trial import Params
from tunewright.driver.launch import new_run_folder
from tunewright.driver.provenance import package_versions
from tunewright.executors.worker.claims import Claim, run_name, sharing_warning
from tunewright_kernels.backends.device import Device, DeviceInfo
from tunewright_kernels.backends.discovery import open_device
from tunewright_kernels.errors import KernelError, UnsupportedError
from tunewright_kernels.launching.plan import check_problem
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.profiles import ProfileSet
from tunewright_kernels.templates import get_template

_CONTENDERS = {"default": "default", "tuned": "tuned", "numpy": "NumPy"}


@dataclass(frozen=True)
class Timing:
    min_us: float
    gbps: float
    params: Params | None


@dataclass(frozen=True)
class Case:
    operation: str
    dtype: str
    size_bytes: int
    """Of one array."""
    elements: int
    bytes_moved: int
    repeats: int
    timings: Mapping[str, Timing]

    @property
    def name(self) -> str:
        return f"{self.operation}_{self.dtype}_{describe_size(self.size_bytes).replace(' ', '')}"


def describe_size(size_bytes: int) -> str:
    units = (("GB", 2**30), ("MB", 2**20), ("KB", 2**10), ("B", 1))
    return next(f"{size_bytes // unit} {name}" for name, unit in units if size_bytes % unit == 0)


def geometric_means(cases: Sequence[Case]) -> dict[str, float]:
    """Each contender's, in GB/s."""
    return {
        name: statistics.geometric_mean(case.timings[name].gbps for case in cases) for name in _CONTENDERS
    }


def markdown_table(cases: Sequence[Case]) -> str:
    figures = [f"{title} {unit}" for unit in ("min µs", "GB/s") for title in _CONTENDERS.values()]
    header = ["operation", "type", "size", "repeats", *figures, "tuned / default", "tuned / NumPy"]
    rows = [header, ["---"] * 2 + ["---:"] * (len(header) - 2)]
    for operation, grouped in itertools.groupby(cases, lambda case: case.operation):
        group = list(grouped)
        for case in group:
            times = [f"{case.timings[name].min_us:.1f}" for name in _CONTENDERS]
            size = describe_size(case.size_bytes)
            rows.append([operation, case.dtype, size, str(case.repeats), *times, *_rates([case])])
        if 1 < len(group) < len(cases):
            rows.append([f"**{operation}, geometric mean**", *[""] * 6, *_rates(group)])
    rows.append(["**geometric mean**", *[""] * 6, *_rates(cases)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _rates(cases: Sequence[Case]) -> list[str]:
    gbps = geometric_means(cases)
    ratios = (gbps["tuned"] / gbps[name] for name in ("default", "numpy"))
    return [f"{value:.2f}" for value in (*gbps.values(), *ratios)]


_TEMPLATES = {"fill": "fill", "saxpy": "elementwise_1d", "reduction": "sum_1d"}
_REPEAT_BYTES, _MIN_REPEATS, _MAX_REPEATS = 2**31, 10, 1000
_ROUNDS = 5


@dataclass(frozen=True)
class Suite:
    device: DeviceInfo
    folder: Path
    cases: list[Case]
    skipped: list[str]


def run_suite(
    operations: Sequence[str],
    dtypes: Sequence[str],
    sizes_bytes: Sequence[int],
    *,
    budget: int,
    seed: int,
    device: str | None,
    out: Path | None,
    notice: Callable[[str], None],
) -> Suite:
    """Writes each case's file as it finishes, so that an interrupted suite keeps what it has."""
    try:
        opened = open_device(device)
        suite = Suite(opened.info, _make_folder(out), [], [])
        notice(f"Benchmarking {opened.info.name}; recording to {suite.folder}")
        options = {"budget": budget, "seed": seed}
        asked = {"operations": operations, "dtypes": dtypes, "sizes_bytes": sizes_bytes, **options}
        started_at, profiles = time.time(), ProfileSet()
        claim = Claim(hardware_of(asdict(opened.info)), run_name(suite.folder))
        if claim.rivals:
            notice(sharing_warning(opened.info.name, claim.rivals))
        try:
            pairs = [(operation, dtype) for operation in operations for dtype in dtypes]
            for number, (operation, dtype) in enumerate(pairs, 1):
                notice(f"[{number}/{len(pairs)}] {operation} {dtype}")
                if not (lengths := list(_runnable_lengths(suite, operation, dtype, sizes_bytes))):
                    continue
                winners, tuned = _tune(opened.info, operation, dtype, lengths, options)
                profiles = profiles.merged(tuned)
                profiles.save(suite.folder / PROFILES_NAME)
                for length in lengths:
                    case = _measure(opened, operation, dtype, length, winners[length], seed)
                    _write(suite.folder / f"{case.name}.json", asdict(case))
                    suite.cases.append(case)
        finally:
            claim.close()
            _write(suite.folder / "_info.json", _info(suite, asked, started_at))
    except KernelError as error:
        raise TunewrightError(str(error)) from None
    if not suite.cases:
        raise TunewrightError(f"no case can run: {'; '.join(suite.skipped)}")
    return suite


def _make_folder(out: Path | None) -> Path:
    folder = out or new_run_folder("bench")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError("is not empty; choose a new folder for `--out`", file=str(folder))
    except OSError as error:
        raise InputError(f"cannot be the output folder ({error.strerror})", file=str(folder)) from None
    return folder


def _runnable_lengths(suite: Suite, operation: str, dtype: str, sizes_bytes: Sequence[int]) -> Iterator[int]:
    template = get_template(_TEMPLATES[operation])
    if dtype not in suite.device.dtypes:
        suite.skipped.append(f"{operation} {dtype}: {suite.device.name} lacks {dtype}")
        return
    for size_bytes in sizes_bytes:
        length = size_bytes // np.dtype(dtype).itemsize
        try:
            check_problem(suite.device, template, dtype, {"n": length})
        except UnsupportedError as error:
            suite.skipped.append(f"{operation} {dtype} {describe_size(size_bytes)}: {error}")
        else:
            yield length


def _tune(
    info: DeviceInfo, operation: str, dtype: str, lengths: Sequence[int], options: Mapping[str, int]
) -> tuple[dict[int, Params], ProfileSet]:
    search = {
        "trainable": _TEMPLATES[operation],
        "settings": {"dtype": dtype, "device": info.id},
        # Largest first: later shapes spend part of their budget on the earlier ones' winners.
        "shapes": [{"n": length} for length in sorted(lengths, reverse=True)],
        "search": dict(options),
    }
    with tempfile.TemporaryDirectory() as folder:
        run = profile(search, folder, executor="local", progress=False)
        winners = {trial.problem.sizes["n"]: trial.params for trial in run.winners if trial.problem}
        for trial in run.trials:
            if trial.problem and trial.problem.sizes["n"] not in winners:
                raise TunewrightError(f"no trial of {trial.problem} succeeded: {trial.error}")
        return winners, ProfileSet.load(Path(folder, PROFILES_NAME))


def _measure(device: Device, operation: str, dtype: str, length: int, tuned: Params, seed: int) -> Case:
    template, sizes = get_template(_TEMPLATES[operation]), {"n": length}
    size_bytes = length * np.dtype(dtype).itemsize
    bytes_moved = size_bytes * (3 if operation == "saxpy" else 1)
    params = {"default": template.space(device.info, dtype, sizes).starts[0], "tuned": tuned}
    testbed = Testbed(device, template, dtype, sizes, seed)
    timers: dict[str, Callable[[], float]] = {
        name: partial(testbed.time_ms, testbed.check(each)) for name, each in params.items()
    }
    timers["numpy"] = partial(_wall_ms, _with_numpy(operation, dtype, length))
    burst = min(max(_REPEAT_BYTES // size_bytes, _MIN_REPEATS), _MAX_REPEATS) // _ROUNDS
    fastest_ms = dict.fromkeys(timers, math.inf)
    for _ in range(_ROUNDS):
        for name, timer in timers.items():
            fastest_ms[name] = min(fastest_ms[name], *(timer() for _ in range(burst)))
    timings = {
        name: Timing(1e3 * ms, bytes_moved / ms / 1e6, params.get(name)) for name, ms in fastest_ms.items()
    }
    return Case(operation, dtype, size_bytes, length, bytes_moved, burst * _ROUNDS, timings)


def _with_numpy(operation: str, dtype: str, length: int) -> Callable[[], Any]:
    x = np.ones(length, dtype)
    if operation == "fill":
        return partial(x.fill, 7)
    if operation == "reduction":
        return partial(np.add.reduce, x, dtype=dtype)
    y, out, alpha = np.ones_like(x), np.ones_like(x), x.dtype.type(3)
    return lambda: np.add(np.multiply(x, alpha, out=out), y, out=out)


def _wall_ms(function: Callable[[], Any]) -> float:
    started = time.perf_counter_ns()
    function()
    return max(time.perf_counter_ns() - started, 1) / 1e6


def _info(suite: Suite, asked: Mapping[str, Any], started_at: float) -> dict[str, Any]:
    return {
        "device": asdict(suite.device),
        "platform": platform.platform(),
        "versions": package_versions(),
        **asked,
        "started_at": started_at,
        "seconds": time.time() - started_at,
        "cases": [case.name for case in suite.cases],
        "skipped": suite.skipped,
        "geometric_mean_gbps": geometric_means(suite.cases) if suite.cases else None,
    }


def _write(path: Path, content: Mapping[str, Any]) -> None:
    try:
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise TunewrightError(f"{path}: cannot write the results ({error.strerror})") from None
