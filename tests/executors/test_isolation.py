"""A trial's result depends on its configuration alone."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tunewright.core.trainable import Placement
from tunewright.core.trial import Job, Status, TrialFailure
from tunewright.executors.package import Package
from tunewright.executors.worker.host import Host, News
from tunewright.executors.worker.retries import Retries
from tunewright.executors.worker.stopwatch import LAP_SECONDS, Stopwatch
from tunewright_trainables.function import FunctionTrainable

STATE = """return repr([
    os.getpid(), os.getcwd(), hash(frozenset(os.environ.items())), os.umask(0o022), sys.path, sys.argv,
    sys.stdout is sys.__stdout__,
    signal.getsignal(signal.SIGALRM), signal.alarm(0), resource.getrlimit(resource.RLIMIT_NOFILE),
    len(warnings.filters), sys.getrecursionlimit(), signal.pthread_sigmask(signal.SIG_BLOCK, []),
])"""
MESS = """
    os.chdir("/"); os.environ["A"] = "1"; del os.environ["PATH"]; os.umask(0o777); sys.path.insert(0, "x")
    sys.argv = ["y"]; sys.stdout = io.StringIO(); signal.signal(signal.SIGALRM, print); signal.alarm(99)
    resource.setrlimit(resource.RLIMIT_NOFILE, (99, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    warnings.simplefilter("error"); sys.setrecursionlimit(300); signal.pthread_sigmask(signal.SIG_BLOCK, [2])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("isolation")


@pytest.fixture(scope="module")
def host(folder):
    """Its trials run the body of a function that they are given."""

    def trial(config):
        names = {}
        exec(f"import io, os, resource, signal, sys, time, warnings\ndef f():\n    {config['body']}", names)
        return names["f"]()

    with closing(Host(Placement(cpus=1), {})) as host:
        assert not host.open(Package.of(FunctionTrainable(trial, {}), folder, {}, 60)).error
        yield host


def run(host, body):
    reply = host.run([Job({"body": body.strip()})], interleaved=False)
    while not (outcomes := getattr(reply, "outcomes", reply)):
        reply = host.go_on()
    return outcomes[0]


def value(host, body):
    outcome = run(host, body)
    assert outcome.status is Status.OK, outcome
    return outcome.metrics["value"]


@pytest.mark.parametrize("ending", ["return 1", "yield 1", "return None", "yield None"])
def test_the_next_trial_finds_the_process_as_it_was(host, ending):
    before = value(host, STATE)
    run(host, f"{MESS}    {ending}")
    assert value(host, STATE) == before


def test_what_an_import_set_stays_and_what_the_trial_set_goes(host, folder):
    (folder / "lazy.py").write_text("import os\nos.environ['OF_MODULE'] = '1'")
    value(host, "os.environ['OF_TRIAL'] = '1'; sys.path.append('.'); import lazy; return 1")
    assert value(host, "return [name for name in os.environ if name.startswith('OF_')]") == ["OF_MODULE"]


def test_a_module_that_a_trial_chose_is_not_the_next_ones(host, folder):
    for name in "ab":
        (folder / name).mkdir()
        (folder / name / "variant.py").write_text(f"NAME = '{name}'")
        assert value(host, f"sys.path.insert(0, '{name}'); import variant; return variant.NAME") == name


@pytest.mark.parametrize("answer", ["return 7", "yield 7"])
@pytest.mark.parametrize(
    ("helper", "status"), [("return 1", 0), ("sys.exit(3)", 3), ("1 / 0", 1), ("pass", 0)]
)
def test_a_forked_helper_ends_and_answers_for_nobody(host, helper, status, answer):
    check = f"assert os.waitstatus_to_exitcode(os.wait()[1]) == {status}"
    outcome = run(host, f"if os.fork(): {check}\n    else: {helper}\n    {answer}")
    assert (outcome.metrics, len(outcome.epochs)) == ({"value": 7}, answer.count("yield"))
    assert value(host, "return 8") == 8


def test_what_a_generator_returns_is_its_result(host):
    outcome = run(host, "yield {'loss': 3, 'step': 1}; return {'loss': 2}")
    assert (outcome.metrics, outcome.epochs) == ({"loss": 2, "step": 1}, [{"loss": 3, "step": 1}])
    assert value(host, "return 4; yield") == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "failure", ["os.kill(os.getpid(), 9)", "raise OSError(24, os.strerror(24))", "[][0]"]
)
def test_a_failure_that_an_earlier_trial_caused_does_not_count(host, failure):
    value(host, "sys.spoilt = True; return 1")
    body = f"yield 1\n    if hasattr(sys, 'spoilt'): {failure}\n    yield 2"
    replies = [host.run([Job({"body": body})], interleaved=False, pausing=True)]
    while isinstance(replies[-1], News):
        replies.append(host.go_on())
    *epochs, (outcome,) = replies
    assert [news.epochs.first for news in epochs if news.epochs] == [0, 0, 1]
    assert (outcome.status, outcome.epochs) == (Status.OK, [{"value": 1}, {"value": 2}])


@pytest.mark.slow
def test_a_flood_of_like_failures_takes_one_new_process(host):
    assert len({run(host, "raise KeyError(os.getpid())").error for _ in range(20)}) == 1


def test_a_shortage_is_always_suspect_and_a_kernels_other_failures_never():
    retries = Retries()
    retries.learn("here", None)
    for text, suspect in [("CUDA out of memory", True), ("can't start new thread", True), ("no room", False)]:
        for of_kernel in (True, False):
            assert (
                retries.is_suspect(TrialFailure(Status.FAILED, text), "here", of_kernel=of_kernel) == suspect
            )
    retries.learn(None, "here")
    assert retries.is_suspect(TrialFailure(Status.FAILED, "no room"), "here", of_kernel=False)
    assert not retries.is_suspect(TrialFailure(Status.CRASHED, "SIGSEGV"), "new", of_kernel=True)


def test_time_spent_suspended_is_not_counted():
    times, stopped = iter([0, 0.25, 0.5, 3600.5, 3600.75, 3601]), iter([False, False, False, True, False])
    stopwatch = Stopwatch(lambda: next(stopped), lambda: next(times))
    assert [stopwatch.lap() for _ in range(5)][-1] == pytest.approx(0.75 + LAP_SECONDS)


@pytest.mark.slow
def test_a_trial_whose_process_was_stopped_does_not_time_out(host, monkeypatch):
    value(host, "return 1")
    monkeypatch.setattr(host, "_package", replace(host._package, timeout=0.8))
    outcome = run(host, "os.system(f'kill -STOP {os.getpid()}; sleep 1; kill -CONT {os.getpid()}'); return 1")
    assert outcome.status is Status.OK


def test_only_the_users_own_modules_are_reported(host, folder):
    files = ["own.py", "by_path.py", "installed.py", ".cache/cached.py", "installed-1.dist-info/RECORD"]
    for name in files:
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text("installed.py,," if name.endswith("RECORD") else "")
        os.utime(path, (1, 1))
    host._child.close()
    body = """sys.path += ['.', '.cache']; open('generated.py', 'w').close()
    import own, installed, cached, generated, colorsys, importlib.util as util
    spec = util.spec_from_file_location('any', 'by_path.py')
    spec.loader.exec_module(util.module_from_spec(spec))
    return 1"""
    imported = host.run([Job({"body": body})], interleaved=False).imported
    assert {Path(path).name for path in imported if Path(path).is_relative_to(folder)} == {
        "own.py",
        "by_path.py",
    }
    assert not any("colorsys" in path for path in imported)
