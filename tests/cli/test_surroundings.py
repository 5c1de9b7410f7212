"""Readers that leave, and disks that are full."""

import errno
import os
import pty
import signal
import sys
from pathlib import Path

import pytest

import tunewright
from tunewright.cli import main
from tunewright.executors.local import LocalPool

needs_a_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
SEARCH = {"trainable": lambda config: config["x"], "space": {"x": [3, 1, 2]}}


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


def hung_up_terminal():
    emulator, terminal = pty.openpty()
    os.close(emulator)
    return os.fdopen(terminal, "w")


def status_of(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(arguments)
    return ending.value.code


@pytest.mark.slow
@pytest.mark.parametrize("stream", [closed_pipe, hung_up_terminal])
def test_a_search_outlives_its_reader_and_a_hangup(stream, project, monkeypatch):
    dispositions, start = [], LocalPool.start
    monkeypatch.setattr(
        LocalPool, "start", lambda pool: (dispositions.append(signal.getsignal(signal.SIGHUP)), start(pool))
    )
    before = signal.getsignal(signal.SIGHUP)
    # Closing it raises if text is left, as Python's exit would.
    with stream() as gone, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", gone)
        run = tunewright.search(SEARCH, "out", executor="local")
    assert (run.best.params, len(run.trials)) == ({"x": 1}, 3)
    assert (dispositions, signal.getsignal(signal.SIGHUP)) == ([signal.SIG_IGN], before)


@pytest.mark.parametrize("stream", [closed_pipe, hung_up_terminal])
@pytest.mark.parametrize("argument", ["--help", "list"])
def test_a_command_that_prints_ends_quietly(stream, argument, capsys, monkeypatch):
    with stream() as gone, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", gone)
        assert status_of(argument) == 0
    assert "error" not in capsys.readouterr().err.lower()


def test_an_error_keeps_its_status_when_nobody_reads_it(project, monkeypatch):
    with closed_pipe() as gone, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", gone)
        assert status_of("status", "absent") == 2


@needs_a_full_device
def test_results_that_a_full_disk_lost_are_an_error(capsys, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert status_of("--help") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "standard output cannot be written (No space left on device)" in line


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_cache_is_named_with_the_variable_that_moves_it(code, project, monkeypatch):
    def fail(*_):
        raise OSError(code, os.strerror(code), str(project.folder / "cache/file"))

    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    monkeypatch.setattr(LocalPool, "start", fail)
    with pytest.raises(tunewright.TunewrightError, match=r"cache/file cannot be written.*XDG_CACHE_HOME"):
        tunewright.search(SEARCH, "out", executor="local")
    monkeypatch.setattr(tunewright, "status", fail)
    assert "XDG_CACHE_HOME" in project.cli("status", "out", status=1).stderr
