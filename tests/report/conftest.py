import itertools

import pytest

import tunewright
from tunewright.core.trial import Problem, Status, Trial
from tunewright.ledger import Ledger

FACTS = {
    "command": "run",
    "name": "example",
    "trainable": "model.py:train",
    "settings": {},
    "objective": {"minimize": "loss"},
    "seed": 0,
    "devices": [],
}


def make_trial(number, params, loss=None, **fields):
    """One a second. Without a loss or metrics it has failed."""
    metrics = fields.pop("metrics", {} if loss is None else {"loss": loss})
    usual = {
        "status": Status.OK if metrics else Status.FAILED,
        "seconds": 1.0,
        "finished_at": 1001.0 + number,
        "worker": "local-0",
    }
    return Trial(number, params, metrics=metrics, **usual | fields)


@pytest.fixture
def trial():
    return make_trial


@pytest.fixture
def recorded(tmp_path):
    """Writes trials to a real ledger, and opens the run."""
    folders = (tmp_path / f"run{count}" for count in itertools.count())

    def record(trials, finalists=(), **facts):
        folder = next(folders)
        with Ledger.create(folder, FACTS | facts) as ledger:
            for each in trials:
                ledger.add(each)
            if finalists:
                ledger.add_finalists(finalists)
        return tunewright.Run(folder)

    return record


@pytest.fixture
def recorded_campaign(recorded):
    """Takes (sizes, params, time or None), and the numbers of the trials that were timed side by side."""

    def record(cells, finalists=()):
        trials = [
            make_trial(
                number,
                params,
                metrics={"time_ms": time, "spread": 0.1, "runs": 9} if time else {},
                error=None if time else "out of memory",
                problem=Problem("gemm_nn", "float32", sizes),
                device_kind="cpu",
            )
            for number, (sizes, params, time) in enumerate(cells)
        ]
        return recorded(
            trials,
            [trials[number] for number in finalists],
            command="profile",
            objective={"minimize": "time_ms"},
            devices=[{"kind": "cpu", "name": "A CPU"}],
            entries={"gemm_nn float32": {}},
        )

    return record


@pytest.fixture
def campaign(recorded_campaign):
    """Tile 8 wins the two small shapes and tile 64 the two large. The vendor always takes 4 ms."""
    times = {16: (1.0, 3.0), 64: (2.0, 4.0), 1024: (9.0, 2.0), 4096: (20.0, 8.0)}
    cells = [
        ({"m": m, "n": 8, "k": 4096 // m}, params, time)
        for m, (small, large) in times.items()
        for params, time in (({"tile": 8}, small), ({"tile": 64}, large), ({"vendor": "openblas"}, 4.0))
    ]
    return recorded_campaign(cells, finalists=range(len(cells)))


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails if the page logs an error or asks for any other address."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(30_000)
    faults = []

    def open_page(url):
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url == url.partition("#")[0] or faults.append(request.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture
def show(visit, tmp_path):
    """Writes the report of some runs, and opens it."""

    def show_runs(run, *others):
        run.report(tmp_path / "page.html", beside=others)
        page = visit((tmp_path / "page.html").as_uri())
        if run.trial_count:
            page.wait_for_selector(".trials tbody tr")
        return page

    return show_runs
