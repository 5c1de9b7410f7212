"""Tunes a kernel whose source and arrays are in the caller's memory."""

import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tunewright.api import searches
from tunewright.api.run import Run
from tunewright.config.in_memory import KernelInMemory
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import Trial
from tunewright.driver.launch import new_run_folder
from tunewright.formats.files import writing
from tunewright.ledger import Ledger

KEPT_NAME = "kernel"
_Part = str | os.PathLike[str]


def tune_source(
    source: _Part | Callable[..., str] | Sequence[_Part | Callable[..., str]],
    entry: str | None = None,
    arguments: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    outputs: str | Sequence[str] = (),
    language: str | None = None,
    out: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    executor: str = "ray",
    address: str | None = None,
    progress: bool = True,
    on_trial: Callable[[Trial], object] | None = None,
    **keywords: Any,
) -> Run:
    """Tunes the OpenCL or CUDA kernel `entry`, and leaves the caller's arrays as they are.

    `source` is its text or file, a list of those, or a function that makes the text from the parameters.
    `arguments` are NumPy arrays and numbers, by name or in order, and `outputs` names those that are checked.
    `language` is "opencl" or "cuda", if the source does not show it. Further keywords are a search file's
    keys, such as `space`, or the `kernel` trainable's settings, such as `global_size` and `reference`, with
    a function wherever a search file names one. The rest are `search`'s.
    """
    name = keywords.pop("name", None) or "".join(re.findall(r"^\w+", str(entry or ""))) or KEPT_NAME
    folder = Path(out) if out else new_run_folder(str(name))
    names = (f"{KEPT_NAME}-{count}" if count > 1 else KEPT_NAME for count in itertools.count(1))
    kept = next(folder / each for each in names if not os.path.lexists(folder / each))
    kernel = KernelInMemory(source, entry, arguments, outputs, language, keywords | {"name": name}, kept)
    run = searches.profile if keywords.get("shapes") else searches.search
    with _kept_if_recorded(kept):
        with writing(folder):
            kernel.write()
        return run(
            kernel.document(),
            folder,
            overrides=overrides,
            executor=executor,
            address=address,
            progress=progress,
            on_trial=on_trial,
        )


@contextmanager
def _kept_if_recorded(kept: Path) -> Iterator[None]:
    """Makes that folder, and removes it again if the search fails and cannot be resumed."""
    with writing(kept.parent):
        made = [folder for folder in kept.parents if not folder.exists()]
        kept.mkdir(parents=True)
    try:
        yield
    except BaseException as error:
        if isinstance(error, InputError) and error.key:
            error.key = error.key.removeprefix("settings.")  # as the caller wrote it
        if not _is_needed(kept, is_mistaken=isinstance(error, InputError)):
            shutil.rmtree(kept, ignore_errors=True)
            with suppress(OSError):
                for folder in made:
                    folder.rmdir()
        raise


def _is_needed(kept: Path, *, is_mistaken: bool) -> bool:
    with suppress(TunewrightError), Ledger.open(kept.parent) as ledger:
        is_used = kept.resolve() in (Path(path).parent for path in ledger.metadata().hashes)
        return is_used and bool(ledger.numbers() or not is_mistaken)
    return False
