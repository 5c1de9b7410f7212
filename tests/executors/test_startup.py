"""A local cluster that is slow to start, or does not. `ray.init` is replaced, so none is started."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest
import ray
from ray._private import services

from tunewright.core.errors import TunewrightError
from tunewright.core.workers import Observer
from tunewright.executors.ray import startup
from tunewright.executors.ray.cluster import connected


@pytest.fixture
def start_node(tmp_path, monkeypatch):
    """Starts a process of the name that Ray's node has."""
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    (program := tmp_path / "raylet").symlink_to(shutil.which("sh"))
    nodes = []

    def start():
        command = [program, "-c", "echo; read line"]
        nodes.append(node := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        node.stdout.readline()
        return node

    yield start
    for node in nodes:
        node.kill()
        node.communicate()


def found_after(attempts, monkeypatch):
    answers = [None] * attempts

    def get_node():
        if answers:
            answers.pop()
            raise RuntimeError("no such node")

    monkeypatch.setattr(services, "get_node", get_node)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (
            Exception("The node timed out. It may be overloaded.\nTraceback"),
            "TUNEWRIGHT_WAIT_SECONDS above 100",
        ),
        (RuntimeError("Failed to start GCS. Last lines:\nTraceback"), "session_latest/logs"),
        (OSError("AF_UNIX path length cannot exceed 107 bytes"), "Set RAY_TMPDIR"),
    ],
)
def test_a_failed_start_is_one_line_and_leaves_no_process(error, remedy, start_node, monkeypatch):
    nodes = []

    def init(*_, **__):
        nodes.append(start_node())
        raise error

    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(TunewrightError, match=remedy) as caught, connected("local", Observer()):
        pass
    assert "\n" not in str(caught.value)
    assert [node.wait(10) for node in nodes] == [-9]


def test_a_slow_node_is_waited_for_and_a_dead_one_replaced(start_node, monkeypatch):
    found_after(3, monkeypatch)
    nodes = []

    def init(*_, **__):
        nodes.append(start_node())
        if len(nodes) == 1:
            nodes[0].kill()
            nodes[0].wait()
        services.get_node()
        return SimpleNamespace(dashboard_url=None)

    monkeypatch.setattr(ray, "init", init)
    with connected("local", Observer()):
        assert [node.poll() for node in nodes] == [-9, None]


def test_the_wait_for_a_node_ends(start_node, monkeypatch):
    found_after(10**6, monkeypatch)
    monkeypatch.setattr(startup, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(ray, "init", lambda *_, **__: (start_node(), services.get_node()))
    with pytest.raises(TunewrightError, match="did not start: no such node"), connected("local", Observer()):
        pass


def test_rays_limits_follow_the_users(monkeypatch):
    monkeypatch.setenv("TUNEWRIGHT_WAIT_SECONDS", "300.5")
    monkeypatch.setenv("RAY_worker_register_timeout_seconds", "7")
    variables = startup.patient_variables()
    assert variables["RAY_gcs_server_port_wait_time_s"] == "301"
    assert variables["RAY_worker_register_timeout_seconds"] == "7"


def test_a_full_disk_is_named_before_anything_starts(start_node, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**30, free=0))
    monkeypatch.delattr(ray, "init")
    with pytest.raises(TunewrightError, match=f"{tmp_path}/ray is full"), connected("local", Observer()):
        pass
