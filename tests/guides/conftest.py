"""Follows a page of the manual as its reader would: one terminal, an empty folder, top to bottom.

| A fenced block that                   | Is                                                     |
| follows `<!-- not run: REASON -->`    | passed over                                            |
| starts with a comment naming a file   | written to that file                                   |
| is `sh` or `python`                   | run, and must succeed                                  |
| is `text`                             | looked for in the last output, whatever its numbers    |
"""

import os
import re
import select
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+)\n")
NUMBER = re.compile(r"\d[\d,]*(\.\d+)?(e[-+]?\d+)?")
BLOCK_SECONDS = 300
# A machine with only loopback. All its processes end with its first one.
OWN_MACHINE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]


def wording(text):
    """Its lines without their figures and their alignment, which differ from one machine to the next."""
    return [" ".join(NUMBER.sub("0", line).split()) for line in text.splitlines() if line.strip()]


class Terminal:
    def __init__(self, home, shell):
        self.home, self._shell = home, shell

    def run(self, script):
        with tempfile.NamedTemporaryFile("r", dir=self.home) as log:
            self._shell.stdin.write(f"{{\n{script}\n}} >{log.name} 2>&1 </dev/null\necho done\n")
            self._shell.stdin.flush()
            ended = select.select([self._shell.stdout], [], [], BLOCK_SECONDS)[0]
            succeeded = ended and self._shell.stdout.readline() == "done\n"
            output = log.read()
        assert succeeded, f"{script}\n{'failed' if ended else 'never ended'}:\n{output}"
        return output

    def follow(self, page):
        """Returns the reader's folder, and all that was printed."""
        folder = self.home / Path(page).stem
        folder.mkdir()
        outputs = [self.run(f"cd {shlex.quote(str(folder))}")]
        for excused, language, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
            if excused:
                continue
            if name := FILE_NAME.match(text):
                (folder / name[1]).write_text(text, encoding="utf-8")
            elif language == "sh":
                outputs.append(self.run(text))
            elif language == "python":
                (folder / "example.py").write_text(text, encoding="utf-8")
                outputs.append(self.run("python example.py"))
            else:
                assert language == "text", f"{page} neither names, runs nor excuses:\n{text}"
                missing = set(wording(text)) - set(wording(outputs[-1]))
                assert not missing, f"{page} shows\n{text}\nbut the output is\n{outputs[-1]}"
        return folder, "".join(outputs)


@contextmanager
def open_terminal(prefix=()):
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="tw", dir="/tmp", ignore_cleanup_errors=True) as home:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            # Compiled kernels are shared with the other tests.
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        }
        with subprocess.Popen(
            [*prefix, "bash", "-euo", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=variables,
            start_new_session=True,
        ) as shell:
            try:
                yield Terminal(Path(home), shell)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
def terminal():
    with open_terminal() as opened:
        yield opened


@pytest.fixture(scope="module")
def isolated_terminal():
    """Here `ray start` has its usual ports to itself, reaches nothing, and ends with the tests."""
    if subprocess.run(shlex.join([*OWN_MACHINE, "ip", "link"]), shell=True, capture_output=True).returncode:
        pytest.skip("needs ip, unshare and the right to create namespaces")
    with open_terminal(OWN_MACHINE) as opened:
        # As in a local cluster, these turn off Ray's metadata queries, route probe and usage reports.
        (opened.home / "ray_bootstrap_config.yaml").write_text("{}")
        opened.run("export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_USAGE_STATS_ENABLED=0 no_proxy='*'")
        opened.run("export RAY_enable_metrics_collection=0 RAY_enable_worker_prestart=0")
        opened.run("export RAY_prestart_worker_first_driver=0 WITHOUT_RAYS='autoscaler log_monitor'")
        # A search starts an actor for each core, and each takes seconds to import Tune.
        opened.run("""export RAY_OVERRIDE_RESOURCES='{"CPU": 1}'""")
        opened.run("ip link set lo up")
        yield opened
