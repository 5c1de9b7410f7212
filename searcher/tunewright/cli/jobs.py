"""Commands that send a search to a cluster, and follow, stop and fetch it."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tunewright.cli.searches import accept_option, add_trials_option, retry_option, set_option
from tunewright.core.streams import Output

if TYPE_CHECKING:
    from tunewright.jobs.client import Jobs

_name = click.argument("name")
_dashboard = click.option(
    "--address", help="The address of Ray's dashboard. [default: RAY_ADDRESS, or http://127.0.0.1:8265]"
)


def _jobs(address: str | None) -> "Jobs":
    from tunewright.jobs.client import Jobs

    return Jobs(address)


def _command(action: str, name: str, address: str | None) -> str:
    return shlex.join(["tunewright", "job", action, name, *(["--address", address] if address else [])])


@click.command()
@click.argument("source", type=click.Path(path_type=Path))
@set_option
@_dashboard
@click.option("--profile", is_flag=True, help="Tune over the file's shapes, as `tunewright profile` does.")
@retry_option
@accept_option
@add_trials_option
def submit(
    source: Path, overrides: dict[str, Any], address: str | None, profile: bool, **repairs: Any
) -> None:
    """Send a search to a cluster, where it runs without this machine.

    SOURCE is a search file, or a run folder to go on with. Prints the job's name.
    """
    from tunewright.jobs.bundle import Repairs

    name = _jobs(address).submit(source, overrides, profile, Repairs(**repairs))
    click.echo(name)
    click.echo(f"Submitted. Next: {_command('follow', name, address)}", err=True)


@click.group()
def job() -> None:
    """List, follow, stop and fetch submitted searches."""


@job.command("list")
@_dashboard
def list_jobs(address: str | None) -> None:
    """List the submitted searches and their states, and where the runs from before a restart are."""
    for name, listed in _jobs(address).listing().items():
        click.echo("  ".join(filter(None, [name, listed.state, listed.kept_in])))


def _show(text: str) -> None:
    click.echo(text, nl=False)
    if isinstance(sys.stdout, Output) and (sys.stdout.reader_left or sys.stdout.error):
        sys.exit()  # the job may run for days


@job.command()
@_name
@_dashboard
def follow(name: str, address: str | None) -> None:
    """Show a job's output until it ends. Ctrl-C leaves the job running."""
    state, status = _jobs(address).follow(name, _show)
    click.echo(f"{name}: {state}. Get its run with: {_command('fetch', name, address)}", err=True)
    if state == "stopped":
        raise KeyboardInterrupt
    if state in ("failed", "lost"):
        raise click.exceptions.Exit(2 if status == 2 else 1)


@job.command()
@_name
@_dashboard
def stop(name: str, address: str | None) -> None:
    """Stop a job. Its finished trials are kept."""
    state = _jobs(address).stop(name)
    click.echo(f"{name}: {state}. Get its run with: {_command('fetch', name, address)}", err=True)


@job.command()
@_name
@_dashboard
@click.option("--out", type=click.Path(path_type=Path), help="A new folder. [default: one in runs/]")
def fetch(name: str, address: str | None, out: Path | None) -> None:
    """Copy a job's run folder here, whether it runs, ended, failed or was stopped."""
    from tunewright.driver.launch import new_run_folder

    if out is None:
        out = new_run_folder(name) if Path("runs", name).exists() else Path("runs", name)
    _jobs(address).fetch(name, out)
    click.echo(out)


COMMANDS = (submit, job)
