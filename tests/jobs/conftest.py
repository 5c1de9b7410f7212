"""Machines that share nothing but a private network: each has its own namespaces and its own disk."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import zipfile
from pathlib import Path

import pytest

HEAD_IP = "10.77.0.1"
# Ray notices a silent node in about 8 s, and we notice a silent head in 8 s, not in a minute.
IMPATIENT = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "200",
    "RAY_health_check_timeout_ms": "2500",
    "RAY_health_check_failure_threshold": "3",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "16",
}
# Every machine has its own disk at the same path, and cannot see the others'.
BOOT = """
mount --bind "$1" "$2" && mount -t tmpfs none "$1/.." && ip link set lo up && echo up || exit
exec 3<&0
cat <&3 & wait
"""


class Machine:
    def __init__(self, lab, name, ip):
        self.lab, self.name, self.ip = lab, name, ip
        self.disk = lab.folder / "disks" / name
        self.write("ray_bootstrap_config.yaml", "{}")
        namespaces = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        # It lasts as long as its standard input, so it ends with the tests however they end.
        self._holder = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", BOOT, "boot", self.disk, lab.home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        if self._holder.stdout.readline() != "up\n":
            pytest.skip("namespaces cannot be created here")
        self.pid = self._holder.pid

    def write(self, name, text=""):
        (self.disk / name).parent.mkdir(parents=True, exist_ok=True)
        (self.disk / name).write_text(textwrap.dedent(text))

    def spawn(self, *command, **variables):
        enter = [f"--{kind}=/proc/{self.pid}/ns/{file}" for kind, file in self.lab.NAMESPACES.items()]
        return subprocess.Popen(
            ["nsenter", *enter, "env", "-C", self.lab.home, *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self.lab.variables | variables,
        )

    def run(self, *command, status=0, **variables):
        return self.lab.output(self.spawn(*command, **variables), status)

    def start_ray(self, *options, **variables):
        role = [] if "--head" in options else ["--address", self.lab.address]
        start = ["ray", "start", *role, "--node-ip-address", self.ip, "--object-store-memory=80000000"]
        return self.spawn(
            *start, "--disable-usage-stats", "--include-log-monitor=false", *options, **variables
        )

    def unplug(self):
        self.lab.switch.run("ip", "link", "set", f"to-{self.name}", "down")

    def power_off(self):
        """The end of a PID namespace's first process kills all the others."""
        if self._holder.returncode is None:
            self._holder.kill()
            self._holder.communicate()


class Lab:
    NAMESPACES = {"net": "net", "mount": "mnt", "pid": "pid_for_children"}  # noqa: RUF012
    address, dashboard = f"{HEAD_IP}:6379", f"http://{HEAD_IP}:8265"

    def __init__(self, folder):
        self.folder, self.home, self.machines = folder, folder / "home", {}
        self.home.mkdir()
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "XDG_"))},
            **IMPATIENT,
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(self.home)),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "no_proxy": "*",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_enable_metrics_collection": "0",
            "RAY_enable_worker_prestart": "0",
            "RAY_worker_niceness": "0",
            "RAY_prestart_worker_first_driver": "0",
        }
        self.switch = self.machines["switch"] = Machine(self, "switch", None)
        self.switch.run("sh", "-c", "ip link add name lan type bridge && ip link set lan up")

    def add(self, name, ip=None):
        machine = self.machines[name] = Machine(self, name, ip or f"10.77.0.{len(self.machines) + 1}")
        # Process ids are those of the tests' namespace, so only the switch's network is entered.
        plug = (
            f"ip link add name to-{name} type veth peer name eth0 netns {machine.pid} && "
            f"ip link set to-{name} master lan up"
        )
        subprocess.run(["nsenter", f"--net=/proc/{self.switch.pid}/ns/net", "sh", "-c", plug], check=True)
        machine.run("sh", "-c", f"ip address add {machine.ip}/24 dev eth0 && ip link set eth0 up")
        return machine

    def __getitem__(self, name):
        return self.machines[name]

    @staticmethod
    def output(process, status=0):
        output, _ = process.communicate(timeout=150)
        assert process.returncode == status, output
        return output


@pytest.fixture(scope="session")
def wheel():
    """Builds version 99 of a package that is one module."""

    def build(folder, name, source, requires=()):
        folder.mkdir(parents=True, exist_ok=True)
        about = f"{name}-99.dist-info"
        needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
        with zipfile.ZipFile(folder / f"{name}-99-py3-none-any.whl", "w") as packed:
            packed.writestr(f"{name}.py", source)
            packed.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 99\n{needs}")
            packed.writestr(
                f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            packed.writestr(f"{about}/RECORD", "")

    return build


@pytest.fixture(scope="module")
def lab():
    """A head with one CPU and one logical GPU, and a laptop that runs no Ray."""
    if os.geteuid() != 0:
        pytest.skip("only root can create network namespaces")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("not isolated in a network namespace that has only loopback")
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("ip, unshare or nsenter is not installed")
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(prefix="tw", dir="/tmp", ignore_cleanup_errors=True) as folder:
        lab = Lab(Path(folder))
        try:
            head = lab.add("head", HEAD_IP)
            lab.output(head.start_ray("--head", "--num-cpus=1", "--num-gpus=1", "--dashboard-host", HEAD_IP))
            lab.add("laptop")
            yield lab
        finally:
            for machine in lab.machines.values():
                machine.power_off()
