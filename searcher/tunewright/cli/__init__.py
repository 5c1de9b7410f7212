"""The `tunewright` command. Each subcommand imports what it needs, so that `--help` is quick."""

import io
import signal
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

import click

from tunewright.cli import datasets, jobs, kernels, results, running_trials, search_files, searches
from tunewright.core.errors import TunewrightError
from tunewright.core.streams import Output
from tunewright.formats.disks import full_disk_explained

INTERRUPTED = 130


class _Main(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """Output that cannot be written stops no command. Results that were lost are reported at its end."""
        with ExitStack() as stack:
            # Python has no stream for a descriptor that was closed before it started.
            results, messages = (Output(stream or io.StringIO()) for stream in (sys.stdout, sys.stderr))
            stack.enter_context(redirect_stdout(cast(TextIO, results)))
            stack.enter_context(redirect_stderr(cast(TextIO, messages)))
            stack.callback(messages.finish)
            stack.callback(_require_written, results)
            return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with full_disk_explained():
                return super().invoke(ctx)
        except TunewrightError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


def _require_written(results: Output) -> None:
    results.finish()
    if results.error:
        click.echo(
            f"error: standard output cannot be written ({results.error.strerror}), so what was printed "
            "is incomplete; free some space, or send it elsewhere",
            err=True,
        )
        sys.exit(TunewrightError.exit_status)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tunewright")
def main() -> None:
    """Find the best settings for a model or a GPU kernel, on a laptop or a Ray cluster.

    Start with `tunewright init`, which copies out example search files.
    """
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)


for _module in (search_files, searches, jobs, results, running_trials, kernels, datasets):
    for _command in _module.COMMANDS:
        main.add_command(_command)
