"""What an OpenCL driver for the CPU needs from the operating system to run at full speed."""

import ctypes
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_THREADS = Path("/proc/self/task")


@contextmanager
def pinning_new_threads() -> Iterator[None]:
    """If a driver starts one thread for each usable core, gives each its own.

    Left to the scheduler, threads that wake together often share a core, and a short kernel
    then runs at half its speed.
    """
    before = _thread_ids()
    yield
    started = sorted(_thread_ids() - before)
    if started and len(started) == len(cores := sorted(os.sched_getaffinity(0))):
        for thread, core in zip(started, cores, strict=True):
            with suppress(OSError):
                os.sched_setaffinity(thread, {core})


def _thread_ids() -> set[int]:
    return {int(path.name) for path in _THREADS.iterdir()} if _THREADS.is_dir() else set()


def ask_for_huge_pages(address: int, size_bytes: int) -> None:
    """As NumPy does for its arrays: a kernel striding over small pages waits on the TLB."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        lead = -address % mmap.PAGESIZE
        # Only advice, so a refusal is ignored.
        ctypes.CDLL(None).madvise(
            ctypes.c_void_p(address + lead), ctypes.c_size_t(size_bytes - lead), mmap.MADV_HUGEPAGE
        )
