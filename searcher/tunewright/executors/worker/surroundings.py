"""What a trial can change in its process, and the next trial must not inherit."""

import _signal
import decimal
import gc
import locale
import os
import resource
import signal
import socket
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

_SIGNALS = ("ALRM", "VTALRM", "PROF", "INT", "TERM", "HUP", "CHLD", "PIPE", "USR1", "USR2", "XCPU")
_LIMITS = ("AS", "DATA", "NOFILE", "NPROC", "FSIZE", "CPU")


class _Setting(NamedTuple):
    # It runs after every trial, so it has to be quick.
    read: Callable[[], Any]
    write: Callable[[Any], object]


def _folder() -> str | None:
    try:
        return os.getcwd()  # noqa: PTH109
    except FileNotFoundError:
        return None


def _set_variables(wanted: dict[bytes, bytes]) -> None:
    for name in os.environb.keys() - wanted.keys():
        del os.environb[name]
    os.environb.update(wanted)


def _umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask


def _set_warning_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    warnings.filters[:] = filters  # type: ignore[index]


def _of_sys(name: str) -> _Setting:
    return _Setting(partial(getattr, sys, name), partial(setattr, sys, name))


def _list_of_sys(name: str) -> _Setting:
    return _Setting(lambda: list(getattr(sys, name)), lambda items: setattr(sys, name, list(items)))


def _timer(which: int) -> _Setting:
    return _Setting(lambda: signal.getitimer(which)[0] > 0, lambda _: signal.setitimer(which, 0))


def _handler(number: int) -> _Setting:
    # `signal.getsignal` takes many times as long, to make an enum of the answer.
    return _Setting(partial(_signal.getsignal, number), partial(signal.signal, number))


def _limit(which: int) -> _Setting:
    return _Setting(partial(resource.getrlimit, which), partial(resource.setrlimit, which))


def _set_decimals(wanted: tuple[int, str]) -> None:
    context = decimal.getcontext()
    context.prec, context.rounding = wanted


# What an import may depend on.
_INPUTS = {
    "folder": _Setting(_folder, os.chdir),
    # Copying `os.environ` itself decodes every variable, which takes longer than an empty trial.
    "variables": _Setting(lambda: vars(os.environ)["_data"].copy(), _set_variables),
    "path": _list_of_sys("path"),
    "argv": _list_of_sys("argv"),
}
# Timers come before handlers, as an alarm with no handler ends the process.
_SETTINGS = {
    **{f"timer {n}": _timer(n) for n in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)},
    **{name: _handler(getattr(signal, f"SIG{name}")) for name in _SIGNALS},
    **{f"limit {name}": _limit(getattr(resource, f"RLIMIT_{name}")) for name in _LIMITS},
    **_INPUTS,
    **{name: _of_sys(name) for name in ("stdin", "stdout", "stderr")},
    "blocked signals": _Setting(
        partial(signal.pthread_sigmask, signal.SIG_BLOCK, ()),
        partial(signal.pthread_sigmask, signal.SIG_SETMASK),
    ),
    "umask": _Setting(_umask, os.umask),
    "priority": _Setting(
        partial(os.getpriority, os.PRIO_PROCESS, 0), partial(os.setpriority, os.PRIO_PROCESS, 0)
    ),
    "recursion": _Setting(sys.getrecursionlimit, sys.setrecursionlimit),
    "collector": _Setting(gc.isenabled, lambda enabled: gc.enable() if enabled else gc.disable()),
    "warnings": _Setting(lambda: list(warnings.filters), _set_warning_filters),
    "locale": _Setting(partial(locale.setlocale, locale.LC_ALL), partial(locale.setlocale, locale.LC_ALL)),
    "sockets": _Setting(socket.getdefaulttimeout, socket.setdefaulttimeout),
    "decimals": _Setting(lambda: (decimal.getcontext().prec, decimal.getcontext().rounding), _set_decimals),
}
if sys.platform == "linux":
    _SETTINGS["cores"] = _Setting(partial(os.sched_getaffinity, 0), partial(os.sched_setaffinity, 0))


def _read() -> dict[str, Any]:
    return {name: setting.read() for name, setting in _SETTINGS.items()}


class Surroundings:
    """The state of this process as it is now, to go back to."""

    def __init__(self) -> None:
        self._wanted = _read()

    def restore(self) -> bool:
        """Whether it could. A lowered hard limit, say, takes a new process."""
        try:
            for name, now in _read().items():
                if now != self._wanted[name]:
                    _SETTINGS[name].write(self._wanted[name])
        except (OSError, ValueError, TypeError):
            return False
        return not any(getattr(stream, "closed", False) for stream in (sys.stdout, sys.stderr))

    def would_affect_an_import(self) -> bool:
        return any(setting.read() != self._wanted[name] for name, setting in _INPUTS.items())

    @contextmanager
    def keeping_changes(self) -> Iterator[None]:
        """For an import: it runs once, and its module relies on what it changed in every later trial."""
        before = _read()
        yield
        for name, after in _read().items():
            if after != before[name]:
                self._wanted[name] = _with_change(self._wanted[name], before[name], after)


def _with_change(wanted: Any, before: Any, after: Any) -> Any:
    """`wanted`, changed as `before` was. What only the trial had put there stays out."""
    if isinstance(after, dict):
        kept = {name: value for name, value in wanted.items() if name in after or name not in before}
        return kept | {name: value for name, value in after.items() if before.get(name) != value}
    if isinstance(after, list):
        return [item for item in after if item in wanted or item not in before]
    return after
