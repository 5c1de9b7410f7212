"""Where tuning on first use enters `Library`'s choice of a configuration."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import BuildError, InvalidConfiguration
from ...files import cache_path
from ...launching.plan import Plan, check_problem, plan_profile
from ...profiles import Entry
from ...templates import TEMPLATES, Template
from ...templates.gemm.strides import Strides
from ...vendors import is_vendor
from ..choices import Choices
from ..runtime import Choice, callers_level
from .tuner import Answer, Tuner

_MAX_HINTS = 16
_MAX_SECONDS = 86_400


class FirstUseTuning(Choices):
    _tuner: Tuner | None = None

    def _tune_on_first_use(self, seconds: float | None, folder: str | os.PathLike[str] | None) -> None:
        if seconds is None:
            if folder is not None:
                raise ValueError("`tune_cache` has no effect without `tune_seconds`; give that too")
            return
        if (
            isinstance(seconds, bool)
            or not isinstance(seconds, int | float)
            or not 0 < seconds <= _MAX_SECONDS
        ):
            raise ValueError(f"`tune_seconds` must be above 0 and at most {_MAX_SECONDS:,}; got {seconds!r}")
        place = cache_path("tuned") if folder is None else Path(folder).expanduser().absolute()
        self._tuner = Tuner(seconds, place)

    def _choose(
        self, template: Template, dtype: str, shape: tuple[int, ...], strides: Strides | None
    ) -> tuple[Choice, Plan]:
        sizes = dict(zip(template.size_names, map(int, shape), strict=True))
        if not self._tuner or ((entry := self._entry(template.name, dtype)) and entry.rank(sizes)):
            return super()._choose(template, dtype, shape, strides)
        spare_bytes = check_problem(self.device, template, dtype, sizes)
        params, reason = self._answer(self._tuner, template, dtype, sizes)
        if params is not None:
            try:
                plan = plan_profile(self._device, template, params, dtype, sizes, spare_bytes, strides)
            except (InvalidConfiguration, BuildError) as error:
                reason = f"what was tuned on first use cannot run this call: {error}"
            else:
                return Choice(dict(params), "tuned", None, reason), plan
        choice, plan = super()._choose(template, dtype, shape, strides)
        return self._untuned(choice, template.name, reason), plan

    def _borrowed(self, choice: Choice, entry: Entry, here: Sequence[str]) -> Choice:
        choice = super()._borrowed(choice, entry, here)
        if not self._tuner:
            return choice
        reason = f"`{entry.operation}` is not tuned on first use, as the file has no reference to check it by"
        return self._untuned(choice, entry.operation, reason)

    def _untuned(self, choice: Choice, operation: str, reason: str) -> Choice:
        if (operation, reason) not in self._warned:
            self._warned.add((operation, reason))
            warnings.warn(f"{operation}: {reason}", stacklevel=callers_level())
        return replace(choice, reason=f"{choice.reason}; {reason}")

    def _answer(self, tuner: Tuner, template: Template, dtype: str, sizes: dict[str, int]) -> Answer:
        if type(template) is not type(TEMPLATES.get(template.name)):
            return Answer(
                None,
                f"only built-in kernels are tuned on first use, and `{template.name}` is none",
            )
        hints = [
            entry.profiles[index]
            for entry in self._profiles.entries
            if (entry.operation, entry.dtype) == (template.name, dtype)
            for index in entry.rank(sizes)[:2]
            if not is_vendor(entry.profiles[index])
        ]
        return tuner.answer(self.device, template.name, dtype, sizes, hints[:_MAX_HINTS])
