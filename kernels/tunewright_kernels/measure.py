"""Checking a configuration's result, then timing it."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .device import Device
from .errors import KernelError, WrongResult
from .plan import Plan, Workspaces, check_problem, make_plan
from .templates import Template

MIN_RUNS, MAX_RUNS = 5, 200
TIMING_BUDGET_MS = 50.0
# Runs this long vary little, so three are enough.
LONG_RUN_MS, LONG_RUNS = 200.0, 3
# After this many runs, give up on a candidate whose fastest is this many times the time to beat.
HOPELESS = ((1, 2.5), (3, 1.4), (5, 1.15))
COMPARE_MIN_ROUNDS, COMPARE_MAX_ROUNDS = 7, 100
COMPARE_BUDGET_MS = 150.0
CHECK_CHUNK_ELEMENTS = 2**16


class Testbed:
    """One problem on one device: its inputs, and a float64 reference for its outputs."""

    __test__ = False  # pytest would take the name for a test's

    def __init__(
        self, device: Device, template: Template, dtype: str, sizes: Mapping[str, int], seed: int = 0
    ) -> None:
        self._spare_bytes = check_problem(device.info, template, dtype, sizes)
        self.device, self.template, self.dtype, self.sizes = device, template, dtype, dict(sizes)
        problem = template.problem(dtype, sizes, np.random.default_rng(seed))
        self._expected, self._tolerance, self._flops = problem.expected, problem.tolerance, problem.flops
        self._outputs = {name: np.empty(array.shape, dtype) for name, array in problem.expected.items()}
        self._operands = {
            name: device.allocate(array.nbytes) for name, array in {**problem.inputs, **self._outputs}.items()
        }
        for name, array in problem.inputs.items():
            device.write(self._operands[name], array)
        self._workspaces = Workspaces(device)

    def measure(self, params: Mapping[str, Any], *, to_beat_ms: float | None = None) -> dict[str, float]:
        """Give `time_ms` (the median), `gflops`, `spread` (interquartile range over median) and `runs`.

        Raises InvalidConfiguration, BuildError or WrongResult.
        """
        plan = self._checked_plan(params)  # also the warm-up
        samples = [self._time_ms(plan)]
        while not _enough(samples) and not _hopeless(samples, to_beat_ms):
            samples.append(self._time_ms(plan))
        return self._summarise(samples)

    def compare(self, candidates: Sequence[Mapping[str, Any]]) -> list[dict[str, float] | KernelError]:
        """Check and time the candidates in turns, so that a drift in speed affects all alike."""
        failures: dict[int, KernelError] = {}
        plans: dict[int, Plan] = {}
        for index, params in enumerate(candidates):
            try:
                plans[index] = self._checked_plan(params)
            except KernelError as error:
                failures[index] = error
        samples: dict[int, list[float]] = {index: [] for index in plans}
        order = list(plans)
        rng = np.random.default_rng(0)
        for rounds in range(1, COMPARE_MAX_ROUNDS + 1):
            rng.shuffle(order)  # or each would always inherit the same neighbour's caches
            for index in order:
                samples[index].append(self._time_ms(plans[index]))
            spent_ms = sum(map(sum, samples.values()))
            if rounds >= COMPARE_MIN_ROUNDS and spent_ms >= COMPARE_BUDGET_MS * len(plans):
                break
        return [
            failures[index] if index in failures else self._summarise(samples[index])
            for index in range(len(candidates))
        ]

    def _checked_plan(self, params: Mapping[str, Any]) -> Plan:
        plan = make_plan(self.device, self.template.recipe(params, self.dtype), self.sizes, self._spare_bytes)
        workspaces = self._workspaces.provide(plan)
        # Otherwise a kernel that skips work would pass on what the last one left behind.
        for buffer in [*workspaces.values(), *(self._operands[name] for name in self._outputs)]:
            self.device.fill(buffer, np.dtype(self.dtype).type("nan"))
        self.device.launch(plan.dispatches, self._operands | workspaces)
        for name, output in self._outputs.items():
            self.device.read(self._operands[name], output)
            _check_output(name, output, self._expected[name], self._tolerance)
        return plan

    def _time_ms(self, plan: Plan) -> float:
        return self.device.time_ms(plan.dispatches, self._operands | self._workspaces.provide(plan))

    def _summarise(self, samples: list[float]) -> dict[str, float]:
        low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
        return {
            "time_ms": median,
            "gflops": self._flops / median / 1e6,
            "spread": (high - low) / median,
            "runs": len(samples),
        }


def _enough(samples: list[float]) -> bool:
    if len(samples) >= LONG_RUNS and statistics.median(samples) >= LONG_RUN_MS:
        return True
    return len(samples) >= MAX_RUNS or (len(samples) >= MIN_RUNS and sum(samples) >= TIMING_BUDGET_MS)


def _hopeless(samples: list[float], to_beat_ms: float | None) -> bool:
    # Noise only ever adds time, so the fastest run is the candidate's best case.
    return to_beat_ms is not None and any(
        len(samples) >= runs and min(samples) > factor * to_beat_ms for runs, factor in HOPELESS
    )


def _check_output(name: str, output: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    got, wanted = output.reshape(-1), expected.reshape(-1)
    for start in range(0, got.size, CHECK_CHUNK_ELEMENTS):  # chunks keep the temporaries in cache
        chunk = slice(start, start + CHECK_CHUNK_ELEMENTS)
        close = np.abs(got[chunk] - wanted[chunk]) <= tolerance  # false for NaN
        if not close.all():
            first = start + int(close.argmin())
            place = ", ".join(str(index) for index in np.unravel_index(first, output.shape))
            cause = (
                "it was never written, or is NaN" if np.isnan(got[first]) else f"tolerance {tolerance:.2g}"
            )
            raise WrongResult(f"{name}[{place}] is {got[first]:.7g}, not {wanted[first]:.7g} ({cause})")
