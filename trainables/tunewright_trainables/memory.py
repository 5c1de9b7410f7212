"""The most memory that this process holds during a stretch of work."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

_SAMPLING_SECONDS = 0.02


@contextmanager
def sampling_memory(note: Callable[[int], object]) -> Iterator[None]:
    """Calls `note` with the resident bytes, often and at the end. The system's peak cannot be reset."""
    process, done = psutil.Process(), threading.Event()

    def sample() -> None:
        ended = False
        while not ended:
            ended = done.wait(_SAMPLING_SECONDS)
            note(process.memory_info().rss)

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield
    finally:
        done.set()
        sampler.join()
