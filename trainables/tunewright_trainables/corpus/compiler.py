"""Preprocesses OpenCL source with clang, and sorts it into good, bad and ugly."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tunewright.core.errors import InputError, TunewrightError
from tunewright_trainables.corpus.definitions import is_useful_kernel, split_definitions

Quality = Literal["good", "bad", "ugly"]
_TIMEOUT_S = 30
# The first with -cl-no-stdinc. Debian's PoCL brings a clang that has only a numbered name.
_OLDEST_CLANG = 13
_NAMES = ("clang", *(f"clang-{version}" for version in range(30, _OLDEST_CLANG - 1, -1)))
# SPIR has every extension, so the verdict does not depend on this machine's processor.
_OPENCL = ("-x", "cl", "-cl-std=CL1.2", "-target", "spir64", "-w", "-ferror-limit=1")
_DEFINE = re.compile(r"[A-Za-z_]\w*(=.*)?")


@dataclass(frozen=True)
class Verdict:
    """`text` is the preprocessed source of a good file, and `reason` says what is wrong with another."""

    quality: Quality
    text: str = ""
    reason: str = ""


class _RejectedError(Exception):
    pass


class Compiler:
    def __init__(self, defines: Sequence[str] = ()) -> None:
        for define in defines:
            if not _DEFINE.fullmatch(define):
                raise InputError(f"`{define}` is no definition of a macro; write NAME or NAME=VALUE")
        self.defines = list(defines)
        program = next(filter(None, map(shutil.which, _NAMES)), None)
        remedy = f"install clang {_OLDEST_CLANG} or later, as with `apt-get install clang`"
        if program is None:
            raise TunewrightError(f"clang is needed to check OpenCL source and is not on the PATH; {remedy}")
        self._program = program
        try:
            self.version = self._run("__clang_version__", "-E", "-P", "-cl-no-stdinc").strip(' "\n')
        except _RejectedError as error:
            raise TunewrightError(f"{program} cannot read OpenCL ({error}); {remedy}") from None

    def judge(self, source: str) -> Verdict:
        try:
            defines = [f"-D{define}" for define in self.defines]
            self._run(source, "-fsyntax-only", *defines)
            # Without OpenCL's own header, whose types would otherwise open every file.
            definitions = list(split_definitions(self._run(source, "-E", "-P", "-cl-no-stdinc", *defines)))
        except _RejectedError as error:
            return Verdict("bad", reason=str(error))
        if not any(map(is_useful_kernel, definitions)):
            return Verdict("ugly", reason="has no kernel that assigns or calls anything")
        return Verdict("good", "".join(definitions))

    def _run(self, source: str, *options: str) -> str:
        try:
            result = subprocess.run(
                [self._program, *_OPENCL, *options, "-"],
                input=source,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise _RejectedError(f"clang took over {_TIMEOUT_S} s") from None
        if result.returncode:
            error = re.search(r"^.*error: .*$", result.stderr, re.MULTILINE)
            raise _RejectedError(error[0] if error else f"clang ended with status {result.returncode}")
        return result.stdout
