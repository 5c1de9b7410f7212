"""What a submitted job runs on the cluster's head, and the short jobs that bring it files and news."""

import json
import os
import shutil
import signal
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from tunewright.cli import main
from tunewright.executors.ray.job_page import JOB_CONFIG_VARIABLE
from tunewright.formats.yaml import dump_document, parse_document
from tunewright.jobs.bundle import FILES, ORDER, relocate
from tunewright.jobs.client import PIECE
from tunewright.jobs.homes import RUN, jobs_folder, kept_states
from tunewright.jobs.transfer import print_answer, print_run
from tunewright.ledger import FILE_NAME as LEDGER_NAME

_READING_SECONDS = 6 * 3600


def start(home: Path) -> None:
    # Ray deletes the job's working folder when the job ends.
    if Path(PIECE).is_file():
        with zipfile.ZipFile(upload := _add_piece(home)) as packed:
            packed.extractall(home)
        upload.unlink()
    else:
        shutil.copytree(Path.cwd(), home)
    order = json.loads((home / ORDER).read_text(encoding="utf-8"))
    for path in order.get("executables", ()):  # Ray unpacks files without their permissions
        Path(f"{home / FILES}{path}").chmod(0o755)
    folder = Path(f"{home / FILES}{order['folder']}")
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    # Workers get their files from the driver, and would otherwise download the whole upload too.
    config = json.loads(os.environ[JOB_CONFIG_VARIABLE])
    os.environ[JOB_CONFIG_VARIABLE] = json.dumps(config | {"runtime_env": {}})
    if order["command"] == "resume":
        facts = {name: order[name] for name in ("folder", "search", "hashes")}
        relocate(home / RUN, lambda path: f"{home / FILES}{path}", executor="ray", **facts)
        main(["resume", str(home / RUN)], "tunewright")
    else:
        sections = parse_document(order["search"]).items()
        overrides = [f"--set={key}={dump_document(value)}" for key, value in sections]
        main([order["command"], f"./{order['file']}", "--out", str(home / RUN), *overrides], "tunewright")


def _add_piece(home: Path) -> Path:
    home.mkdir(parents=True, exist_ok=True)
    with Path(PIECE).open("rb") as piece, (upload := home / "upload.zip").open("ab") as whole:
        shutil.copyfileobj(piece, whole)
    return upload


def receive(home: Path) -> None:
    _add_piece(home)
    print_answer({}, sys.stdout)


def list_kept(home: Path) -> None:
    print_answer({"folder": str(home.parent), "states": kept_states(home.parent)}, sys.stdout)


def send(home: Path) -> None:
    run = home / RUN
    if not (run / LEDGER_NAME).is_file():
        sys.exit(f"error: the head has no run in {home}; `tunewright job follow` shows whether one began")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Ray keeps a job's output on the head's disk. The reader stops this job once it has all.
    with suppress(KeyboardInterrupt):
        print_run(run, {"files": str(home / FILES), "run": str(run)}, sys.stdout)
        time.sleep(_READING_SECONDS)
    sys.stdout.flush()
    os.ftruncate(sys.stdout.fileno(), 0)


if __name__ == "__main__":
    action, job = sys.argv[1:]
    {"start": start, "receive": receive, "list": list_kept, "send": send}[action](jobs_folder() / job)
