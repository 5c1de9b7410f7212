"""Writes out one kernel trial: what is compiled, how it is launched, and its arrays."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.core.trainable import Evaluator
from tunewright.core.trial import Job
from tunewright_trainables.dump.folder import Dump
from tunewright_trainables.dump.python import dumping_python
from tunewright_trainables.dump.template import dumping_template
from tunewright_trainables.kernels.evaluator import TemplateEvaluator
from tunewright_trainables.python_kernel.evaluator import PythonEvaluator

__all__ = ["Dump", "dumping"]


def dumping(
    evaluator: Evaluator, job: Job, files: Sequence[Path], dump: Dump
) -> AbstractContextManager[None]:
    """The trial runs within it. All but the outputs are written first, as a kernel may crash."""
    dump.note(device=evaluator.describe_device())
    if isinstance(evaluator, TemplateEvaluator):
        return dumping_template(evaluator, job, dump)
    if isinstance(evaluator, PythonEvaluator):
        return dumping_python(evaluator, job, files, dump)
    raise InputError(f"{type(evaluator).__name__} does not show its source and arrays; drop it", "--dump")
