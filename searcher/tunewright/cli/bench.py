"""The command that benchmarks a device's memory-bound kernels."""

import re
from functools import partial
from pathlib import Path

import click

from tunewright.core.errors import InputError

OPERATIONS = ("fill", "saxpy", "reduction")
DTYPES = ("int32", "int64", "float32", "float64")
SIZES = ("4KB", "64KB", "1MB", "16MB", "256MB")
_UNIT_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30}


@click.command(context_settings={"show_default": True})
@click.option("--operation", "operations", type=click.Choice(OPERATIONS), multiple=True, default=OPERATIONS)
@click.option("--dtype", "dtypes", type=click.Choice((*DTYPES, "float16")), multiple=True, default=DTYPES)
@click.option("--size", "sizes", multiple=True, default=SIZES, help="Of one array; 1KB is 1,024 bytes.")
@click.option("--budget", type=click.IntRange(min=1), default=8, help="Configurations to try for each case.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0)
@click.option("--device", help="An id or part of a name. [default: a GPU, else the CPU]")
@click.option("--out", type=click.Path(path_type=Path), help="[default: a new folder under runs/]")
def bench(
    operations: tuple[str, ...],
    dtypes: tuple[str, ...],
    sizes: tuple[str, ...],
    budget: int,
    seed: int,
    device: str | None,
    out: Path | None,
) -> None:
    """Time fill, saxpy and a reduction: default, tuned and in NumPy.

    --operation, --dtype and --size may each be repeated.
    """
    sizes_bytes = sorted(set(map(_parse_bytes, sizes)))

    from tunewright.api.bench import markdown_table, run_suite

    suite = run_suite(
        list(dict.fromkeys(operations)),
        list(dict.fromkeys(dtypes)),
        sizes_bytes,
        budget=budget,
        seed=seed,
        device=device,
        out=out,
        notice=partial(click.echo, err=True),
    )
    click.echo(markdown_table(suite.cases))
    click.echo(
        f"\n{suite.device.name}, {suite.device.driver}. "
        "Kernel times are the device's own, without the launch; NumPy's are the host's."
    )
    for note in suite.skipped:
        click.echo(f"\nSkipped {note}")


def _parse_bytes(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,8}) ?([KMG])I?B?", text.upper())):
        raise InputError(
            f"`{text}` is not a size; write a whole number and KB, MB or GB, as in 64KB", "--size"
        )
    return int(match[1]) * _UNIT_BYTES[match[2]]


COMMANDS = (bench,)
