"""The files in configs/cluster: Slurm's on a real Slurm of one node, and KubeRay's against its schemas."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import jsonschema
import pytest
import yaml

import tunewright

CLUSTER = Path(__file__).parents[2] / "configs" / "cluster"
RAY_JOB = yaml.safe_load((CLUSTER / "kuberay-job.yaml").read_text())
ADDRESS = "10.78.0.1"
SLURM_CONF = """
ClusterName=test
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeAddr={address} CPUs=8 Gres=gpu:2
PartitionName=all Nodes=node Default=YES
"""
# As on Debian, the machine's own name stands for a loopback address, which no other node could reach.
HOSTS = "127.0.0.1 localhost\n127.0.1.1 node\n"
BOOT = f"""
set -e
hostname node
mount --bind hosts /etc/hosts
ip link set lo up
ip link add eth0 type veth peer name eth1
ip address add {ADDRESS}/24 dev eth0
ip link set eth0 up
ip link set eth1 up
mungekey --keyfile munge.key
munged --force --key-file ~/munge.key --socket ~/munge.socket --pid-file ~/munge.pid \\
    --log-file ~/munge.log --seed-file ~/munge.seed
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
timeout 60 sh -c 'until sinfo --noheader --format=%T | grep -qx idle; do sleep 0.5; done'
"""
# The first job gets the signal that comes before the time limit, and the second goes on with its run.
JOBS = """
job=$(sbatch --parsable --nodes=1 --output=first.log slurm.sh search.yaml runs/search)
while [ ! -f held ] && [ -n "$(squeue --noheader)" ]; do sleep 0.5; done
scancel --batch --signal=TERM "$job"
while [ -n "$(squeue --noheader)" ]; do sleep 0.5; done
tunewright status runs/search >between.log
touch released
sbatch --wait --nodes=1 --output=second.log slurm.sh search.yaml runs/search
"""
FUNCTION = """
import os, pathlib, time

def score(config):
    while config["x"] == 4 and not pathlib.Path({home!r}, "released").exists():
        pathlib.Path({home!r}, "held").touch()
        time.sleep(0.2)
    return {{"value": -config["x"], "gpu": os.environ["CUDA_VISIBLE_DEVICES"]}}
"""
SEARCH = "trainable: f.py:score\nspace: {x: [1, 2, 3, 4]}\nsearch: {strategy: grid}\n"


@pytest.fixture
def home():
    """A socket's path must be short, which pytest's folders are not."""
    if os.geteuid() != 0:
        pytest.skip("only root can create network namespaces")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("not isolated in a network namespace that has only loopback")
    with tempfile.TemporaryDirectory(prefix="tw", dir="/tmp", ignore_cleanup_errors=True) as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        yield Path(folder)


def on_a_machine(home, script, **variables):
    """It has namespaces of its own, so all its processes end with the script."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "XDG_"))}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables |= dict.fromkeys(("HOME", "RAY_TMPDIR"), str(home)) | {"PATH": path, "no_proxy": "*"}
    namespaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    done = subprocess.run(
        ["unshare", *namespaces, "bash", "-c", script], cwd=home, env=inherited | variables, timeout=400
    )
    assert done.returncode == 0, "\n".join(f"{log.name}:\n{log.read_text()}" for log in home.glob("*.log"))


@pytest.mark.skipif(
    not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))),
    reason="needs Debian's slurmctld, slurmd and slurm-client",
)
def test_slurm_runs_a_search_on_its_gpus_and_the_same_command_goes_on_with_it(home):
    (home / "slurm.conf").write_text(SLURM_CONF.format(home=home, address=ADDRESS))
    # Slurm wants a device file for each GPU, and takes any.
    (home / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
    (home / "hosts").write_text(HOSTS)
    (home / "f.py").write_text(FUNCTION.format(home=str(home)))
    (home / "search.yaml").write_text(SEARCH)
    shutil.copy(CLUSTER / "slurm.sh", home)
    on_a_machine(home, BOOT + JOBS, SLURM_CONF=str(home / "slurm.conf"))
    assert "stopped (interrupted)" in (home / "between.log").read_text()
    run = tunewright.Run(home / "runs/search")
    assert [(trial.params["x"], trial.status) for trial in run.trials] == [(x, "ok") for x in (1, 2, 3, 4)]
    assert {trial.metrics["gpu"] for trial in run.trials} <= {"0", "1"}
    assert run.metadata.address.startswith(f"{ADDRESS}:")


def test_the_entrypoint_for_kuberay_starts_a_run_shows_its_progress_and_goes_on_with_it(home):
    (home / "project").mkdir()
    (home / "project/f.py").write_text(FUNCTION.format(home=str(home)))
    (home / "project/search.yaml").write_text(SEARCH)
    command = (
        RAY_JOB["spec"]["entrypoint"]
        .replace(" /runs", f" {home}/runs")
        .replace(" /project", f" {home}/project")
    )
    script = f"""
        set -e
        ip link set lo up
        ray start --head --num-gpus=1 >ray.log 2>&1
        ray job submit --submission-id first -- {command} >first.log 2>&1 &
        timeout 120 sh -c 'until ray job status first 2>&1 | grep -q "3/4 done, best value=-3"; do :; done'
        touch released
        wait $!
        ray job submit -- {command} >second.log 2>&1
    """
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    on_a_machine(home, script, RAY_AUTH_TOKEN="a" * 32, RAY_AUTH_MODE="token", **quiet)
    run = tunewright.Run(home / "runs/search")
    assert (run.trial_count, len(run.metadata.sessions), run.best.params) == (4, 2, {"x": 4})


def test_the_pods_for_kuberay_fit_the_schema_of_kubernetes():
    validate = pytest.importorskip("kubernetes_validate").validate
    cluster = RAY_JOB["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]}
        assert validate(pod, "1.31", strict=True)


def closed(schema):
    """Kubernetes drops an unknown field without a word, so here that is an error."""
    if isinstance(schema, dict):
        is_record = isinstance(schema.get("properties"), dict) and schema.get("type") == "object"
        inner = {name: closed(each) for name, each in schema.items()}
        return {"additionalProperties": False, **inner} if is_record else inner
    return schema


@pytest.mark.skipif(
    "KUBERAY_CRD" not in os.environ, reason="KUBERAY_CRD does not name KubeRay's ray.io_rayjobs.yaml"
)
def test_the_job_for_kuberay_fits_its_published_schema():
    definition = yaml.safe_load(Path(os.environ["KUBERAY_CRD"]).read_text())["spec"]
    versions = {f"{definition['group']}/{each['name']}": each for each in definition["versions"]}
    assert RAY_JOB["kind"] == definition["names"]["kind"]
    jsonschema.validate(RAY_JOB, closed(versions[RAY_JOB["apiVersion"]]["schema"]["openAPIV3Schema"]))
