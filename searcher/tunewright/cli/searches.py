"""Commands that check, start and resume searches, and that compare strategies."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tunewright
from tunewright.cli.common import (
    folder_argument,
    folders,
    json_option,
    print_json,
    print_selector_reports,
    print_table,
    print_winners,
    strategies,
)
from tunewright.cli.results import warn_of_old_winners
from tunewright.core.errors import TunewrightError
from tunewright.core.streams import surviving_hangups
from tunewright.core.trial import describe

if TYPE_CHECKING:
    from tunewright.api import Run
    from tunewright.api.comparison import Convergence


def _parse_overrides(
    context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    if context.resilient_parsing:
        return {}  # the shell is completing, and would wait for the import
    from tunewright.config.file import parse_assignment

    return dict(map(parse_assignment, texts))


_file = click.argument("file", type=click.Path(path_type=Path))
_out = click.option(
    "--out",
    type=click.Path(path_type=Path),
    shell_complete=folders,
    help="The run's folder. [default: a new one in runs/]",
)
set_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_overrides,
    help="Override a key of the search file, as in search.seed=2.",
)
retry_option = click.option(
    "--retry",
    multiple=True,
    metavar="STATUS",
    help="Run these again: `failed` for every kind of failure, or statuses such as timed_out,crashed.",
)
accept_option = click.option(
    "--accept-changes",
    is_flag=True,
    help="Go on after an edit of sources, data, settings or the search file.",
)
add_trials_option = click.option(
    "--add-trials", type=click.IntRange(min=1), metavar="N", help="Add this many to the budget."
)
_address = click.option("--address", help="Join this Ray cluster. [default: RAY_ADDRESS, or a new local one]")


def _executor(default: str | None) -> Callable[..., Any]:
    return click.option(
        "--executor",
        type=click.Choice(["ray", "local"], case_sensitive=False),
        default=default,
        show_default=bool(default) or "as before",
        help="`local` runs on this machine without Ray.",
    )


@click.command()
@_file
@set_option
@json_option
def check(file: Path, overrides: dict[str, Any], as_json: bool) -> None:
    """Validate a search file without starting anything."""
    from tunewright.strategies import STRATEGIES

    summary = tunewright.check(file, overrides=overrides)
    if as_json:
        print_json(summary)
        return
    size, combinations, budget = summary["size"], summary["combinations"], summary["budget"]
    if combinations is None:
        extent = "unbounded"
    else:
        extent = (
            f"{'too many to count' if size is None else f'{size:,} valid'} of {combinations:,} combinations"
        )
    goals = " and ".join(
        f"{direction} {', '.join(metrics) if isinstance(metrics, list) else metrics}"
        for direction, metrics in summary["objective"].items()
        if direction != "at"
    ) + " at the best epoch" * ("at" in summary["objective"])
    click.echo(f"{file} is valid.")
    click.echo(f"  space   {', '.join(summary['parameters'])}: {extent}")
    if built_in := STRATEGIES.get(summary["strategy"]):
        unlimited = "all of it" if built_in.exhaustive else "until `search.time` is used up"
    else:
        unlimited = "any number of trials"
    trials = f"up to {budget:,} trials" if budget else unlimited
    click.echo(f"  search  {summary['strategy']}, {trials}, to {goals}")


@click.command()
@_file
@_out
@set_option
@_executor("ray")
@_address
def run(file: Path, out: Path | None, **options: Any) -> None:
    """Run the search in FILE."""
    _start(tunewright.search, file, out, options)


@click.command()
@_file
@_out
@set_option
@_executor("ray")
@_address
def profile(file: Path, out: Path | None, **options: Any) -> None:
    """Tune a kernel over FILE's shapes and train the selector."""
    _start(tunewright.profile, file, out, options)


@click.command()
@folder_argument
@set_option
@_executor(None)
@_address
@retry_option
@accept_option
@add_trials_option
def resume(folder: Path, **options: Any) -> None:
    """Go on with a run; --set can extend its budget or widen its space."""
    from tunewright.jobs.homes import run_named

    folder = run_named(folder)
    _see_through(lambda: tunewright.resume(folder, **options), folder)


@click.command()
@folder_argument
@click.argument("trial", metavar="NUMBER|best")
@set_option
@click.option("--pdb", "post_mortem", is_flag=True, help="Open the debugger where the trial raises.")
@click.option(
    "--dump",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    shell_complete=folders,
    help="Write a kernel's source, compiler line, launches, inputs, outputs and reference there.",
)
@json_option
def rerun(folder: Path, trial: str, as_json: bool, **options: Any) -> None:
    """Run one trial again in the foreground, and record nothing."""
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        again = tunewright.rerun(folder, trial, **options)
    if as_json:
        print_json(again.record())
    else:
        both = again.recorded, again.trial
        names = dict.fromkeys(name for each in both for name in each.metrics)
        rows = [["status", *(each.status for each in both)]]
        rows += [[name, *(_shown(each.metrics.get(name, "")) for each in both)] for name in names]
        if any(each.error for each in both):
            rows.append(["error", *(each.error or "" for each in both)])
        click.echo(f"Trial {again.trial.number}: {describe(again.trial.params)}")
        print_table(("", "recorded", "now"), rows)
        if again.dir.exists():
            click.echo(f"Its files are in {again.dir}")
        if options["dump"]:
            click.echo(f"It is dumped in {options['dump']}; trial.json there lists the files")
    if again.trial.error:
        sys.exit(TunewrightError.exit_status)


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _start(launch: Callable[..., "Run"], file: Path, out: Path | None, options: dict[str, Any]) -> None:
    from tunewright.driver.launch import new_run_folder

    folder = out or new_run_folder(file.stem)
    _see_through(lambda: launch(file, folder, **options), folder)


@surviving_hangups()
def _see_through(launch: Callable[[], "Run"], folder: Path) -> None:
    try:
        finished = launch()
    except KeyboardInterrupt:
        with suppress(TunewrightError):
            stopped = tunewright.Run(folder)
            click.echo(
                f"\nInterrupted with {stopped.trial_count} trials recorded. "
                f"Go on with: tunewright resume {shlex.quote(str(folder))}",
                err=True,
            )
            print_winners(stopped)
        raise
    reports = finished.selector_reports() if finished.is_campaign else []
    if reports:
        print_selector_reports(reports)
    else:
        print_winners(finished)
    warn_of_old_winners(finished)


_count = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("tables", nargs=-1, required=True)
@click.option(
    "--strategies",
    "--strategy",
    "names",
    shell_complete=strategies,
    help="Built-in names or FILE.py:CLASS, with commas between.  [default: all but grid]",
)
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
    names: str | None,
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
        None if names is None else names.replace(",", " ").split(),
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


COMMANDS = (check, run, profile, resume, rerun, compare)
