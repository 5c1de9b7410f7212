"""`trainable: command`: its arguments, what it reads, its files, and real scripts."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest

import tunewright
from tunewright import InputError
from tunewright.core.objective import Objective
from tunewright.core.trainable import Placement
from tunewright.executors.package import Package, hash_files
from tunewright_trainables.command.arguments import Spelling
from tunewright_trainables.command.output import Lines, Reader
from tunewright_trainables.command.trainable import Command

VALUES = {"a.b": -1e-05, "on": True, "off": False, "none": None, "sizes": [1, 2], "text": "x, 'y'"}
HYDRA = ["a.b=-1e-05", "on=true", "off=false", "none=null", "sizes=[1,2]", r"text='x, \'y\''"]


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        (Spelling(), ["--a.b=-1e-05", "--on=true", "--off=false", "--sizes=[1, 2]", "--text=x, 'y'"]),
        (Spelling("spaced", "switch"), ["--a.b=-1e-05", "--on", "--sizes", "1", "2", "--text", "x, 'y'"]),
        (
            Spelling("flags", "negated"),
            ["--a.b=-1e-05", "--on", "--no-off", "--sizes=[1, 2]", "--text=x, 'y'"],
        ),
        (Spelling("hydra"), HYDRA),
        (Spelling("hydra++"), [f"++{word}" for word in HYDRA]),
    ],
)
def test_spellings(spelling, expected):
    assert spelling.command_line(["go"], VALUES, {}) == ["go", *expected]


def test_placeholders_take_their_values_and_an_absent_one_drops_its_word():
    run = ["go", "{{args}}", "{{a}}", "-m{{absent}}", "{{trial.dir}}/m", "{x}"]
    line = Spelling().command_line(run, {"a": "{{b}} c", "b": 1}, {"trial.dir": "/t"})
    assert line == ["go", "--b=1", "{{b}} c", "/t/m", "{x}"]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_epochs_are_found_however_the_output_is_cut(size):
    output = (
        b'{"level": 30}\n{"loss": "mse"}\n{"size": 4}\n\xff\xfe\n[1]\n{broken}\nbest: {"loss": 0}\n'
        b'\r 10%|#\r 20%|##{"loss": 6}\r\n\x1b[1m{"loss": "5"}\x1b[0m\n{"loss": -nan}\n{"loss": .5}\n'
        b"{'loss': np.float64(3.0)}\n" + b'{"loss": 2}'
    )
    lines, reader = Lines(), Reader(Objective("loss", require=("size < 5",)))
    chunks = [*(output[at : at + size] for at in range(0, len(output), size)), b""]
    epochs = [epoch for chunk in chunks for line in lines.feed(chunk) for epoch in reader.epochs(line)]
    assert epochs == [{"loss": loss, "size": 4} for loss in (6, 5, None, 0.5, 3, 2)]


def test_patterns_read_a_script_s_own_lines(tmp_path):
    patterns = [r"Epoch (?P<epoch>\d+)", r"val_loss: (?P<loss>\S+)", r"acc (?P<acc>\S+)"]
    reader = Reader(Objective("loss"), Command({"run": ["true"], "pattern": patterns}, tmp_path).patterns)
    lines = ["Epoch 1/2", "val_loss: 9\rval_loss: 0.5,", "Epoch 2/2", "val_loss: 1e-2.", "acc 93%"]
    epochs = [epoch for line in lines for epoch in reader.epochs(line)]
    assert epochs == [{"epoch": 1, "loss": 0.5}, {"epoch": 2, "loss": 0.01}]
    assert reader.carried == {"epoch": 2, "acc": 93}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "settings.run: is required"),
        ({"run": []}, "names no program"),
        ({"run": ["no-such-program"]}, "`no-such-program` is no program"),
        ({"run": ["python train.py"]}, "an item of its own"),
        ({"run": ["python", "gone.py"]}, "`gone.py` does not exist"),
        ({"run": ["./plain.sh"]}, "not executable"),
        ({"run": "true | cat"}, "no shell"),
        ({"run": ["true", "{{rte}}"]}, "did you mean `rate`"),
        ({"run": ["true"], "args": "env"}, "settings.args"),
        ({"run": ["true"], "pattern": "loss (.*)"}, "names no metric"),
        ({"run": ["true"], "pattern": "(?P<los>.*)"}, "objective"),
    ],
)
def test_bad_input_is_refused_before_any_trial(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.sh").write_text("true")
    with pytest.raises(InputError, match=message):
        tunewright.check({"trainable": "command", "settings": settings, "space": {"rate": [1]}})


def test_a_script_travels_with_its_neighbours_and_configs_but_not_its_outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = tmp_path / "project"
    (project / "conf/model").mkdir(parents=True)
    wanted = {
        "train.py": f"#!{sys.executable}\nimport near\nif near.NO: hydra.main(config_path='conf')\n",
        "near.py": "NO = print(__file__)",
        "conf/model/small.yaml": "width: 1",
    }
    for name, text in (wanted | {"out.json": "{}", "conf/search.yaml": "trainable: command"}).items():
        (project / name).write_text(text)
    (project / "train.py").chmod(0o755)
    command = Command({"run": ["./train.py", "--out", "out.json"]}, project)
    assert command.files() == sorted(project / name for name in wanted)

    package = Package.of(command, project, hash_files(command.files()), None)
    contents = package.contents()
    shutil.rmtree(project)
    placement = Placement(cpus=1, root=package.unpack(contents))
    printed = subprocess.check_output(command.open(placement)._run, text=True)
    assert printed.strip() == str(placement.path(project / "near.py"))


SCRIPT = r"""
case $1 in
  --case=echo) printf '%s\n' "$2" "$TUNEWRIGHT_TRIAL_NUMBER" > "$TUNEWRIGHT_TRIAL_DIR/seen"
    printf 'bar\377' >&2; for n in 3 2 1; do echo "{\"loss\": $n}"; done; echo '{"level": 30}';;
  --case=exit) echo '{"loss": 0}'; echo no data >&2; exit 3;;
  --case=signal) echo dying; kill -SEGV $$;;
  --case=silent) echo accuracy 0.9;;
  --case=slow) setsid sleep 600 >/dev/null 2>&1 & echo $! > "$TUNEWRIGHT_TRIAL_DIR/pid"
    perl -e 'print qq({"loss": 9}\n) for 1..2; sleep 600';;
  --case=hang) setsid sleep 600 & echo $! > "$TUNEWRIGHT_TRIAL_DIR/pid"; wait;;
esac
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("perl"), reason="needs Perl, which buffers its output")
def test_every_way_in_which_a_shell_script_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.sh").write_text(SCRIPT)
    text = "-a \"b\" $HOME; 'c'"
    search = {
        "trainable": "command",
        "settings": {"run": ["sh", "train.sh"]},
        "space": {"case": ["echo", "exit", "signal", "silent", "slow", "hang"], "text": [text]},
        "objective": {"minimize": "loss"},
        "search": {"strategy": "grid", "early_stopping": {"grace_epochs": 1}},
        "resources": {"workers": 1},
        "trial": {"timeout": 2},
    }
    run = tunewright.search(search, "run", executor="local", progress=False)
    echo, exited, killed, silent, slow, hung = sorted(run.trials, key=lambda trial: trial.number)
    assert echo.ok and echo.epochs == [{"loss": 3}, {"loss": 2}, {"loss": 1}]
    assert (echo.dir / "seen").read_text().splitlines() == [f"--text={text}", "0"]
    assert b"bar\xff" in (echo.dir / "log").read_bytes()
    assert exited.status == "failed" and "status 3" in exited.error and "no data" in exited.error
    assert killed.status == "crashed" and "signal 11" in killed.error and "dying" in killed.error
    assert silent.status == "failed" and "no metric" in silent.error and "accuracy 0.9" in silent.error
    assert (slow.status, hung.status) == ("pruned", "timed_out")
    for trial in (slow, hung):
        pid = int((trial.dir / "pid").read_text())
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE

    (tmp_path / "train.sh").write_text("true")
    with pytest.raises(InputError, match=r"train\.sh changed"):
        tunewright.resume("run")


def test_python_is_the_trial_s_own_where_there_is_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    assert Command({"run": "python -V"}, tmp_path).open(Placement(cpus=1))._run == [sys.executable, "-V"]


def test_json_is_one_argument_with_its_groups():
    _, argument = Spelling("json").command_line(["go"], {"a.b": 1, "a.c": None, "d": "e"}, {})
    assert json.loads(argument) == {"a": {"b": 1, "c": None}, "d": "e"}
