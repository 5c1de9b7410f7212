"""Installs requirements once on a machine, in a virtual environment that also sees what is installed."""

import fcntl
import hashlib
import importlib.util
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from tunewright.core.errors import TunewrightError
from tunewright.core.values import canonical
from tunewright.executors.requirements import Line
from tunewright_kernels.files import cache_path

_STEP_SECONDS = 3600
_SHOWN_LINES = 12


def installed(lines: Sequence[Line], root: Path, variables: Mapping[str, str], session: str | None) -> Path:
    """The environment's folder. This machine has the lines' files under `root`, and pip gets `variables`.

    After a failure, the other workers of that `session` get the same error without trying again.
    """
    digests = []
    for path in (path for line in lines if line.path for path in line.files):
        with Path(f"{root}{path}").open("rb") as file:
            digests.append([str(path), hashlib.file_digest(file, "sha256").hexdigest()])
    key = canonical([sys.prefix, sys.version, [line.text(Path()) for line in lines], digests])
    folder = cache_path("pip") / hashlib.sha256(key.encode()).hexdigest()[:32]
    folder.parent.mkdir(parents=True, exist_ok=True)
    ready, failure = folder / "ready", folder / f"failed{session}"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if session and failure.exists():
            raise TunewrightError(failure.read_text())
        if not ready.exists():
            # It is built in place, since its scripts name their interpreter by its path.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                _build(folder, lines, root, variables, lock)
            except TunewrightError as error:
                failure.write_text(str(error))
                raise
            ready.touch()
    return folder


def site_packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def _build(
    folder: Path, lines: Sequence[Line], root: Path, variables: Mapping[str, str], lock: IO[str]
) -> None:
    has_pip = importlib.util.find_spec("pip")
    _run([sys.executable, "-m", "venv", *(["--without-pip"] if has_pip else []), folder], variables, lock)
    machines = [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else []), *site.getsitepackages()]
    links = "".join(f"import site; site.addsitedir({path!a})\n" for path in machines)
    (site_packages(folder) / "zz-machine.pth").write_text(links)
    # Building a project writes into its folder, so pip gets copies.
    copies = folder / "sources"
    for path in (path for line in lines if line.path for path in line.files):
        (copy := Path(f"{copies}{path}")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(f"{root}{path}", copy)
    requirements = folder / "requirements.txt"
    requirements.write_text("".join(f"{line.text(copies)}\n" for line in lines), encoding="utf-8")
    options = ["--quiet", "--no-input", "--no-user", "--no-warn-conflicts", "--disable-pip-version-check"]
    _run([folder / "bin/python", "-P", "-m", "pip", "install", *options, "-r", requirements], variables, lock)


def _run(command: Sequence[str | Path], variables: Mapping[str, str], lock: IO[str]) -> None:
    try:
        subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # An installer that outlives its worker keeps the others out until it ends.
            pass_fds=[lock.fileno()],
            timeout=_STEP_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise TunewrightError(f"`runtime_env.pip` was not installed within {_STEP_SECONDS} s") from None
    except subprocess.CalledProcessError as error:
        said = "\n".join(error.output.decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:])
        raise TunewrightError(f"`runtime_env.pip` could not be installed: {said}") from None
