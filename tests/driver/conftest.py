import shutil
import subprocess

import psutil
import pytest


@pytest.fixture
def bowl(project):
    """A search whose trials each note that they began, and take `PAUSE` seconds."""
    project.write(
        "project/bowl.py",
        """
        import os, time

        def height(config):
            if calls := os.environ.get("CALLS"):
                with open(calls, "a") as file:
                    print(config["x"], config["y"], file=file)
            print("." * int(os.environ.get("DOTS", 0)), end="")
            time.sleep(float(os.environ.get("PAUSE", 0)))
            return (config["x"] - 3) ** 2 + config["y"]
        """,
    )
    return project.write(
        "project/bowl.yaml",
        """
        trainable: bowl.py:height
        space: {x: {int: [0, 30]}, y: {int: [0, 99]}}
        search: {strategy: genetic, budget: 8, seed: 4}
        """,
    )


@pytest.fixture
def all_end(project):
    """Waits for processes to end. Those that do not are killed, and fail the test."""

    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def wait(processes):
        assert processes
        try:
            project.wait_for(lambda: not any(map(alive, processes)), seconds=30)
        finally:
            for process in filter(alive, processes):
                print("left behind:", process.cmdline())
                process.kill()

    return wait


@pytest.fixture
def with_mounts():
    """Runs a shell script in a mount namespace of its own."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("cannot make a mount namespace")

    def run(script, *arguments):
        command = ["unshare", "--mount", "sh", "-c", script, "sh", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run
