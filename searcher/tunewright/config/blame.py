"""Names the search file in the errors that it causes."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from tunewright.core.errors import InputError


@contextmanager
def blame(origin: str | None) -> Iterator[None]:
    """Within it, an InputError that names no file names `origin`."""
    try:
        yield
    except InputError as error:
        error.file = error.file or origin
        raise
    except OSError as error:
        if error.errno not in (errno.ENAMETOOLONG, errno.EACCES):
            raise
        raise InputError(f"{error.filename}: {error.strerror}; check the path", file=origin) from None
