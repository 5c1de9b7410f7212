"""What a submitted job runs on the cluster's head: `start JOB` or `send JOB`."""

import base64
import io
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

from tunewright.cli import main
from tunewright.formats.yaml import dump_document, parse_document
from tunewright.jobs.bundle import FILES, ORDER, RUN, add_file, relocate
from tunewright.jobs.client import ARCHIVE_MARK
from tunewright.ledger import FILE_NAME as LEDGER_NAME

_JOB_CONFIG_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def start(home: Path) -> None:
    # Ray deletes the job's working folder when the job ends.
    shutil.copytree(Path.cwd(), home)
    order = json.loads((home / ORDER).read_text(encoding="utf-8"))
    for path in order.get("executables", ()):  # Ray unpacks files without their permissions
        Path(f"{home / FILES}{path}").chmod(0o755)
    folder = Path(f"{home / FILES}{order['folder']}")
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    # Workers get their files from the driver, and would otherwise download the whole upload too.
    config = json.loads(os.environ[_JOB_CONFIG_VARIABLE])
    os.environ[_JOB_CONFIG_VARIABLE] = json.dumps(config | {"runtime_env": {}})
    if order["command"] == "resume":
        facts = {name: order[name] for name in ("folder", "search", "hashes")}
        relocate(home / RUN, lambda path: f"{home / FILES}{path}", executor="ray", **facts)
        main(["resume", str(home / RUN)], "tunewright")
    else:
        sections = parse_document(order["search"]).items()
        overrides = [f"--set={key}={dump_document(value)}" for key, value in sections]
        main([order["command"], f"./{order['file']}", "--out", str(home / RUN), *overrides], "tunewright")


def send(home: Path) -> None:
    run = home / RUN
    if not (run / LEDGER_NAME).is_file():
        sys.exit(f"error: the head has no run in {home}; `tunewright job follow` shows whether one began")
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.comment = str(home / FILES).encode()
        for path in run.rglob("*"):
            # The copy of the ledger has what its side files hold.
            if path.is_file() and not path.name.startswith(f"{LEDGER_NAME}-"):
                add_file(packed, path, str(path.relative_to(run)))
    print(ARCHIVE_MARK + base64.b64encode(archive.getvalue()).decode())


if __name__ == "__main__":
    action, job = sys.argv[1:]
    jobs = Path(os.environ.get("TUNEWRIGHT_JOBS") or Path.home() / "tunewright-jobs").resolve()
    {"start": start, "send": send}[action](jobs / job)
