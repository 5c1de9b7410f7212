"""The `tunewright` command. Each subcommand imports what it needs, so that `--help` is quick."""

import signal
from typing import Any

import click

from tunewright.cli import datasets, jobs, kernels, results, search_files, searches
from tunewright.core.errors import TunewrightError

INTERRUPTED = 130


class _Main(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TunewrightError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tunewright")
def main() -> None:
    """Find the best settings for a model or a GPU kernel, on a laptop or a Ray cluster.

    Start with `tunewright init`, which copies out example search files.
    """
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)


for _module in (search_files, searches, jobs, results, kernels, datasets):
    for _command in _module.COMMANDS:
        main.add_command(_command)
