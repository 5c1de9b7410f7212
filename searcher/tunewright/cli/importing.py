"""The command that turns another tuner's problem file into a search file."""

from pathlib import Path

import click

from tunewright.core.errors import InputError


@click.command("import")
@click.argument("t1_file", type=click.Path(path_type=Path))
@click.option("--to", type=click.Path(path_type=Path), help="The search file to write. [default: print it]")
def import_(t1_file: Path, to: Path | None) -> None:
    """Turn a T1 problem file into a search file, naming what is left out."""
    from tunewright.config.t1 import import_t1
    from tunewright.export.results import write_text, writing

    if to and to.is_file() and to.stat().st_size:
        raise InputError("exists, and may hold your edits; delete it or choose another path", file=str(to))
    imported = import_t1(t1_file, to.parent if to else Path.cwd())
    if to:
        with writing(to):
            write_text(to, imported.text())
        click.echo(f"Wrote {to}", err=True)
    else:
        click.echo(imported.text(), nl=False)
    for note in imported.notes:
        click.echo(f"note: {note}", err=True)


COMMANDS = (import_,)
