"""Writes out one kernel trial: what is compiled, how it is launched, and its arrays."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from tunewright.core.errors import InputError
from tunewright.core.trainable import Evaluator
from tunewright.core.trial import Job, Status, Trial, TrialFailure
from tunewright_kernels.backends import BACKENDS, nvrtc
from tunewright_kernels.backends.device import DeviceInfo
from tunewright_kernels.backends.dtypes import is_bfloat16
from tunewright_kernels.errors import KernelError
from tunewright_kernels.launching.plan import draft_plan
from tunewright_kernels.measurement.operands import Operands
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.vendors import is_vendor
from tunewright_trainables.kernels.evaluator import TemplateEvaluator

SUMMARY_NAME = "trial.json"


class Dump:
    """A folder that holds one trial. Its summary lists its files, and is right at every moment."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._summary: dict[str, Any] = {"files": []}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._remove_an_earlier_dump()
            self.note()
        except OSError as error:
            raise InputError(
                f"cannot write to {folder} ({error.strerror}); choose another", "--dump"
            ) from None

    def _remove_an_earlier_dump(self) -> None:
        """Its outputs would be taken for this trial's."""
        present = {str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if not path.is_dir()}
        earlier = set()
        with suppress(OSError, ValueError, KeyError, TypeError):
            earlier = {SUMMARY_NAME, *json.loads((self.folder / SUMMARY_NAME).read_bytes())["files"]}
        if others := sorted(present - earlier):
            raise InputError(f"{self.folder} holds `{others[0]}`; give a new or empty folder", "--dump")
        for name in present:
            (self.folder / name).unlink()

    def note(self, **facts: Any) -> None:
        self._summary |= facts
        (self.folder / SUMMARY_NAME).write_text(json.dumps(self._summary, indent=2, default=str) + "\n")

    def text(self, name: str, text: str) -> None:
        self._new_file(name).write_bytes(text.encode(errors="replace"))

    def arrays(self, folder: str, arrays: Mapping[str, Any]) -> None:
        for name, given in arrays.items():
            array = np.asarray(given)
            if is_bfloat16(array.dtype):  # NumPy's files lack it, and float32 holds it exactly
                array = array.astype(np.float32)
            if not array.dtype.hasobject:
                np.save(self._new_file(f"{folder}/{quote(name, safe='')}.npy"), array)

    def conclude(self, trial: Trial) -> None:
        if trial.log:
            self.text("log.txt", trial.log)
        self.note(status=trial.status.value, error=trial.error, metrics=trial.metrics)

    def _new_file(self, name: str) -> Path:
        self.note(files=list(dict.fromkeys([*self._summary["files"], name])))
        (self.folder / name).parent.mkdir(exist_ok=True)
        return self.folder / name


@contextmanager
def dumping(evaluator: Evaluator, job: Job, dump: Dump) -> Iterator[None]:
    """The trial runs within it. All but the outputs are written first, as a kernel may crash."""
    if not isinstance(evaluator, TemplateEvaluator):
        raise InputError(f"{type(evaluator).__name__} does not show its source and arrays", "--dump")
    testbed, operands = evaluator._testbed(job), None
    with suppress(KernelError):  # the trial reports it
        _write_launches(testbed, job, dump)
    with suppress(Exception):
        operands = testbed._operands_for(job.params)
    if operands:
        _write_workload(operands, dump)
    try:
        yield
    except TrialFailure as failure:
        if operands and failure.status is Status.WRONG_RESULT:
            dump.arrays("outputs", _outputs(testbed, operands))
        raise
    if operands:
        with suppress(KernelError):
            testbed.check(job.params)  # timing may have run it on other copies
        dump.arrays("outputs", _outputs(testbed, operands))


def _write_launches(testbed: Testbed, job: Job, dump: Dump) -> None:
    if is_vendor(job.params):
        return
    info = testbed.device.info
    recipe = testbed.template.recipe(job.params, testbed.dtype)
    files: dict[str, str] = {}
    launches, lines = [], []
    for launch in recipe.launches:
        if (text := launch.text(info.backend)) not in files:
            number = f"-{len(files) + 1}" if files else ""
            files[text] = f"source{number}{BACKENDS[info.backend].suffixes[0]}"
            dump.text(files[text], text)
            lines.append(shlex.join([*_compiler_line(info), files[text]]))
        launches.append({"entry": launch.entry, "source": files[text], "arguments": launch.arguments})
    dump.text("compiler.txt", "\n".join(lines) + "\n")
    dump.note(launches=launches)
    draft = draft_plan(info, recipe, testbed.sizes, testbed._spare_bytes)
    for record, dispatch in zip(launches, draft.dispatches, strict=True):
        named = zip(dispatch.names, dispatch.arguments, strict=False)
        record |= {
            "global_size": dispatch.global_size,
            "local_size": dispatch.local_size,
            "scratch_bytes": dispatch.scratch_bytes,
            "scalars": {name: value.item() for name, value in named if isinstance(value, np.generic)},
        }
    dump.note(workspace_bytes=dict(draft.workspace_bytes))


def _compiler_line(info: DeviceInfo) -> list[str]:
    if info.backend == "cuda":
        return [
            "nvrtc",
            f"--gpu-architecture={nvrtc._architecture(info.compute_capability)}",
            *nvrtc._common_options(),
        ]
    return ["clBuildProgram", "-cl-kernel-arg-info"]


def _write_workload(operands: Operands, dump: Dump) -> None:
    workload, specs = operands.workload, operands.specs
    checked = {name: expected for name, expected in workload.outputs.items() if expected is not None}
    dump.arrays("inputs", {**workload.inputs, **workload.scalars})
    dump.arrays("reference", {name: each.values.reshape(specs[name].shape) for name, each in checked.items()})
    dump.note(
        tolerances={
            name: {"atol": float(each.atol), "rtol": float(each.rtol)} for name, each in checked.items()
        }
    )


def _outputs(testbed: Testbed, operands: Operands) -> dict[str, np.ndarray]:
    outputs = {}
    for name in operands.workload.outputs:
        outputs[name] = np.empty(operands.specs[name].shape, operands.specs[name].dtype)
        testbed.device.read(operands.arguments[name], outputs[name])
    return outputs
