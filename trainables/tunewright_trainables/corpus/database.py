"""A built corpus: one SQLite file, with a row for each source file."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from tunewright.core.errors import InputError
from tunewright.formats.files import too_large
from tunewright_trainables.corpus.compiler import Compiler, Quality, Verdict
from tunewright_trainables.corpus.definitions import fingerprint, is_useful_kernel, split_definitions
from tunewright_trainables.corpus.sources import SourceFile
from tunewright_trainables.corpus.vocabulary import Vocabulary, VocabularyKind

FORMAT = 1
MAX_BYTES = 2_000_000_000
_APPLICATION_ID = int.from_bytes(b"TwCo")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE files (
    name TEXT PRIMARY KEY, quality TEXT NOT NULL, reason TEXT NOT NULL, duplicate_of TEXT,
    missing_headers TEXT NOT NULL, cycles TEXT NOT NULL, source TEXT NOT NULL, text TEXT NOT NULL
);
"""


@dataclass(frozen=True)
class CorpusFile:
    name: str
    quality: Quality
    reason: str
    duplicate_of: str | None
    missing_headers: list[str]
    cycles: list[str]
    text: str

    @property
    def notes(self) -> list[str]:
        return [
            *([self.reason] if self.reason else []),
            *([f"duplicate of {self.duplicate_of}"] if self.duplicate_of else []),
            *(f"missing header {name}" for name in self.missing_headers),
            *(f"include cycle {cycle}" for cycle in self.cycles),
        ]


def write_corpus(path: Path, compiler: Compiler, files: Iterable[tuple[SourceFile, Verdict]]) -> None:
    originals: dict[frozenset[str], str] = {}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_SCHEMA)
        facts = {"clang": json.dumps(compiler.version), "defines": json.dumps(compiler.defines)}
        database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
        for file, verdict in files:
            content = frozenset(map(fingerprint, split_definitions(verdict.text)))
            duplicate_of = originals.get(content) if content else None
            originals.setdefault(content, file.name)
            notes = map(json.dumps, (file.missing_headers, file.cycles))
            database.execute(
                "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (file.name, verdict.quality, verdict.reason, duplicate_of, *notes, file.text, verdict.text),
            )


class Corpus:
    def __init__(self, path: Path) -> None:
        def refuse(cause: str) -> InputError:
            return InputError(f"{cause}; build one with `tunewright corpus FOLDER --to FILE`", file=str(path))

        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise too_large(path, MAX_BYTES, "build it from fewer files")
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
                kind = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
                if kind != (_APPLICATION_ID, FORMAT):
                    raise refuse(f"is not a corpus of format {FORMAT}" if path.stat().st_size else "is empty")
                facts = database.execute("SELECT name, value FROM facts").fetchall()
                rows = database.execute(
                    "SELECT name, quality, reason, duplicate_of, missing_headers, cycles, text "
                    "FROM files ORDER BY name"
                ).fetchall()
        except sqlite3.Error as error:
            raise refuse(f"cannot be read as a corpus ({error})") from None
        self.path = path
        self.facts = {name: json.loads(value) for name, value in facts}
        self.files = [
            CorpusFile(name, quality, reason, original, json.loads(missing), json.loads(cycles), text)
            for name, quality, reason, original, missing, cycles, text in rows
        ]
        # What a model learns from.
        self.texts = [file.text for file in self.files if file.quality == "good" and not file.duplicate_of]

    def check_usable(self, origin: str) -> None:
        if not self.texts:
            first = self.files[0]
            raise InputError(
                f"no file holds a useful kernel that compiles ({first.name}: {first.reason}); "
                "list the causes with `tunewright corpus --files`",
                file=origin,
            )

    def statistics(self) -> dict[str, Any]:
        qualities = Counter(file.quality for file in self.files)
        definitions = [definition for text in self.texts for definition in split_definitions(text)]
        vocabularies = {kind: Vocabulary.of(kind, self.texts) for kind in get_args(VocabularyKind)}
        return {
            "files": len(self.files),
            **{quality: qualities[quality] for quality in get_args(Quality)},
            "duplicates": qualities["good"] - len(self.texts),
            "missing_headers": len({name for file in self.files for name in file.missing_headers}),
            "cycles": len({cycle for file in self.files for cycle in file.cycles}),
            "kernels": sum(map(is_useful_kernel, definitions)),
            "lines": sum(text.count("\n") for text in self.texts),
            "characters": sum(map(len, self.texts)),
            "greedy_tokens": sum(len(vocabularies["greedy"].encode(text)) for text in self.texts),
            **{f"{kind}_vocabulary": len(vocabulary) for kind, vocabulary in vocabularies.items()},
        }
