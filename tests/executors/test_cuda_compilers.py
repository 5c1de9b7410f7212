"""A context takes some of a GPU's memory, so the processes that compile ahead for CUDA must make none."""

import os

import pytest

from tunewright.config.search import Search
from tunewright.core.trainable import Placement
from tunewright.core.trial import Job
from tunewright.executors.package import Package, hash_files
from tunewright.executors.worker.host import Host

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(
        "SIMULATED_GPUS" not in os.environ, reason="only the simulated GPU lists its contexts"
    ),
]
SEARCH = """
trainable: kernel
settings:
  source: fill.cu
  entry: fill
  sizes: {n: 32}
  global_size: [n]
  local_size: [32]
  arguments: {y: {dtype: float32, shape: [n], output: true}}
  reference: check.py:expected
space: {UNUSED: [1, 2, 3]}
"""


class Contexts:
    """A request that a child process answers with the GPUs on which it has a context."""

    def __reduce__(self):
        return eval, ("lambda server: __import__('simulated_gpu').devices_with_context()",)


def test_only_the_process_that_times_has_a_context(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    project.write("fill.cu", 'extern "C" __global__ void fill(float* y) { y[threadIdx.x] = 1; }')
    project.write("check.py", "def expected(y):\n    return {'y': y * 0 + 1}")
    search = Search.load(project.write("s.yaml", SEARCH))
    jobs = [Job({"UNUSED": value}, problem=search.trainable.problem()) for value in (1, 2, 3)]
    host = Host(Placement(cpus=1, gpus=1), {})
    try:
        assert host.open(Package.of(search.trainable, search.folder, hash_files(search.files), 60)).sliding
        for at, job in enumerate(jobs):
            reply = host.run([job], False, upcoming=jobs[at:])
            while not (outcomes := getattr(reply, "outcomes", reply)):
                reply = host.go_on()
            assert outcomes[0].status == "ok"
        # It has a process only because it has compiled.
        (compiler,) = host._compilers._compilers
        assert compiler.call(Contexts(), timeout=60) == []
        assert host._child.call(Contexts(), timeout=60) == [0]
    finally:
        host.close()
