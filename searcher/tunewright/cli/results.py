"""Commands that read a run's folder."""

from pathlib import Path

import click

import tunewright
from tunewright.cli.output import json_option, print_json, print_table, print_winners
from tunewright.core.trial import describe

_folder = click.argument("folder", type=click.Path(path_type=Path))


@click.command()
@_folder
@json_option
def trials(folder: Path, as_json: bool) -> None:
    """List every finished trial."""
    run = tunewright.Run(folder)
    if as_json:
        print_json([trial.record() for trial in run.trials])
        return
    metric = run.objective.metric
    rows = [
        (
            trial.number,
            trial.status,
            f"{trial.metrics[metric]:.6g}" if trial.ok else "",
            f"{trial.problem}: {describe(trial.params)}" if run.is_campaign else describe(trial.params),
            trial.error or "",
        )
        for trial in run.trials
    ]
    print_table(("number", "status", metric, "params", "error"), rows)


@click.command()
@_folder
@json_option
def best(folder: Path, as_json: bool) -> None:
    """Show the best trial; after `profile`, that of each shape."""
    run = tunewright.Run(folder)
    if not as_json:
        print_winners(run)
    elif run.is_campaign:
        print_json([trial.record() for trial in run.winners])
    else:
        print_json(run.best.record())


@click.command()
@_folder
@click.option(
    "--format",
    "format_name",
    required=True,
    help="yaml or json: the best config. csv: all trials. profiles: for Library.load.",
)
@click.option("--to", "path", required=True, type=click.Path(path_type=Path), help="The file to write.")
def export(folder: Path, format_name: str, path: Path) -> None:
    """Write a run's results to a file."""
    tunewright.Run(folder).export(format_name, path)
    click.echo(f"Wrote {path}", err=True)


COMMANDS = (trials, best, export)
