"""Builds a corpus once for each content and set of options."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path

from tunewright.core.errors import InputError
from tunewright_trainables.corpus.compiler import Compiler, Verdict
from tunewright_trainables.corpus.database import FORMAT, write_corpus
from tunewright_trainables.corpus.sources import SUFFIXES, SourceFile, read_sources
from tunewright_trainables.data.cache import content_key, prepared

_FILE_NAME = "corpus.sqlite"


def prepare_corpus(paths: Sequence[Path], defines: Sequence[str] = ()) -> Path:
    """The corpus of these folders and files. One file that is not OpenCL source is taken as built."""
    if len(paths) == 1 and paths[0].is_file() and paths[0].suffix.lower() not in SUFFIXES:
        if defines:
            raise InputError("is built already, so macros cannot be defined; remove them", file=str(paths[0]))
        return paths[0]
    sources = read_sources(paths)
    compiler = Compiler(defines)

    def judge(file: SourceFile) -> Verdict:
        return Verdict("bad", reason=file.fault) if file.fault else compiler.judge(file.text)

    def build(folder: Path) -> None:
        # Threads suffice, as the work is in clang's processes.
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            write_corpus(folder / _FILE_NAME, compiler, zip(sources, pool.map(judge, sources), strict=True))
        finally:
            pool.shutdown(cancel_futures=True)

    key = content_key([], [FORMAT, compiler.version, compiler.defines, list(map(astuple, sources))])
    return prepared("corpus", key, build) / _FILE_NAME
