"""Writes the page to a file that is no part of a run."""

from collections.abc import Sequence
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright.export.results import write_text, writing
from tunewright.ledger import FILE_NAME
from tunewright.report.page import render
from tunewright.report.source import Source

_PAGE_SUFFIXES = (".html", ".htm")


def write_report(sources: Sequence[Source], path: Path) -> None:
    with writing(path):
        _refuse_a_file_of_a_run(sources, path)
    page = render(sources)
    with writing(path):
        write_text(path, page)


def _refuse_a_file_of_a_run(sources: Sequence[Source], path: Path) -> None:
    if path.is_dir():
        raise InputError(f"is a folder; name a file, such as {path / 'report.html'}", file=str(path))
    target = path.resolve()
    # Any run's folder, and not only those reported on.
    if target.suffix.lower() not in _PAGE_SUFFIXES and (target.parent / FILE_NAME).exists():
        raise InputError("could replace a run's own file; end the name in .html", file=str(path))
    for source in sources:
        inputs = filter(None, [source.facts.get("file"), *source.facts.get("hashes", {})])
        if any(Path(name).resolve() == target for name in inputs):
            raise InputError("is a file that the run uses; choose another path", file=str(path))
