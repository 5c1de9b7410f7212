"""The command that makes the disassembler's records from ELF binaries."""

import itertools
import shutil
import tempfile
from pathlib import Path

import click

from tunewright.core.errors import InputError


@click.command()
@click.argument("binaries", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--to", required=True, type=click.Path(path_type=Path), help="The records file to write.")
@click.option("--max-records", type=click.IntRange(min=1), help="Stop after this many. [default: all]")
def disassemble(binaries: tuple[Path, ...], to: Path, max_records: int | None) -> None:
    """Write the distinct x86 instructions of ELF binaries as opcode|disassembly lines."""
    from tunewright.export.results import writing
    from tunewright_trainables.data.elf import read_instructions
    from tunewright_trainables.data.records import distinct

    if to.is_file() and to.stat().st_size:
        raise InputError("exists; delete it or choose another path", file=str(to))
    count = 0
    # Through a draft, so that a bad binary leaves no half of a file.
    with writing(to), tempfile.TemporaryFile("w+") as draft:
        for opcode, text in distinct(itertools.chain(*map(read_instructions, binaries)), max_records):
            draft.write(f"{opcode}|{text}\n")
            count += 1
        draft.seek(0)
        to.parent.mkdir(parents=True, exist_ok=True)
        with to.open("w") as file:
            shutil.copyfileobj(draft, file)
    click.echo(f"Wrote {count:,} records to {to}", err=True)


COMMANDS = (disassemble,)
