"""Any Python function as a timed trainable: `tunewright.timeit`, and `trainable: timeit` in a search file."""

import copy
import functools
import gc
import inspect
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from tunewright.core.errors import InputError
from tunewright.core.trainable import Evaluator, Outline, Placement, Trainable
from tunewright.core.trial import Metrics, Status, TrialFailure
from tunewright.core.user_code import FunctionReference
from tunewright.core.validation import Section, validate
from tunewright_trainables.function import FunctionTrainable
from tunewright_trainables.memory import sampling_memory

Function = Callable[[Any], Any]
# A shorter sample would mostly measure the clock, so a quick function is called several times in each.
_MIN_SAMPLE_SECONDS = 0.005


class _Options(Section):
    warmup: int = Field(3, ge=0, description="Calls before the timing starts.")
    repeats: int = Field(20, ge=1, description="Timed samples.")
    fresh: bool = Field(False, description="Runs `setup` before every call.")


class _Settings(_Options):
    function: str = Field(description="What is timed: FILE.py:FUNCTION or MODULE:FUNCTION.")
    setup: str | None = Field(None, description="An untimed function, whose result `function` gets.")


def timeit(
    function: Function | None = None,
    *,
    setup: Function | None = None,
    warmup: int = 3,
    repeats: int = 20,
    fresh: bool = False,
) -> Callable[..., Any]:
    """A trainable that times `function(setup(config))`, or `function(config)`. It also works as a decorator.

    `setup` is never timed. It runs once for each trial, or with `fresh` before every call.
    """
    options = validate(_Options, {"warmup": warmup, "repeats": repeats, "fresh": fresh})
    if function is None:
        return functools.partial(timeit, setup=setup, **options.model_dump())
    for name, given in (("function", function), ("setup", setup or function)):
        if not callable(given):
            raise InputError(f"should be a function, not {given!r}", name)
    return _Timed(function, setup, options)


@dataclass(frozen=True)
class _Timed:
    function: Function
    setup: Function | None
    options: _Options

    def __call__(self, config: dict[str, Any]) -> Metrics:
        def prepare() -> Any:
            return self.setup(config) if self.setup else copy.copy(config)

        argument = prepare if self.options.fresh else functools.cache(prepare)
        gc.collect()
        for _ in range(self.options.warmup):
            self._seconds(argument(), 1)
        calls, samples = 1, list[float]()
        while len(samples) < self.options.repeats:
            seconds = self._seconds(argument(), calls)
            if samples or self.options.fresh or seconds >= _MIN_SAMPLE_SECONDS:
                samples.append(1e3 * seconds / calls)
            else:
                calls *= 2
        return {
            "time_ms": statistics.median(samples),
            "time_ms_min": min(samples),
            "time_ms_std": statistics.pstdev(samples),
            **self._memory(argument),
        }

    def _seconds(self, argument: Any, calls: int) -> float:
        function = self.function
        started = time.perf_counter()
        for _ in range(calls - 1):
            function(argument)
        result = function(argument)
        seconds = time.perf_counter() - started
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            result.close()
            raise TrialFailure(
                Status.FAILED,
                "the function returns a generator or a coroutine, whose work would not be timed; "
                "run that to its end inside the function",
            )
        return seconds

    def _memory(self, argument: Callable[[], Any]) -> Metrics:
        """In calls of their own, since sampling and tracing take time, and tracing takes memory."""
        resident: list[int] = []
        given = argument()
        with sampling_memory(resident.append):
            result = self.function(given)
        del result  # held until the last sample, so that even a quick call's counts
        given = argument()
        tracemalloc.start()
        try:
            self.function(given)
            _, allocated = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return {"peak_memory_mb": max(resident) / 2**20, "allocated_mb": allocated / 2**20}


class TimedFunction(Trainable):
    """Settings other than its own go to the user's functions."""

    objective: Mapping[str, str] = {"minimize": "time_ms"}
    metrics = ("time_ms", "time_ms_min", "time_ms_std", "peak_memory_mb", "allocated_mb")

    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self.settings = settings
        own = {name: value for name, value in settings.items() if name in _Settings.model_fields}
        self._options = options = validate(_Settings, own, "settings")
        self._references = {
            name: FunctionReference.parse(text, folder, f"settings.{name}")
            for name, text in (("function", options.function), ("setup", options.setup))
            if text is not None
        }

    @classmethod
    def outline(cls) -> Outline:
        note = "It has no space of its own. Your parameters and other settings go to your functions."
        return Outline(_Settings, cls.objective, other_settings=True, space_note=note)

    def files(self) -> list[Path]:
        return [path for reference in self._references.values() for path in reference.files()]

    def check_parameter(self, name: str, values: Sequence[Any]) -> None:
        if name in _Settings.model_fields:
            raise InputError("must be the same in every trial; move it to `settings`", f"space.{name}")

    def open(self, placement: Placement) -> Evaluator:
        function, setup = self._references["function"], self._references.get("setup")
        module = function.load_module(placement)
        # Loaded twice, a file would give the two functions different globals and classes.
        prepare = None
        if setup:
            shared = (setup.root, setup.module) == (function.root, function.module)
            prepare = getattr(module, setup.name) if shared else setup.load(placement)
        timed = _Timed(getattr(module, function.name), prepare, self._options)
        others = {name: value for name, value in self.settings.items() if name not in _Settings.model_fields}
        trainable = FunctionTrainable(timed, others)
        trainable.groups = self.groups
        return trainable.open(placement)
