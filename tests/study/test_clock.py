"""The running time that `search.time` limits."""

from types import SimpleNamespace

from tunewright import Study
from tunewright.study import stopping


def test_a_suspension_does_not_use_up_the_time(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(stopping, "time", SimpleNamespace(monotonic=lambda: clock.now, process_time=float))
    search = {"space": {"x": {"int": [0, 99]}}, "search": {"strategy": "grid", "time": 5}}
    with Study(search, tmp_path) as study:
        for seconds in (0, 1, 3600, 1, 1, 1, 1):
            trial = study.ask()
            clock.now += seconds
            study.tell(trial, 1)
        assert study.ask() is None
