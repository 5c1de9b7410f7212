import json
import os
import runpy
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import ModuleType

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tunewright.cli import main

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

SHARED = Path(__file__).parents[2] / "shared"
# Left alone, Chromium calls home for updates and settings.
QUIET_CHROMIUM = Path(__file__).with_name("quiet-chromium.txt").read_text().split()
STARTUP = Path(__file__).with_name("startup")


def pytest_configure():
    # Ray lowers its workers' priority, and the tests that run beside them would starve them.
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
    runpy.run_path(STARTUP / "sitecustomize.py")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STARTUP)]))
    # Tune's actors do not use the workers that Ray starts ahead.
    os.environ.update(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs a whole group, which is a file unless it names another. Long groups go first."""
    groups = {}
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{item.path.stem}"))
        groups.setdefault(item.get_closest_marker("xdist_group").args, []).append(item)

    def rank(group):
        markers = {marker.name for item in group for marker in item.iter_markers()}
        return -len({item.path for item in group}), "ray" not in markers, "slow" not in markers

    items[:] = [item for group in sorted(groups.values(), key=rank) for item in group]


@pytest.fixture
def shared():
    """Finds reference material that is not part of the repository."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"../shared/{name} is absent")
        return SHARED / name

    return find


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, headless. Closed after each module, as Playwright holds the event loop."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    as_root = os.geteuid() == 0
    with playwright.sync_playwright() as driver:
        # Playwright passes --no-sandbox unless asked for the sandbox, which Chromium refuses to root.
        launched = driver.chromium.launch(
            executable_path=chromium, args=QUIET_CHROMIUM, chromium_sandbox=not as_root
        )
        yield launched
        launched.close()


class Project:
    """A folder of a user's files, and the command line as they would use it there."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def cli(self, *arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def run(self, file, *arguments, out="out", status=0):
        """Runs a search with the local executor and returns its trials."""
        self.cli("run", file, "--out", out, "--executor", "local", *arguments, status=status)
        return self.json("trials", out)

    def spawn(self, *arguments, prefix=(), env=None):
        command = [*prefix, sys.executable, "-m", "tunewright", *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env)

    @staticmethod
    def wait_for(condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.02)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Project(tmp_path)
    # The next test may have modules of the same names.
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and str(vars(module).get("__file__")).startswith(f"{tmp_path}/"):
            del sys.modules[name]
    sys.path[:] = [path for path in sys.path if not Path(path).is_relative_to(tmp_path)]
