"""Commands for one trial of a search that may be running."""

from pathlib import Path

import click

import tunewright
from tunewright.cli.common import folder_argument

_NUMBER = click.IntRange(0, 2**63 - 1)


@click.command()
@folder_argument
@click.argument("trial", metavar="NUMBER|best")
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the trial ends.")
def logs(folder: Path, trial: str, follow: bool) -> None:
    """Print a trial's whole output, also while it runs."""
    is_best = trial.lower() == "best"
    number = tunewright.Run(folder).best.number if is_best else _NUMBER(trial)
    for text in tunewright.logs(folder, number, follow=follow):
        click.echo(text, nl=False)


@click.command()
@folder_argument
@click.argument("number", type=_NUMBER)
def stop(folder: Path, number: int) -> None:
    """End one running trial. The search goes on."""
    trial = tunewright.stop(folder, number)
    click.echo(f"Trial {number} ended as `{trial.status}`.", err=True)


COMMANDS = (logs, stop)
