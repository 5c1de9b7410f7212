"""Prints results on standard output."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from tunewright.core.trial import Trial, describe

if TYPE_CHECKING:
    from tunewright.api import Run

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """One line per row whatever the terminal's width, so that it can be searched and piped."""
    table = [header, *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))


def print_winners(run: "Run") -> None:
    for trial in run.winners:
        _print_trial(trial)


def _print_trial(trial: Trial) -> None:
    click.echo(f"Best{f' for {trial.problem}' if trial.problem else ''}: trial {trial.number}")
    click.echo(f"  params   {describe(trial.params)}")
    click.echo(f"  metrics  {describe(trial.metrics)}")
