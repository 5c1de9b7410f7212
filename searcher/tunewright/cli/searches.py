"""Commands that check, start and resume searches."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tunewright
from tunewright.cli.completion import folders
from tunewright.cli.examples import init
from tunewright.cli.output import json_option, print_json, print_selector_reports, print_winners
from tunewright.core.errors import TunewrightError

if TYPE_CHECKING:
    from tunewright.api import Run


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
    )
    click.echo(f"{file} is valid.")
    click.echo(f"  space   {', '.join(summary['parameters'])}: {extent}")
    unlimited = "all of it" if summary["strategy"] == "grid" else "until `search.time` is used up"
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
@click.argument("folder", type=click.Path(path_type=Path), shell_complete=folders)
@set_option
@_executor(None)
@_address
def resume(folder: Path, **options: Any) -> None:
    """Go on with a run; --set search.budget=N extends it."""
    _see_through(lambda: tunewright.resume(folder, **options), folder)


def _start(launch: Callable[..., "Run"], file: Path, out: Path | None, options: dict[str, Any]) -> None:
    from tunewright.driver.launch import new_run_folder

    folder = out or new_run_folder(file.stem)
    _see_through(lambda: launch(file, folder, **options), folder)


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


COMMANDS = (init, check, run, profile, resume)
