"""Compiling CUDA source with NVRTC, which needs no GPU, and keeping the binaries on disk by content."""

import contextlib
import ctypes
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import BuildError, BuildRequestError, NoDeviceError
from ..files import atomic_write, cache_path

_DIGEST_BYTES = hashlib.sha256().digest_size
_INVALID_OPTION = 5
# A user's choice of these replaces ours.
_STANDARD, _ARCHITECTURE = ("--std", "-std"), ("--gpu-architecture", "-arch")
_FIXED_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}
_STDINT = "".join(
    f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;\n"
    for bits, name in _FIXED_WIDTHS.items()
)
# Sources for nvcc include these, and NVRTC has none. What a kernel can use of the empty ones is built in.
_HOST_HEADERS = {
    **dict.fromkeys(("stdio.h", "stdlib.h", "stddef.h", "string.h", "math.h", "assert.h"), ""),
    **dict.fromkeys(("cstdio", "cstdlib", "cstddef", "cstring", "cmath", "cassert"), ""),
    **dict.fromkeys(("stdint.h", "cstdint"), _STDINT),
}
_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+\d+\s+)?\.([bfsu])(\d+)\b[^,\[]*(?:\[(\d+)\])?")


@dataclass(frozen=True)
class Binary:
    image: bytes
    symbol: str
    """The kernel's name in the image, which C++ may have mangled."""
    ptx: str = ""
    registers: int | None = None
    """Of each thread. None for a GPU newer than the compiler, whose driver allocates them."""
    spill_bytes: int | None = None
    """What a thread stores to memory for want of registers."""

    @property
    def parameters(self) -> list[tuple[str, int]] | None:
        """Each one's kind in PTX (f for floating point, b for bits, s or u) and its bytes."""
        if not (header := re.search(rf"\.entry\s+{re.escape(self.symbol)}\s*\(([^)]*)\)", self.ptx)):
            return None
        return [
            (kind, int(bits) // 8 * int(count or 1)) for kind, bits, count in _PARAMETER.findall(header[1])
        ]

    def symbol_bytes(self, name: str) -> int | None:
        """The size of a `__constant__` or `__device__` variable, if there is one of that name."""
        form = rf"\.(?:const|global)\s+\.align\s+\d+\s+\.[bfsu](\d+)\s+{re.escape(name)}(?:\[(\d+)\])?\s*[;=]"
        found = re.search(form, self.ptx)
        return int(found[1]) // 8 * int(found[2] or 1) if found else None


def options_for(capability: int, *given: str) -> tuple[str, ...]:
    options = (f"--gpu-architecture={_architecture(capability)}", *_common_options())
    for spellings in _STANDARD, _ARCHITECTURE:
        if any(option.startswith(spellings) for option in given):
            options = tuple(option for option in options if not option.startswith(spellings))
    # NVRTC always optimises, and refuses nvcc's way of asking for that.
    return options + tuple(option for option in given if option not in ("-O1", "-O2", "-O3"))


def compile_kernel(source: str, entry: str, capability: int, *given: str) -> Binary:
    """Build for a compute capability such as 90. Raises BuildError."""
    options = options_for(capability, *given)
    key = hashlib.sha256(repr((source, entry, options, version())).encode()).hexdigest()
    path = cache_path("cuda") / key
    if (binary := _read_cached(path)) is None:
        binary = _compile(source, entry, options)
        _write_cached(path, binary)
    return binary


@functools.cache
def version() -> str:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _library().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value}"


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        raise NoDeviceError(
            f"NVRTC, the CUDA compiler, cannot be loaded; run `pip install 'tunewright[cuda]'` ({error})"
        ) from None


@functools.cache
def _common_options() -> tuple[str, ...]:
    from cuda.pathfinder import find_nvidia_header_directory

    # The toolkit's headers, if any are installed. Only users' kernels include them.
    folders = dict.fromkeys(find_nvidia_header_directory(part) for part in ("cudart", "cccl", "nvcc"))
    # A cache of its own would start the driver, and keep the assembler's report from the log.
    has_cache = tuple(map(int, version().split("."))) >= (12, 9)
    return (
        *("--std=c++17", "--ptxas-options=--verbose"),
        *(["--no-cache"] if has_cache else []),
        *(f"--include-path={folder}" for folder in folders if folder),
    )


def _architecture(capability: int) -> str:
    count = ctypes.c_int()
    _library().nvrtcGetNumSupportedArchs(ctypes.byref(count))
    supported = (ctypes.c_int * count.value)()
    _library().nvrtcGetSupportedArchs(supported)
    if capability not in supported and (older := [known for known in supported if known < capability]):
        return f"compute_{max(older)}"  # the driver finishes the job
    return "sm_90a" if capability == 90 else f"sm_{capability}"  # "a" admits Hopper's own instructions


def _compile(source: str, entry: str, options: tuple[str, ...]) -> Binary:
    library, program = _library(), ctypes.c_void_p()
    is_mangled = entry.startswith("_Z")
    # Only those that the source names: the toolkit's headers get along without.
    headers = {
        name: text for name, text in _HOST_HEADERS.items() if re.search(rf'[<"]{re.escape(name)}[>"]', source)
    }
    stand_ins = len(headers), _strings(list(headers.values())), _strings(list(headers))
    if library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", *stand_ins):
        raise BuildError(f"{entry} does not build: NVRTC cannot take its source")
    try:
        if not is_mangled:
            library.nvrtcAddNameExpression(program, entry.encode())
        failed = library.nvrtcCompileProgram(program, len(options), _strings(options))
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if failed:
            cause = re.search(r"^.*\b(error|fatal)\b.*$", log, re.MULTILINE)
            is_request = failed == _INVALID_OPTION or (cause and cause[0].startswith("__nv_name_map"))
            failure = BuildRequestError if is_request else BuildError
            raise failure(f"{entry} does not build: {cause[0] if cause else log.strip()}", log)
        symbol = ctypes.c_char_p(entry.encode())
        if not is_mangled:
            library.nvrtcGetLoweredName(program, entry.encode(), ctypes.byref(symbol))
        name, ptx = (symbol.value or b"").decode(), _fetch(program, "PTX")
        return Binary(_fetch(program, "CUBIN") or ptx, name, ptx.rstrip(b"\0").decode(), *_usage(log, name))
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def _strings(texts: Sequence[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts)) if texts else None


def _usage(log: str, symbol: str) -> tuple[int, ...]:
    """The registers and the bytes spilt, from the assembler's report."""
    report = rf"properties for {re.escape(symbol)}\s.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.search(report, log, re.DOTALL)
    return (int(found[2]), int(found[1])) if found else ()


def _fetch(program: Any, product: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{product}Size")(program, ctypes.byref(size))
    data = ctypes.create_string_buffer(size.value)
    if size.value:
        getattr(_library(), f"nvrtcGet{product}")(program, data)
    return data.raw


def _read_cached(path: Path) -> Binary | None:
    try:
        data = path.read_bytes()
    except OSError:
        return None
    digest, content = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
    if hashlib.sha256(content).digest() != digest:  # the driver would trust a damaged image
        return None
    fields, _, image = content.partition(b"\0")
    return Binary(image, *json.loads(fields))


def _write_cached(path: Path, binary: Binary) -> None:
    fields = [binary.symbol, binary.ptx, binary.registers, binary.spill_bytes]
    content = json.dumps(fields).encode() + b"\0" + binary.image
    with contextlib.suppress(OSError), atomic_write(path) as draft:  # a read-only home costs only time
        draft.write_bytes(hashlib.sha256(content).digest() + content)
