"""`verify` and `rerun --dump`, on one small campaign whose source is then edited."""

import json
import pickle
import shutil
from contextlib import nullcontext
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

import tunewright
from tunewright.api import verification
from tunewright.core.pace import measure_pace
from tunewright.core.trainable import Placement
from tunewright.core.trial import Outcome, TrialFailure
from tunewright.core.workers import Workers
from tunewright.driver.verification.slowdown import Change, against_record, drag, side_by_side
from tunewright.executors.worker.main import Server
from tunewright_kernels.measurement import timing
from tunewright_trainables.python_kernel import clocks

SOURCE = """
#if V == 3
#error three is refused
#endif
kernel void twice(global const float *x, global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = (V == 2 && i == 5 ? 3 : 2) * x[i];
}
"""
SLOWED = SOURCE.replace("if (i < n)", "for (volatile int j = 0; j < 3000; j++);\n    if (i < n)")
SEARCH = """
trainable: kernel
settings:
  source: k.cl
  entry: twice
  options: [-cl-mad-enable]
  defines: {HALF: n // 2}
  sizes: {n: 1000}
  global_size: [n]
  local_size: [32]
  arguments:
    x: {dtype: float32, shape: [n]}
    y: {dtype: float32, shape: [n], output: true}
    count: {dtype: int32, value: n}
  reference: k.py:expected
space: {V: [1, 2, 3]}
search: {strategy: grid}
"""
REFERENCE = "def expected(x, **_):\n    return {'y': 2 * x}\n"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    for name, text in {"k.cl": SOURCE, "k.py": REFERENCE, "s.yaml": SEARCH}.items():
        (folder / name).write_text(text)
    run = tunewright.search(folder / "s.yaml", folder / "run", executor="local", progress=False)
    run.export("profiles", folder / "p.json")
    return folder


class InThisProcess(Workers):
    """Spares a test the start of a worker."""

    def __init__(self, _executor, package, *_, **__):
        self._server = Server()
        self._server.evaluator = pickle.loads(package.trainable).open(Placement(cpus=1))

    def devices(self):
        return [self._server.evaluator.describe_device()]

    def run(self, next_task, device_kind=None):
        while task := next_task():
            try:
                jobs, server = task.jobs, self._server
                outcomes = server.compare(jobs) if task.interleaved else server.evaluate(jobs[0])
            except TrialFailure as failure:
                outcomes = [Outcome.of_failure(failure)]
            task.on_done(outcomes, "")


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(verification, "open_pool", lambda *given, **_: nullcontext(InThisProcess(*given)))
    monkeypatch.setattr(timing, "_MIN_COMPARISON_SECONDS", 0.02)
    monkeypatch.setattr(timing, "_MAX_COMPARISON_SECONDS", 0.05)


@pytest.fixture
def shipped(project, tuned):
    for name in "k.cl", "k.py", "s.yaml", "p.json":
        shutil.copy(tuned / name, name)
    return project


def verified(project, status):
    return json.loads(project.cli("verify", "p.json", "s.yaml", "--json", status=status).stdout)


@pytest.mark.slow
def test_an_unchanged_kernel_passes(shipped):
    result = verified(shipped, 0)
    assert [(each["sizes"], each["status"]) for each in result["findings"]] == [({"n": 1000}, "ok")]
    assert result["notes"] == []


@pytest.mark.slow
def test_a_slower_source_fails_beside_the_shipped_one(shipped, in_process):
    shipped.write("k.cl", SLOWED)
    text = shipped.cli("verify", "p.json", "s.yaml", status=1).stdout
    assert "twice float32, n=1000, profile 0 (V=1): slower" in text
    assert "more than the shipped source's" in text
    assert "the file carries another source" in text


@pytest.mark.slow
def test_a_source_that_was_slowed_in_the_profiles_file_fails(shipped, in_process):
    document = json.loads((shipped.folder / "p.json").read_text())
    document["entries"][0]["kernel"]["source"] = SLOWED
    shipped.write("p.json", json.dumps(document))
    (finding,) = verified(shipped, 1)["findings"]
    assert (finding["status"], finding["compared_with"]) == ("slower", "tuned source")


@pytest.mark.slow
def test_the_shipped_source_must_match_the_present_reference(shipped, in_process):
    shipped.write("k.cl", SOURCE.replace(": 2)", ": 4)"))
    shipped.write("k.py", REFERENCE.replace("2", "4"))
    (finding,) = verified(shipped, 1)["findings"]
    assert finding["status"] == "wrong_result"
    assert "the one in the file is not: y[0]" in finding["message"]


def test_a_file_for_another_device_fails(shipped, in_process):
    document = json.loads((shipped.folder / "p.json").read_text())
    document["entries"][0]["device_kind"] = "opencl:elsewhere"
    shipped.write("p.json", json.dumps(document))
    (finding,) = verified(shipped, 1)["findings"]
    assert finding["status"] == "missing"
    assert "only for opencl:elsewhere" in finding["message"]


def test_bad_input_is_refused(shipped):
    shipped.write("other.yaml", "{trainable: fill, settings: {n: 8}}")
    shipped.write("f.yaml", "{trainable: 'k.py:expected', space: {x: [1]}}")
    for arguments, cause in [
        (["p.json", "other.yaml"], "has no entry for fill float32; it has twice float32"),
        (["p.json", "f.yaml"], "only kernels"),
        (["s.yaml", "p.json"], "not JSON"),
        (["p.json", "s.yaml", "--max-slowdown", "nan"], "a fraction from 0"),
    ]:
        assert cause in shipped.cli("verify", *arguments, status=2).stderr


@pytest.mark.parametrize("seed", range(20))
def test_a_loaded_machine_is_told_from_a_slower_kernel(seed):
    rng = Random(seed)
    load = rng.uniform(1, 5)

    def timed(true_ms):
        return true_ms * load * rng.uniform(1, 1.05)

    def by_record(true_ms, change):
        return against_record(timed(true_ms), lambda: (timed(true_ms), load), 1, 0.1, change).is_slower

    def in_turns(true_ms):
        hiccup = (timed(true_ms) * rng.choice([0.2, 5]), timed(1))
        return side_by_side(hiccup, lambda: (timed(true_ms), timed(1)), 0.1).is_slower

    assert not any([in_turns(1), *(by_record(1, change) for change in Change)])
    assert all([in_turns(1.3), by_record(1.3, Change.SEEN), by_record(2, Change.UNSEEN)])
    assert not any([by_record(1.5, Change.UNSEEN), by_record(3, Change.NONE)])
    assert by_record(20, Change.NONE)


def test_the_pace_has_the_load_and_the_cores_own_speed():
    pace = measure_pace()
    assert pace["load"] > 0
    assert 0 < pace["best_ms"] <= pace["usual_ms"]


def test_load_is_allowed_for_only_as_far_as_it_can_slow_the_kernel():
    assert drag(3, exposed=0) == 1
    assert drag(3, exposed=1) == pytest.approx(3)
    # 1 ms of work and 1 ms of sleep take 4 ms, of which the work has its core for a quarter.
    assert drag(3, exposed=0.25) == pytest.approx(2)


@pytest.mark.parametrize(("sleeps", "all_threads", "expected_ms"), [(0, 2, 2), (1, 2, 6), (0, 4, 6)])
def test_the_clock_leaves_out_other_programs_turns(monkeypatch, sleeps, all_threads, expected_ms):
    def counter(milliseconds):
        return iter([0, milliseconds * 10**6]).__next__

    usages = iter([SimpleNamespace(ru_nivcsw=0, ru_nvcsw=0), SimpleNamespace(ru_nivcsw=1, ru_nvcsw=sleeps)])
    times = {"perf_counter_ns": 6, "thread_time_ns": 2, "process_time_ns": all_threads}
    monkeypatch.setattr(clocks, "time", SimpleNamespace(**{name: counter(ms) for name, ms in times.items()}))
    monkeypatch.setattr(clocks, "resource", SimpleNamespace(RUSAGE_SELF=0, getrusage=lambda _: next(usages)))
    assert clocks.HostClock(cold=False).time_ms(lambda: "result") == (expected_ms, "result")


@pytest.mark.slow
def test_a_dump_shows_a_wrong_trial_and_one_that_did_not_build(project, tuned):
    numbers = {trial.params["V"]: trial.number for trial in tunewright.Run(tuned / "run").trials}
    dump = project.folder / "d"
    project.cli("rerun", tuned / "run", numbers[2], "--dump", "d", status=1)
    x, y, wanted = (np.load(dump / f"{name}.npy") for name in ("inputs/x", "outputs/y", "reference/y"))
    assert np.array_equal(wanted, 2 * x)
    assert np.flatnonzero(y != wanted).tolist() == [5]
    assert "#define V 2\n" in (dump / "source.cl").read_text()
    assert "#define HALF 500\n" in (dump / "source.cl").read_text()
    assert (dump / "compiler.txt").read_text().endswith(" -cl-mad-enable source.cl\n")
    (launch,) = json.loads((dump / "trial.json").read_text())["launches"]
    assert (launch["global_size"], launch["local_size"]) == ([1024], [32])

    project.cli("rerun", tuned / "run", numbers[3], "--dump", "d", status=1)
    assert "#define V 3\n" in (dump / "source.cl").read_text()
    assert "three is refused" in (dump / "log.txt").read_text()
    assert not (dump / "outputs/y.npy").exists()

    project.write("d/mine.txt", "kept")
    assert "holds `mine.txt`" in project.cli("rerun", tuned / "run", "best", "--dump", "d", status=2).stderr
    assert (dump / "log.txt").exists()


@pytest.mark.slow
def test_only_a_kernel_is_dumped(project):
    project.write("f.py", "def f(config):\n    return 1\n")
    project.run(project.write("f.yaml", "{trainable: 'f.py:f', space: {x: [1]}}"), out="run")
    assert "is for kernels" in project.cli("rerun", "run", "best", "--dump", "d", status=2).stderr
    assert not (project.folder / "d").exists()


PYTHON_KERNEL = """
import time


def make(sizes, rng):
    return {"x": rng.random(sizes["n"]), "scale": 2}


def expected(x, scale):
    return {"y": scale * x}


def scaled(params, x, scale):
    time.sleep(0.002)
    x *= scale + params["off"]
    return {"y": x}
"""


@pytest.fixture(scope="module")
def tuned_in_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    (folder / "scaled.py").write_text(PYTHON_KERNEL)
    (folder / "s.yaml").write_text(
        "trainable: python_kernel\nspace: {'off': [0, 1]}\nsearch: {strategy: grid}\nsettings: "
        "{function: 'scaled.py:scaled', inputs: 'scaled.py:make', "
        "reference: 'scaled.py:expected', sizes: {n: 9}}"
    )
    return tunewright.search(folder / "s.yaml", folder / "run", executor="local", progress=False)


@pytest.mark.slow
def test_a_python_kernel_is_judged_by_its_recorded_time(project, tuned_in_python, in_process):
    tuned_in_python.export("profiles", "p.json")
    project.write("slow.py", PYTHON_KERNEL.replace("0.002", "0.1"))
    search = (tuned_in_python.folder.parent / "s.yaml").read_text().replace("scaled.py", "slow.py")
    result = tunewright.verify("p.json", project.write("s.yaml", search))
    (finding,) = result.failures
    assert (finding.status, finding.compared_with) == ("slower", "recorded time")
    assert "changed since it was tuned" in result.notes[0]
    (finding,) = tunewright.verify("p.json", "s.yaml", overrides={"settings.sizes.n": 5}).failures
    assert (finding.status, finding.sizes) == ("slower", {"n": 9})


@pytest.mark.slow
def test_a_python_kernel_is_dumped_with_the_inputs_that_it_overwrote(project, tuned_in_python):
    (wrong,) = [trial for trial in tuned_in_python.trials if not trial.ok]
    tunewright.rerun(tuned_in_python.folder, wrong.number, dump="d")
    x, y, wanted = (np.load(f"d/{name}.npy") for name in ("inputs/x", "outputs/y", "reference/y"))
    assert np.array_equal(y, 3 * x)
    assert np.array_equal(wanted, 2 * x)
    assert (project.folder / "d/source/scaled.py").read_text() == PYTHON_KERNEL
