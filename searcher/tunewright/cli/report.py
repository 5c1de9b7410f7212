"""The commands that show a run in a browser."""

from pathlib import Path

import click

import tunewright


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--to", "path", required=True, type=click.Path(path_type=Path), help="The HTML file to write.")
def report(folders: tuple[Path, ...], path: Path) -> None:
    """Write one HTML page about a run, or comparing several."""
    tunewright.Run(folders[0]).report(path, beside=folders[1:])
    click.echo(f"Wrote {path}", err=True)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8270, show_default=True, help="0 takes any free one."
)
def view(folder: Path, port: int) -> None:
    """Serve a run's report on this machine, and keep it up to date."""
    from tunewright.api.view import LiveReport
    from tunewright.report.server import PageServer

    with PageServer(LiveReport(folder).latest, port) as server:
        click.echo(server.url)
        click.echo(f"Showing {folder}; Ctrl-C stops the view, and not the search.", err=True)
        server.serve_forever()


COMMANDS = (report, view)
