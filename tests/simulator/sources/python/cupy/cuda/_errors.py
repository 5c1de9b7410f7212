from collections.abc import Iterator
from contextlib import contextmanager

from simulated_gpu.errors import Failure, Status


class StatusError(RuntimeError):
    def __init__(self, status: int, _detail: str = "") -> None:
        super().__init__(status, _detail)
        self.status = status

    def __str__(self) -> str:
        return f"CUDA_ERROR_{Status(self.status).name}: {self.args[1]}"


@contextmanager
def raising(error: type[StatusError]) -> Iterator[None]:
    """Also a decorator."""
    try:
        yield
    except Failure as failure:
        raise error(failure.status, failure.detail) from None
