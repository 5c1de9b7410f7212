"""`timeit`, on a clock that only the functions advance."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import tunewright
from tunewright.core.trial import TrialFailure
from tunewright_trainables import timed_function

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("seconds", [1e-4, 2])
def test_set_up_and_warm_up_are_not_timed(monkeypatch, fresh, seconds):
    spent, arguments = [], []
    monkeypatch.setattr(timed_function, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))

    @tunewright.timeit(setup=lambda _: spent.append(100) or object(), warmup=1, repeats=2, fresh=fresh)
    def function(argument):
        spent.append(seconds if arguments else 50)
        arguments.append(argument)

    assert function({})["time_ms"] == pytest.approx(1e3 * seconds)
    assert len(set(arguments)) == (len(arguments) if fresh else 1)


def test_allocations_are_the_call_s_own():
    timed = tunewright.timeit(lambda _: bytearray(2**22), setup=lambda _: bytearray(2**24), repeats=1)
    assert timed({})["allocated_mb"] == pytest.approx(4, abs=0.1)


def test_a_generator_is_refused():
    with pytest.raises(TrialFailure, match="would not be timed"):
        tunewright.timeit(lambda config: (name for name in config))({})


def test_the_example_runs_from_its_search_file(project):
    example = Path(__file__).parents[2] / "configs/timeit_json.yaml"
    (trial,) = project.run(example, "--set", "space.parser=[json]", "--set", "settings.records=10")
    assert set(trial["metrics"]) == set(timed_function.TimedFunction.metrics)
