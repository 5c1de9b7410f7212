"""Dumps a trial of a kernel that Python launches."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import Any

import numpy as np

from tunewright.core.trial import Job, Params
from tunewright_trainables.dump.folder import Dump
from tunewright_trainables.python_kernel import arrays
from tunewright_trainables.python_kernel.case import Case
from tunewright_trainables.python_kernel.evaluator import PythonEvaluator


@contextmanager
def dumping_python(evaluator: PythonEvaluator, job: Job, files: Sequence[Path], dump: Dump) -> Iterator[None]:
    """A trial is checked on several sets of inputs. The dump has the last, on which a wrong one fails."""
    for file in files:
        name = file.relative_to(commonpath([each.parent for each in files]))
        dump.text(f"source/{name}", file.read_text(errors="replace"))
    cases = evaluator._cases(job)
    _write_case(cases[0], dump)
    for case in cases:
        case.check = partial(_write_and_check, case, dump)  # type: ignore[method-assign]
    yield


def _write_and_check(case: Case, dump: Dump, outputs: Any, params: Params) -> None:
    _write_case(case, dump)
    if isinstance(outputs, Mapping):
        dump.arrays("outputs", _on_host(outputs))
    Case.check(case, outputs, params)


def _write_case(case: Case, dump: Dump) -> None:
    dump.arrays("inputs", _on_host(case._saved))
    dump.arrays("reference", case._expected)


def _on_host(values: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    """Arrays and numbers. A handle or a sparse tensor has no .npy form."""
    return {
        str(name): arrays.to_host(value)
        for name, value in values.items()
        if np.isscalar(value)
        or (arrays.is_array(value) and "sparse" not in str(getattr(value, "layout", "")))
    }
