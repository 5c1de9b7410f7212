"""Dumps a trial of an OpenCL or CUDA kernel, built-in or a user's."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from sys import maxsize
from typing import Any

import numpy as np

from tunewright.core.trial import Job, Status, TrialFailure
from tunewright_kernels.backends import BACKENDS, nvrtc
from tunewright_kernels.backends.device import DeviceInfo, Dispatch
from tunewright_kernels.errors import KernelError
from tunewright_kernels.launching.plan import draft_plan
from tunewright_kernels.measurement.operands import Operands
from tunewright_kernels.measurement.testbed import Testbed
from tunewright_kernels.vendors import is_vendor
from tunewright_trainables.dump.folder import Dump
from tunewright_trainables.kernels.evaluator import TemplateEvaluator


@contextmanager
def dumping_template(evaluator: TemplateEvaluator, job: Job, dump: Dump) -> Iterator[None]:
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
    # A launch that does not fit the device is written out too.
    info = replace(
        testbed.device.info, max_group_size=maxsize, local_memory_bytes=maxsize, max_buffer_bytes=maxsize
    )
    draft = draft_plan(info, testbed.template.recipe(job.params, testbed.dtype), testbed.sizes, maxsize)
    files: dict[str, str] = {}
    launches, lines = [], []
    for dispatch in draft.dispatches:
        text, entry = dispatch.kernel
        if text not in files:
            number = f"-{len(files) + 1}" if files else ""
            files[text] = f"source{number}{BACKENDS[info.backend].suffixes[0]}"
            dump.text(files[text], text)
        lines.append(shlex.join([*_compiler_line(info, dispatch.options), files[text]]) + "\n")
        launches.append({"entry": entry, "source": files[text], **_sizes_and_arguments(dispatch)})
    dump.text("compiler.txt", "".join(dict.fromkeys(lines)))
    dump.note(launches=launches, workspace_bytes=dict(draft.workspace_bytes))


def _sizes_and_arguments(dispatch: Dispatch) -> dict[str, Any]:
    named = zip(dispatch.names, dispatch.arguments, strict=False)
    return {
        "global_size": dispatch.global_size,
        "local_size": dispatch.local_size,
        "scratch_bytes": dispatch.scratch_bytes,
        "arguments": dispatch.names,
        # What the launch itself provides: sizes, local memory, images and samplers.
        "provided": {
            name: value.item() if isinstance(value, np.generic) else vars(value)
            for name, value in named
            if not isinstance(value, str)
        },
    }


def _compiler_line(info: DeviceInfo, options: Sequence[str]) -> list[str]:
    if info.backend == "cuda":
        return ["nvrtc", *nvrtc.options_for(info.compute_capability, *options)]
    return ["clBuildProgram", "-cl-kernel-arg-info", *options]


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
