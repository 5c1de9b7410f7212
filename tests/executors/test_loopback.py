import ipaddress
import os
import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.ray
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_local_cluster_reaches_for_nothing_beyond_loopback(project):
    project.write("f.py", "import time\ndef score(config):\n    time.sleep(2)\n    return 1\n")
    file = project.write("s.yaml", "trainable: f.py:score\nspace: {x: [1, 2]}")
    # A new user's environment, without the settings that would keep Ray quiet by themselves.
    (home := project.folder / "home").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
        "HOME": str(home)
    }
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "calls",
        "-e",
        "trace=connect,sendto,sendmmsg",
        "-s",
        "0",
    ]

    driver = project.spawn("run", file, "--out", "out", prefix=strace, env=env)
    results, progress = driver.communicate(timeout=240)

    assert driver.returncode == 0, progress
    assert re.search(r"Ray dashboard: http://127\.0\.0\.1:\d+", progress)
    assert results.startswith("Best")
    assert (home / ".ray" / "auth_token").is_file()
    calls = Path("calls").read_text()
    addresses = {
        ipaddress.ip_address((v4 or v6).removeprefix("::ffff:")) for v4, v6 in ADDRESS.findall(calls)
    }
    assert addresses
    assert {address for address in addresses if not address.is_loopback} == set()
    assert "htons(53)" not in calls
