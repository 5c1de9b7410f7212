"""How many trials a second `guided` can propose and learn from, on one thread."""

import math
import time

import click
import threadpoolctl

from tunewright.api.comparison import simulate
from tunewright.cli.common import print_table
from tunewright.core.space import Space
from tunewright.strategies.options import SearchOptions

SIZES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
SPACES = {
    "8 real numbers": Space({f"x{i}": {"uniform": [-5, 5]} for i in range(8)}),
    "10 sizes under constraints": Space(
        {f"x{i}": SIZES for i in range(10)}, ["x0 * x1 <= 256", "x2 % x3 == 0", "x4 * x5 % x6 == 0"]
    ),
}


def rastrigin(values):
    return sum(x * x + 10 - 10 * math.cos(math.tau * x) for x in values)


def rate(space, in_flight, trials):
    """From the first result to the last proposal."""
    options = SearchOptions(strategy="guided", budget=in_flight + trials)
    search = simulate(space, lambda point: rastrigin(space.decode(point).values()), options, in_flight)
    times = [time.process_time() for _ in search]
    return trials / (times[trials] - times[0])


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(min=10), default=1000, show_default=True)
def main(trials):
    counts = (1, 16, 64, 256)
    with threadpoolctl.threadpool_limits(1):
        rate(SPACES["8 real numbers"], 1, 10)  # Pays for the imports.
        rows = [
            [name, *(f"{rate(space, count, trials):.0f}" for count in counts)]
            for name, space in SPACES.items()
        ]
    print_table(["space", *(f"{count} in flight" for count in counts)], rows)


if __name__ == "__main__":
    main()
