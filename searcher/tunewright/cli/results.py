"""Commands that read a run's folder."""

from pathlib import Path
from typing import Any

import click

import tunewright
from tunewright.cli.completion import folders, formats
from tunewright.cli.output import (
    json_option,
    print_front,
    print_json,
    print_selector_reports,
    print_table,
    print_winners,
)
from tunewright.core.trial import Status, describe

_folder = click.argument("folder", type=click.Path(path_type=Path), shell_complete=folders)


@click.command()
@_folder
@json_option
def trials(folder: Path, as_json: bool) -> None:
    """List every finished trial."""
    run = tunewright.Run(folder)
    if as_json:
        print_json([trial.record() for trial in run.trials])
        return
    metrics = [goal.metric for goal in run.objective.goals]
    rows = [
        (
            trial.number,
            trial.status,
            *(
                f"{trial.metrics[name]:.6g}" if trial.ok or trial.status is Status.PRUNED else ""
                for name in metrics
            ),
            f"{trial.problem}: {describe(trial.params)}" if run.is_campaign else describe(trial.params),
            trial.remark,
        )
        for trial in run.trials
    ]
    print_table(("number", "status", *metrics, "params", "error"), rows)


@click.command()
@_folder
@click.option("--front", is_flag=True, help="List the Pareto front of several objectives.")
@json_option
def best(folder: Path, as_json: bool, front: bool = False) -> None:
    """Show the best trial; after `profile`, that of each shape."""
    run = tunewright.Run(folder)
    if front and as_json:
        print_json([trial.record() for trial in run.front])
    elif front:
        print_front(run)
    elif not as_json:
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
    shell_complete=formats,
    help="yaml or json: the best config. csv, t4 or tensorboard: all trials. "
    "For kernels: profiles, c or isaac. For models: model.",
)
@click.option("--to", "path", required=True, type=click.Path(path_type=Path), help="The file to write.")
@click.option("--device", help="Only the results on the device with this in its name.")
def export(folder: Path, format_name: str, path: Path, device: str | None) -> None:
    """Write a run's results to a file."""
    tunewright.Run(folder).export(format_name, path, device)
    click.echo(f"Wrote {path}", err=True)


def _names(_context: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--to", required=True, type=click.Path(path_type=Path), help="The profiles file to merge into.")
@click.option("--max-profiles", type=click.IntRange(1), help="Keep at most this many for each entry.")
@click.option("--sizes", default="", callback=_names, help="A table's shape columns, as in m,n,k.")
@click.option("--params", default="", callback=_names, help="Its columns that identify a candidate.")
@click.option("--time", default="value", show_default=True, help="Its column of times.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Use only these of its rows.")
@click.option("--operation", help="The name to file it under. [default: the table's]")
@click.option("--dtype", default="float32", show_default=True, help="The type to file it under.")
@click.option("--device", default="recorded", show_default=True, help="The device kind to file it under.")
@json_option
def train(sources: tuple[Path, ...], where: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Train the selector from run folders, or from a table of timings."""
    filters = {name: value for name, _, value in (text.partition("=") for text in where)}
    (print_json if as_json else print_selector_reports)(tunewright.train(sources, where=filters, **options))


COMMANDS = (trials, best, export, train)
