"""The command that compares strategies on recorded spaces."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tunewright.cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from tunewright.api.comparison import Convergence

_count = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("tables", nargs=-1, required=True)
@click.option("--strategies", help="Names with commas between.  [default: all but grid]")
@click.option("--seeds", type=_count, default=10, help="Searches for each strategy and table.")
@click.option("--budget", type=_count, default=100, help="Trials in each search.")
@click.option(
    "--in-flight", type=_count, default=1, help="Trials running at once, as with that many workers."
)
@click.option("--prior", "priors", multiple=True, help="Earlier results to learn from; may be repeated.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw the convergence: a .png, .svg or .pdf.")
@json_option
def compare(
    tables: tuple[str, ...],
    strategies: str | None,
    seeds: int,
    budget: int,
    in_flight: int,
    priors: tuple[str, ...],
    plot: Path | None,
    as_json: bool,
) -> None:
    """Show which strategy needs the fewest trials on recorded TABLES."""
    from tunewright.api import comparison

    results = comparison.compare(
        tables,
        None if strategies is None else strategies.replace(",", " ").split(),
        seeds=seeds,
        budget=budget,
        in_flight=in_flight,
        prior=priors,
        plot=plot,
        notice=partial(click.echo, err=True),
    )
    results += comparison.averaged(results)
    marks = sorted({max(budget // part, 1) for part in (4, 2, 1)})
    if as_json:
        print_json([vars(each) | {"mean": {mark: each.mean(mark) for mark in marks}} for each in results])
        return
    click.echo(f"The fraction of the optimum after a number of trials, over {seeds} seed{'s' * (seeds > 1)}")
    print_table(
        ["table", "strategy", *(f"at {mark}" for mark in marks)],
        ([each.table, each.strategy, *(_cell(each, mark) for mark in marks)] for each in results),
    )


def _cell(result: "Convergence", trials: int) -> str:
    error = result.error(trials)
    return f"{result.mean(trials):.3f}" + ("" if error is None else f" ± {error:.3f}")


COMMANDS = (compare,)
