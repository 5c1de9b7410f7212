"""Packs a search, or a run to go on with, for a head that shares no files with this machine.

The archive has each input under `files/` at its absolute path, so that relative paths keep working.
"""

import json
import os
import re
import sqlite3
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunewright.config.search import Search
from tunewright.core.errors import InputError
from tunewright.core.projects import JOB_MARK
from tunewright.core.trial_files import TRIALS_NAME
from tunewright.driver.mending import Mending, with_added_trials
from tunewright.driver.provenance import shape_tables, stored_search
from tunewright.executors.own_packages import OwnPackages
from tunewright.executors.package import Package
from tunewright.formats.yaml import dump_document
from tunewright.jobs.homes import RUN
from tunewright.ledger import FILE_NAME as LEDGER_NAME
from tunewright.ledger import Ledger
from tunewright.ledger.metadata import CALLABLE, RunMetadata
from tunewright.progress import Progress
from tunewright.strategies.loading import strategy_files

FILES, ORDER = "files", "order.json"
# Of a search's sources and data, and of a run's own folder. The head holds an upload in memory.
MAX_BYTES, MAX_RUN_BYTES = 100_000_000, 2_000_000_000
_OF_THE_DRIVER = re.compile(rf"{LEDGER_NAME}(-\w+)?|driver\.lock|\.driver-\w+|{TRIALS_NAME}/\d+\.stop")
_KEYS_WITH_PATHS = ("trainable", "settings", "files", "shapes", "search")


@dataclass(frozen=True)
class Repairs:
    """The options of `resume` that mend a run."""

    retry: tuple[str, ...] = ()
    accept_changes: bool = False
    add_trials: int | None = None


def pack(
    source: Path, overrides: Mapping[str, Any], profile: bool, archive: Path, repairs: Repairs | None = None
) -> str:
    """Checks what needs no device, writes the zip archive, and returns the search's name."""
    repairs = repairs or Repairs()
    if source.is_dir():
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, LEDGER_NAME)
            return _pack(source, _mended(source, overrides, repairs, copy), profile, archive, copy)
    if repairs != Repairs():
        raise InputError(
            "is no run's folder, which --retry, --accept-changes and --add-trials need", file=str(source)
        )
    return _pack(source, Search.load(source, overrides), profile, archive, None)


def _pack(source: Path, definition: Search, profile: bool, archive: Path, ledger: Path | None) -> str:
    resuming = ledger is not None
    if profile or definition.has_shapes:
        definition.problems()
    if not definition.timed:
        definition.plan(None, None)
    search_file = definition.folder / source.name
    inputs = {*definition.files, *_driver_inputs(definition), *([] if resuming else [search_file])}
    if (size := sum(path.stat().st_size for path in inputs)) > MAX_BYTES:
        raise InputError(
            f"has {size / 1e6:,.0f} MB of files, and a job may carry {MAX_BYTES // 10**6} MB; "
            "copy them to the head, and use `tunewright run --address auto` there",
            file=str(source),
        )
    own_files = run_files(source) if resuming else {}
    if (size := sum(own_files.values())) > MAX_RUN_BYTES:
        raise InputError(
            f"holds {size / 1e9:,.1f} GB, and a job may carry {MAX_RUN_BYTES // 10**9} GB of a run; move "
            f"finished trials' files out of `{TRIALS_NAME}`, or use `tunewright resume` on one of the nodes",
            file=str(source),
        )
    document = _portable(definition, inputs)
    package = Package.of(definition.trainable, definition.folder, definition.hashes, None)
    drivers = OwnPackages.find(
        [str(definition.options.strategy).partition(":")[0]], inputs, definition.folder
    )
    inputs |= {*map(Path, package.package_hashes), *drivers.files()}
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for path in inputs:
            if path.name == LEDGER_NAME:
                add_ledger(packed, path, f"{FILES}{path}")
            else:
                packed.write(path, f"{FILES}{path}")
        packages = sorted(map(str, {*package.packages, *drivers.places}))
        packed.writestr(f"{FILES}/{JOB_MARK}", json.dumps(packages))
        if ledger:
            packed.write(ledger, f"{RUN}/{LEDGER_NAME}")
        for name in own_files:
            packed.write(source / name, f"{RUN}/{name}")
        order = {
            "command": "resume" if resuming else "profile" if profile else "run",
            "folder": str(definition.folder),
            "file": source.name,
            "search": dump_document(document),
            "hashes": definition.hashes,
            "executables": [str(path) for path in inputs if os.access(path, os.X_OK)],
        }
        packed.writestr(ORDER, json.dumps(order))
    return definition.name


def run_files(run: Path) -> dict[str, int]:
    """Sizes by relative name, without the ledger and what only a running driver needs."""
    sizes = {}
    for parent, _, names in os.walk(run):
        for path in (Path(parent, name) for name in names):
            name = str(path.relative_to(run))
            with suppress(OSError):  # a running trial may be replacing it
                if path.is_file() and not _OF_THE_DRIVER.fullmatch(name):
                    sizes[name] = path.stat().st_size
    return sizes


def add_ledger(packed: zipfile.ZipFile, path: Path, name: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _copy_ledger(path, copy := Path(scratch, LEDGER_NAME))
        packed.write(copy, name)


def _copy_ledger(path: Path, copy: Path) -> None:
    """As of one moment, since its search may be running."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as ledger:
        ledger.execute("VACUUM INTO ?", [str(copy)])


def relocate(run: Path, moved: Callable[[str], str], **changes: Any) -> None:
    """Tells a run where its sources and data are on the machine that it has come to."""
    with Ledger.open(run, write=True) as ledger:
        old = RunMetadata.of(ledger.facts() | changes)
        paths = RunMetadata(
            folder=moved(old.folder),
            file=old.file and moved(old.file),
            hashes={moved(path): digest for path, digest in old.hashes.items()},
            code_hashes={moved(path): digest for path, digest in old.code_hashes.items()},
            # What only the other machine has cannot be checked here.
            imported={
                moved(path): digest for path, digest in old.imported.items() if Path(moved(path)).is_file()
            },
            run_folder=str(run.resolve()),
            address=None,
        )
        ledger.record(RunMetadata.of(changes | paths.facts()))


def _mended(run: Path, overrides: Mapping[str, Any], repairs: Repairs, copy: Path) -> Search:
    """The search that goes on. What changed is recorded in a `copy` of the ledger, for the head to resume."""
    with Ledger.open(run) as ledger:
        metadata = ledger.metadata()
        if metadata.trainable == CALLABLE:
            raise InputError("was started with a callable, which a job cannot carry", file=str(run))
        overrides = with_added_trials(overrides, repairs.add_trials, ledger)
    definition, changes = stored_search(run, metadata, overrides, accept=repairs.accept_changes)
    _copy_ledger(run / LEDGER_NAME, copy)
    with Ledger.open(copy.parent, write=True) as ledger:
        mending, observer = Mending(ledger, definition, changes, repairs.retry), Progress()
        mending.record_edits(observer)
        mending.record_plans(observer)
    return definition


def _driver_inputs(definition: Search) -> Iterator[Path]:
    """The strategy, the tables of shapes and the priors, which no worker reads."""
    yield from strategy_files(definition.options.strategy, definition.folder)
    for name in shape_tables(definition):
        yield (definition.folder / name).resolve()
    for name in definition.options.prior:
        path = (definition.folder / name).resolve()
        if not (file := path / LEDGER_NAME if path.is_dir() else path).is_file():
            raise InputError(f"`{name}` is no run folder or table", "search.prior", definition.origin)
        yield file


def _portable(definition: Search, inputs: Set[Path]) -> dict[str, Any]:
    """The document, in which absolute paths and links to the inputs have become plain relative paths."""
    folder = definition.folder
    carried = {*inputs, *(parent for path in inputs for parent in path.parents)}

    def rewritten(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: rewritten(each, key) for name, each in value.items()}
        if isinstance(value, list):
            return [rewritten(each, key) for each in value]
        if not isinstance(value, str) or "\0" in value:
            return value
        name, colon, function = value.rpartition(":") if ".py:" in value else (value, "", "")
        plain = Path(os.path.normpath(folder / os.path.expanduser(name)))  # noqa: PTH111
        path = plain if plain in carried else Path(os.path.realpath(plain))
        # A setting such as `/tmp` may lie above the inputs without being one.
        is_input = path in carried and (key == "files" or not folder.is_relative_to(path))
        if is_input and (path != plain or name.startswith(("/", "~"))):
            return f"{os.path.relpath(path, folder)}{colon}{function}"
        return value

    document = {
        key: rewritten(value, key) if key in _KEYS_WITH_PATHS else value
        for key, value in definition.document.items()
    }
    if modules := (environment := document.get("runtime_env") or {}).get("py_modules"):
        document["runtime_env"] = environment | {"py_modules": rewritten(modules, "files")}
    return document
