"""Finalists that run again on fresh seeds."""

import json
import statistics

import pytest
from click.testing import CliRunner

import tunewright
from tunewright.cli.results import best, status
from tunewright.core.objective import Objective
from tunewright.core.space import Space
from tunewright.core.trial import Outcome, Scope, Status
from tunewright.ledger import Ledger
from tunewright.strategies.options import SearchOptions
from tunewright.study.loop import TrialLoop
from tunewright.study.repeats import repeat_finalists
from tunewright.study.session import Session

LOSS = Objective("loss")


class Scripted:
    """`results[x][repeat]` is a loss, a status, or an exception of the driver's."""

    def __init__(self, results):
        self.results, self.repeated = results, []

    def run(self, next_task, device_kind=None):
        while task := next_task():
            (job,) = task.jobs
            result = self.results[job.params["x"]][job.repeat]
            if isinstance(result, BaseException):
                raise result
            self.repeated += [(job.number, job.repeat)] * bool(job.repeat)
            failed = isinstance(result, Status)
            task.on_done(
                [Outcome(result, error="no") if failed else Outcome(Status.OK, {"loss": result})], "w"
            )


@pytest.fixture
def ledger(tmp_path):
    with Ledger.create(tmp_path, {}) as ledger:
        yield ledger


def finals(ledger, results, objective=LOSS, finalists=2, **options):
    session = Session(ledger, workers := Scripted(results), objective, seed=0)
    space = Space({"x": list(range(len(results)))})
    TrialLoop(session, Scope(), space, SearchOptions(strategy="grid", **options)).run("")
    repeat_finalists(session, Scope(), finalists, 2)
    return objective.rank(session.trials(Scope()))[0], workers.repeated


def test_the_best_mean_wins_and_leaves_the_first_result_out(ledger):
    winner, _ = finals(ledger, [[0, 5, 7], [1, 2, 4], [2]])
    assert winner.number == 1
    assert winner.metrics == pytest.approx({"loss": 3, "loss_stderr": 1, "first_loss": 1, "repeats": 2})


def test_no_finished_repeat_runs_again_after_an_interruption_or_a_larger_budget(ledger):
    with pytest.raises(KeyboardInterrupt):
        finals(ledger, [[0, 5, KeyboardInterrupt()], [1, 2, 4], [2]])
    results = [[0, 5, 7], [1, 2, 4], [2]]
    winner, repeated = finals(ledger, results)
    assert (winner.number, repeated) == (1, [(0, 2), (1, 2)])
    assert finals(ledger, results) == (winner, [])
    # Two luckier trials do not push the former winner out.
    assert finals(ledger, [*results, [-2, 8, 8], [-1, 9, 9]]) == (winner, [(3, 1), (4, 1), (3, 2), (4, 2)])


@pytest.mark.parametrize("ending", [{"target": 1}, {"patience": 1}])
def test_a_search_that_has_ended_stays_so_whatever_the_means(ledger, ending):
    results = [[0, 9, 9], [2, 3, 3], [4, 4, 4]]
    winner, _ = finals(ledger, results, **ending)
    numbers = ledger.numbers()
    assert finals(ledger, results, **ending) == (winner, [])
    assert ledger.numbers() == numbers


def test_a_finalist_with_a_failed_repeat_ranks_behind_a_steady_one(ledger):
    assert finals(ledger, [[0, 0, Status.FAILED], [1, 2, 4]])[0].number == 1
    assert ledger.trials()[0].metrics == {"loss": 0, "first_loss": 0, "repeats": 1, "failed_repeats": 1}


def test_a_lost_repeat_is_no_failure_and_is_made_up_for(ledger):
    assert finals(ledger, [[0, 0, Status.LOST], [1, 2, 4]])[0].number == 0
    winner, repeated = finals(ledger, [[0, 0, 10], [1, 2, 4]])
    assert (winner.number, repeated) == (1, [(0, 2)])


def test_the_next_best_are_repeated_when_the_means_miss_a_requirement(ledger):
    objective = Objective.parse({"minimize": "loss"}, "loss < 4")
    winner, _ = finals(ledger, [[0, 5, 5], [1, 3, 3], [2]], objective, finalists=1)
    assert (winner.number, winner.metrics["loss"]) == (1, 3)


TRAIN = """
    import random
    import tunewright

    def train(config):
        trial = tunewright.current_trial()
        assert list(config) == ["model"]
        # The trial with x = 2 is lucky at first.
        is_lucky = config["model"]["x"] == 2 and "repeats" not in trial.dir.parts
        loss = config["model"]["x"] + random.random() - 5 * is_lucky
        print("training")
        (trial.dir / "model").write_text(f"{trial.seed} {loss}")
        yield from ({"loss": loss + extra} for extra in (1, 0, 2))
"""


@pytest.mark.slow
def test_best_gives_the_mean_and_its_error_and_the_first_model_stays(project, tmp_path):
    project.write("train.py", TRAIN)
    search = project.write(
        "s.yaml",
        """
        trainable: train.py:train
        space: {model: {x: [4, 0, 2]}}
        objective: {minimize: loss, at: best}
        search: {strategy: grid, finalists: 2, repeats: 3}
        trial: {keep: 1}
        """,
    )
    run = tunewright.search(search, out=tmp_path / "run", executor="local")
    folders = [run.best.dir, *(run.best.dir / "repeats" / name for name in "123")]
    seeds, losses = zip(*(map(float, (each / "model").read_text().split()) for each in folders), strict=True)
    metrics = json.loads(CliRunner().invoke(best, [str(run.folder), "--json"]).output)["metrics"]
    assert len(set(seeds)) == 4
    assert (metrics["first_loss"], metrics["best_epoch"]) == (losses[0], 2)
    assert metrics["loss"] == pytest.approx(statistics.mean(losses[1:]))
    assert metrics["loss_stderr"] == pytest.approx(statistics.stdev(losses[1:]) / 3**0.5)
    assert "standard error of 3 fresh seeds" in CliRunner().invoke(best, [str(run.folder)]).output
    assert [(trial.dir / "model").exists() for trial in run.trials] == [False, True, False]
    assert [path.name for path in (run.trials[2].dir / "repeats/1").iterdir()] == ["log"]
    assert "loss=" in CliRunner().invoke(status, [str(run.folder)]).output
    run.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "epoch 2 of 3" in page
    assert "its mean over 3 fresh seeds" in page
