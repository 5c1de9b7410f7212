"""Which status a trial gets for what a launch raised. Errors are known by name, so nothing is imported."""

import re
import subprocess
import traceback
from collections.abc import Iterator
from pathlib import Path

from tunewright.core.trial import Status, TrialFailure, text_of

_CLASSES = {
    Status.INVALID: {"InvalidConfiguration", "OutOfResources", "OutOfMemoryError"},
    Status.CRASHED: {"DeviceFault"},
    Status.BUILD_FAILED: {
        "BuildError",
        "CalledProcessError",  # a compiler's command
        *("CompilationError", "PTXASError", "InterpreterError"),  # Triton
        *("NumbaError", "NvvmError", "UnsupportedBytecodeError"),
        *("CompileException", "NVRTCError"),  # CuPy
        *("BackendCompilerFailed", "CppCompileError"),  # PyTorch
    },
}
# CUDA's errors come in many classes, by the driver's name, the runtime's name or their text.
_MESSAGES = {
    Status.INVALID: re.compile(
        r"(?i)launch.?out.?of.?resources|too many resources requested|invalid configuration argument"
        r"|cuda_?error_?invalid_?(value|configuration)|cuda(\]| error): invalid argument|too much shared data"
        r"|exceeds triton maximum tensor numel"
    ),
    Status.CRASHED: re.compile(
        r"(?i)illegal memory access|misaligned address|device-side assert|unspecified launch failure"
        r"|cuda_?error_?(illegal|misaligned|launch_?fail|assert)"
    ),
    Status.BUILD_FAILED: re.compile(r"Error building extension|PassManager::run failed"),
}
_MAX_CAUSES = 16


def failure_of(error: Exception) -> TrialFailure | None:
    """None for an error that says nothing of the kernel's compiling or launch."""
    causes = list(_causes(error))
    for status, names in _CLASSES.items():
        for cause in causes:
            is_known = names & {base.__name__ for base in type(cause).__mro__}
            if is_known or _MESSAGES[status].search(text_of(cause)):
                log = _output_of(cause) or "".join(traceback.format_exception(error))
                return TrialFailure(status, _summary(cause), log, restart=status is Status.CRASHED)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_MAX_CAUSES):
        if error:
            yield error
            error = error.__cause__


def _output_of(error: BaseException) -> str:
    if not isinstance(error, subprocess.CalledProcessError):
        return str(getattr(error, "log", ""))
    output = error.stderr or error.output or ""
    return output.decode(errors="replace") if isinstance(output, bytes) else output


def _summary(error: BaseException) -> str:
    if isinstance(error, subprocess.CalledProcessError):
        program = Path(
            str(error.cmd[0] if isinstance(error.cmd, list | tuple) else error.cmd.split()[0])
        ).name
        first = next((line for line in _output_of(error).splitlines() if "error" in line), "see the log")
        return f"{program} exited with status {error.returncode}: {first}"
    # Triton quotes the source first, and has the reason apart or in the cause.
    *_, root = _causes(error)
    reason = getattr(root, "error_message", None) or text_of(root)
    return f"{type(error).__name__}: {' '.join(str(reason).strip().splitlines()[:3])}"
