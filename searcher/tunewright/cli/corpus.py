"""The command that turns folders of OpenCL source into a corpus for `language_model`."""

import shutil
from pathlib import Path

import click

from tunewright.cli.output import json_option, print_json, print_table
from tunewright.core.errors import InputError


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--to", type=click.Path(path_type=Path), help="The SQLite file to write. [default: only report]"
)
@click.option("--define", "-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.option("--files", "list_files", is_flag=True, help="List each file, and what is wrong with it.")
@json_option
def corpus(
    sources: tuple[Path, ...], to: Path | None, defines: tuple[str, ...], list_files: bool, as_json: bool
) -> None:
    """Build a corpus from folders or files of OpenCL source, or describe a built one."""
    from tunewright_trainables.corpus.build import prepare_corpus
    from tunewright_trainables.corpus.database import Corpus

    if to and to.exists() and (not to.is_file() or to.stat().st_size):
        try:
            Corpus(to)
        except InputError:
            raise InputError("exists and is not a corpus; choose another path", file=str(to)) from None
    path = prepare_corpus(sources, defines)
    built = Corpus(path)
    if list_files:
        rows = [{"file": file.name, "quality": file.quality, "notes": file.notes} for file in built.files]
        if as_json:
            print_json(rows)
        else:
            cells = ((file.name, file.quality, "; ".join(file.notes)) for file in built.files)
            print_table(("file", "quality", "notes"), cells)
    elif as_json:
        print_json(built.statistics())
    else:
        counts = built.statistics().items()
        print_table(("what", "count"), ((name.replace("_", " "), f"{count:,}") for name, count in counts))
    if to:
        built.check_usable(", ".join(map(str, sources)))
        _copy(path, to)
        click.echo(f"Wrote {to}", err=True)


def _copy(built: Path, to: Path) -> None:
    from tunewright.export.results import writing
    from tunewright_kernels.files import atomic_write

    with writing(to), atomic_write(to) as draft:
        shutil.copyfile(built, draft)


COMMANDS = (corpus,)
