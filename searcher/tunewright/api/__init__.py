"""The Python interface, which the commands are written on."""

from tunewright.api.comparison import compare
from tunewright.api.foreground import Rerun, rerun
from tunewright.api.in_trial import time_kernel, tune_kernel
from tunewright.api.run import Run
from tunewright.api.run_status import status
from tunewright.api.running_trials import logs, stop
from tunewright.api.searches import check, cluster, profile, resume, search
from tunewright.api.source import tune_source
from tunewright.api.study import AskedTrial, Study
from tunewright.api.training import train
from tunewright.api.verification import verify
from tunewright.driver.verification.findings import Verification
from tunewright_trainables.timed_function import timeit

__all__ = [
    "AskedTrial",
    "Rerun",
    "Run",
    "Study",
    "Verification",
    "check",
    "cluster",
    "compare",
    "logs",
    "profile",
    "rerun",
    "resume",
    "search",
    "status",
    "stop",
    "time_kernel",
    "timeit",
    "train",
    "tune_kernel",
    "tune_source",
    "verify",
]
