"""The report of a very long search: its size, and the time to write, load, sort and filter it.

    python benchmarks/report.py [--trials 100000] [--parameters 15] [--to PAGE.html]

The ledger is made up, and hard to pack: every parameter is a random real number, and every trial has
ten epochs and a log of 2 KB. It needs Chromium and Playwright.
"""

import argparse
import math
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tunewright.core.trial import Status, Trial
from tunewright.ledger import Ledger

QUIET_CHROMIUM = (Path(__file__).parents[1] / "tests/quiet-chromium.txt").read_text().split()
# Milliseconds from an action to the frame that shows its result.
UNTIL_PAINTED = """async (element, query) => {
    const began = performance.now();
    if (query) Object.assign(element, {value: query}).dispatchEvent(new Event("input"));
    else element.click();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - began;
}"""


def made_up_trial(number, parameters, rng):
    params = {
        f"p{at}": 10 ** rng.uniform(-5, -1) if at % 3 == 0 else rng.random() for at in range(parameters)
    }
    loss = 0.1 + (math.log10(params["p0"]) + 3) ** 2 / 4 + (params["p1"] - 0.3) ** 2 + rng.random() / 10
    epochs = [{"loss": loss + math.exp(-epoch / 2), "accuracy": rng.random()} for epoch in range(10)]
    common = {
        "log": rng.randbytes(1_000).hex("\n", 40),
        "seconds": rng.uniform(0.4, 0.8),
        "finished_at": 1.7e9 + number / 10,
        "worker": f"gpu-{number % 8}",
    }
    if rng.random() < 0.05:
        return Trial(number, params, Status.FAILED, {}, f"MemoryError: {rng.randrange(9_999)} MB", **common)
    return Trial(number, params, Status.OK, epochs[-1], epochs=epochs, **common)


def write_ledger(folder, trials, parameters):
    rng = random.Random(0)
    facts = {"command": "run", "name": "long", "trainable": "made.py:up", "objective": {"minimize": "loss"}}
    with Ledger.create(folder, facts) as ledger:
        for number in range(trials):
            ledger.add(made_up_trial(number, parameters, rng))


def time_in_browser(path):
    with sync_playwright() as driver:
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM
        ).new_page()
        began = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(".trials tbody tr")
        print(f"load, until the table shows: {time.perf_counter() - began:.1f} s")
        print(f"rows: {page.inner_text('.trials output')}")
        print(f"sort: {page.get_by_title('Sort by p1', exact=True).evaluate(UNTIL_PAINTED):.0f} ms")
        for query in ("p1<0.5 status=ok", "memory"):
            print(f"filter `{query}`: {page.locator('.trials input').evaluate(UNTIL_PAINTED, query):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--parameters", type=int, default=15, help="at least 2")
    parser.add_argument("--to", type=Path, help="keep the page here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch, "run"), (options.to or Path(scratch, "report.html")).resolve()
        write_ledger(folder, options.trials, options.parameters)
        print(f"ledger: {(folder / 'ledger.sqlite').stat().st_size / 1e6:.0f} MB")
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "tunewright", "report", folder, "--to", path], check=True)
        seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        print(f"write: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")
        print(f"page: {path.stat().st_size / 1e6:.1f} MB")
        time_in_browser(path)


if __name__ == "__main__":
    main()
