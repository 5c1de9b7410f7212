"""Commands that build training data for the built-in models."""

import itertools
import shutil
from pathlib import Path

import click

from tunewright.cli.common import json_option, print_json, print_table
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
    from tunewright.formats.files import replacing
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
        with replacing(to) as target:
            shutil.copyfile(path, target)
        click.echo(f"Wrote {to}", err=True)


@click.command()
@click.argument("binaries", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--to", required=True, type=click.Path(path_type=Path), help="The records file to write.")
@click.option("--max-records", type=click.IntRange(min=1), help="Stop after this many. [default: all]")
def disassemble(binaries: tuple[Path, ...], to: Path, max_records: int | None) -> None:
    """Write the distinct x86 instructions of ELF binaries as opcode|disassembly lines."""
    from tunewright.formats.files import replacing
    from tunewright_trainables.data.elf import read_instructions
    from tunewright_trainables.data.records import distinct

    if to.is_file() and to.stat().st_size:
        raise InputError("exists; delete it or choose another path", file=str(to))
    count = 0
    with replacing(to) as target, target.open("w") as file:
        for opcode, text in distinct(itertools.chain(*map(read_instructions, binaries)), max_records):
            file.write(f"{opcode}|{text}\n")
            count += 1
    click.echo(f"Wrote {count:,} records to {to}", err=True)


COMMANDS = (corpus, disassemble)
