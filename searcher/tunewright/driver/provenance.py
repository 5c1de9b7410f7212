"""What a run's results depend on, and whether that still holds when it is resumed."""

import os
import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal

from tunewright.config.file import is_litter, with_overrides
from tunewright.config.search import Search
from tunewright.core.code_digest import KERNEL_SUFFIXES, code_digest
from tunewright.core.errors import InputError
from tunewright.driver.edits import (
    differing,
    keeping_former_settings,
    with_edits,
    with_keys,
    with_whole_starts,
)
from tunewright.executors.package import hash_files
from tunewright.formats.yaml import dump_document, parse_document, read_document
from tunewright.ledger.metadata import ASK_AND_TELL, RunMetadata

_PACKAGES = (
    "tunewright",
    "ray",
    "numpy",
    "deap",
    "scikit-learn",
    "pyopencl",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "tensorflow",
    "keras",
)
# What results depend on.
FIXED_KEYS = ("trainable", "settings", "files", "space", "constraints", "objective", "require", "runtime_env")
SPACE_KEYS = ("space", "constraints")
_SHOWN_CHANGES = 10
# The default when runs did not yet record their strategy.
_FORMER_STRATEGY = "genetic"
# A search file, or a dict of its keys.
SearchSource = str | Path | Mapping[str, Any]


def project_folder(metadata: RunMetadata, run_folder: Path) -> Path:
    """Where the search's relative paths start now. Whether the files there are the same is checked later."""
    old, run_folder = Path(metadata.folder), run_folder.resolve()
    names = [Path(path).relative_to(old) for path in metadata.hashes if Path(path).is_relative_to(old)]
    candidates = [old, *run_folder.parents, Path.cwd()]
    if metadata.run_folder:
        # A project that was copied with its runs is the one that its user now edits.
        candidates.insert(0 if names else 1, moved(old, Path(metadata.run_folder), run_folder))
    whole = (each for each in candidates if each.is_dir() and all((each / name).is_file() for name in names))
    return next(whole, old)


def moved(path: str | Path, old: Path, new: Path) -> Path:
    """Where `path` is if it went along from `old` to `new`."""
    return Path(os.path.normpath(new / os.path.relpath(path, old)))


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def first_metadata(
    definition: Search, source: SearchSource, folder: Path, command: Literal["run", "profile"], executor: str
) -> RunMetadata:
    """What a new run records before its first trial."""
    trainable = definition.trainable
    metadata = RunMetadata(
        **paths_metadata(definition, folder, command).facts(),
        command=command,
        name=definition.name,
        search=dump_document(definition.document),
        trainable=definition.document["trainable"],
        settings=trainable.settings,
        objective=definition.objective.spec(),
        strategy=definition.options.strategy,
        stopping_rule="forecast",
        seed=definition.options.seed,
        recorded_table=trainable.recorded_table,
        timing_method=dict(trainable.timing_method),
        executor=executor,
        versions=package_versions(),
        started_at=time.time(),
        sessions=[],
        devices=[],
        total=None,
    )
    if isinstance(source, Mapping) or not Path(source).is_file():  # a pipe can be read only once
        return metadata
    # The search file as written differs from the stored search by the overrides.
    written = dump_document(read_document(Path(source)))
    return metadata.model_copy(
        update={"file": str(definition.folder / Path(source).name), "file_search": written}
    )


def paths_metadata(definition: Search, folder: Path, command: str) -> RunMetadata:
    """Which files the run uses, and where they are."""
    return RunMetadata(
        folder=str(definition.folder),
        run_folder=str(folder.resolve()),
        hashes=definition.hashes,
        code_hashes=_code_hashes(definition),
        shape_tables=shape_tables(definition) if command == "profile" else {},
    )


def _code_hashes(definition: Search) -> dict[str, str]:
    # To a model, kernels' sources are data, with their comments.
    suffixes = {".py", *(KERNEL_SUFFIXES if definition.trainable.model_suffix is None else ())}
    return {str(path): code_digest(path) for path in definition.files if path.suffix in suffixes}


def stored_search(
    run: Path,
    metadata: RunMetadata,
    overrides: Mapping[str, Any],
    function: Callable[..., Any] | None = None,
    *,
    accept: bool = False,
) -> "tuple[Search, Changes]":
    """The search of a run that is to go on.

    Raises InputError if its results would mean something else, unless that is to be accepted.
    """
    changes = Changes(metadata, project_folder(metadata, run), accept=accept)
    try:
        definition = changes.search(run, overrides, function)
    except InputError:
        if metadata.trainable != ASK_AND_TELL and not accept:
            changes.refuse_files()
        raise
    with definition.error_context():
        changes.refuse(definition)
    return definition, changes


def shape_tables(definition: Search) -> dict[str, str]:
    """Hashes by the name that the search uses. Only the driver reads these files."""
    shapes = definition.document.get("shapes")
    names = [name for name in (shapes if isinstance(shapes, list) else [shapes]) if isinstance(name, str)]
    paths = {name: definition.folder / name for name in names}
    return {name: hash_files([path])[str(path)] for name, path in paths.items() if path.is_file()}


class Changes:
    """What differs between what a run recorded and the present. Old and new results must mean the same."""

    def __init__(self, metadata: RunMetadata, project: Path, *, accept: bool = False) -> None:
        self._metadata, self._project, self._accept = metadata, project, accept
        self.stored = dict(metadata.document)
        if metadata.recorded_table and metadata.objective and not self.stored.get("objective"):
            # An earlier release may have read another direction into the table, and chose its trials so.
            self.stored["objective"] = metadata.objective
        self.file = self._moved(metadata.file) if metadata.file else None
        # The search file as the run knows it, and as it is now.
        self._then = self._now = parse_document(metadata.file_search or "{}")
        # One that is gone or unreadable stops nothing, since the run has its own copy.
        try:
            if self.file and self.file.exists() and isinstance(now := read_document(self.file), dict):
                self._then, self._now = with_overrides(self._then, {}), with_overrides(now, {})
        except InputError:
            if accept:
                raise
        self._merged = with_edits(self.stored, self._then, self._now)
        self._edited = sorted(differing(self.stored, self._merged))
        self._overridden: set[str] = set()

    def search(
        self, run: Path, overrides: Mapping[str, Any], function: Callable[..., Any] | None = None
    ) -> Search:
        """The stored search, with the file's edits that apply, and then the overrides."""
        metadata = self._metadata
        if metadata.trainable == ASK_AND_TELL:
            raise InputError(
                f"is run by your own code; go on with `{metadata.resume_command(run)}`", file=str(run)
            )
        self._overridden = {key.partition(".")[0].lower() for key in overrides}
        edited = with_keys(self.stored, self._merged, filter(self._applies, self._edited))
        document = keeping_former_settings(with_overrides(edited, overrides), self.stored)
        document = with_whole_starts(document, self.stored)
        if isinstance(options := document.get("search") or {}, dict) and "strategy" not in options:
            document["search"] = {"strategy": metadata.strategy or _FORMER_STRATEGY, **options}
        definition = Search(document, self._project, str(run), function)
        definition.name, definition.trainable.timing_method = metadata.name, metadata.method
        return definition

    def _applies(self, key: str) -> bool:
        return self._accept or key in FIXED_KEYS

    def file_search(self) -> str:
        """The search file, as far as the run has taken up its edits."""
        keys = filter(self._applies, differing(self._then, self._now))
        return dump_document(with_keys(self._then, self._now, keys))

    def refuse_files(self) -> None:
        """For when the search no longer loads, and so cannot list its files."""
        _refuse(_described(self.files()))

    def refuse(self, definition: Search) -> None:
        """Whether the space has only grown is checked apart, against the run's trials."""
        if self._edited_keys(definition) and (reason := self._incomparable(definition)):
            raise InputError(
                f"{reason} changed since the run began, so old and new results could not be ranked together; "
                "undo that, or start a new run with this one under `search.prior`"
            )
        if not self._accept:
            unasked = [key for key in SPACE_KEYS if key in self._edited and key not in self._overridden]
            _refuse([*map(self._named, unasked), *self.edited(definition)])

    def edited(self, definition: Search) -> list[str]:
        """The keys and the files whose change may alter a configuration's result."""
        return [*map(self._named, self._edited_keys(definition)), *self.edited_files(definition)]

    def _edited_keys(self, definition: Search) -> list[str]:
        keys = differing(self.stored, keeping_former_settings(definition.document, self.stored))
        return [key for key in FIXED_KEYS if key in keys and key not in SPACE_KEYS]

    def _incomparable(self, definition: Search) -> str | None:
        """What no acceptance can make up for."""
        then, now = self.stored.get("trainable"), definition.document["trainable"]
        if then != now and not (":" in str(then) and ":" in str(now)):
            return self._named("trainable")
        was_at_best = str((self.stored.get("objective") or {}).get("at")).lower() == "best"
        if (definition.objective.goals, definition.objective.at_best) != (
            self._metadata.goals.goals,
            was_at_best,
        ):
            return self._named("objective")
        if was_at_best and "require" in differing(self.stored, definition.document):
            return f"{self._named('require')}, which chooses each trial's best epoch,"
        return None

    def _named(self, key: str) -> str:
        return f"`{key}` in {self.file}" if key in self._edited else f"`{key}`"

    def edited_files(self, definition: Search) -> list[str]:
        tables = shape_tables(definition)
        return _described(self.files(definition.hashes)) + [
            name for name, then in self._metadata.shape_tables.items() if tables.get(name, then) != then
        ]

    def ignored_edits(self) -> str | None:
        if not (keys := ", ".join(f"`{key}`" for key in self._edited if not self._applies(key))):
            return None
        return (
            f"{keys} in {self.file} changed, but the run goes on as it was stored; "
            "change it with --set, or take up the file's edits with --accept-changes."
        )

    def files(self, now: Mapping[str, str] | None = None) -> dict[str, Literal["changed", "new", "gone"]]:
        """The sources and data that differ, given their hashes now; by default, of those that the run had.

        The modules that trials imported are among them. A source whose comments alone differ is not.
        """
        metadata = self._metadata
        if now is None:
            now = hash_files(filter(Path.is_file, map(self._found, metadata.hashes)))
        changes: dict[str, Literal["changed", "new", "gone"]] = dict.fromkeys(now, "new")
        for old, digest in metadata.hashes.items():
            # A file named by its absolute path, or a built-in's source, stays where it was.
            new = str(self._moved(old))
            path = old if old in now and new not in now else new
            code = metadata.code_hashes.get(old)
            if path not in now:
                if not is_litter(Path(path)):  # which earlier versions counted
                    changes[path] = "gone"
            elif now[path] == digest or (code and code == code_digest(Path(path))):
                changes.pop(path, None)
            else:
                changes[path] = "changed"
        for path, digest in self.imported().items():
            if not Path(path).is_file():
                changes[path] = "gone"
            elif code_digest(Path(path)) != digest:
                changes[path] = "changed"
        return dict(sorted(changes.items()))

    def imported(self) -> dict[str, str]:
        """The digests that the run recorded of imported modules, by where each is now."""
        return {str(self._found(path)): digest for path, digest in self._metadata.imported.items()}

    def imported_now(self) -> dict[str, str]:
        """Fresh digests of those of them that are still there."""
        return {path: code_digest(Path(path)) for path in self.imported() if Path(path).is_file()}

    def _found(self, path: str) -> Path:
        return next(filter(Path.is_file, (self._moved(path), Path(path))), self._moved(path))

    def _moved(self, path: str) -> Path:
        return moved(path, Path(self._metadata.folder), self._project)


def _described(files: Mapping[str, str]) -> list[str]:
    return [path if how == "changed" else f"{path} ({how})" for path, how in files.items()]


def _refuse(changed: list[str]) -> None:
    if changed:
        more = f" and {len(changed) - _SHOWN_CHANGES} more" if len(changed) > _SHOWN_CHANGES else ""
        raise InputError(
            f"{', '.join(changed[:_SHOWN_CHANGES])}{more} changed since the run began; "
            "go on regardless with --accept-changes (in Python, `accept_changes=True`), "
            "undo that, or start a new run with this one under `search.prior`"
        )
