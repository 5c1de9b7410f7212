"""Commands about devices and profiles."""

import re
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

import tunewright
from tunewright.cli.common import json_option, print_json, print_selector_reports, print_table
from tunewright.cli.searches import set_option
from tunewright.core.errors import InputError, TunewrightError
from tunewright.core.trial import describe


@click.command()
@json_option
def devices(as_json: bool) -> None:
    """List this machine's devices, or say how to install a driver."""
    from tunewright_kernels.backends.discovery import INSTALL_HINT, list_devices

    found = list_devices()
    if not found:
        raise TunewrightError(f"no device was found. {INSTALL_HINT}")
    if as_json:
        print_json([asdict(info) for info in found])
        return
    rows = [
        (
            info.id,
            info.type,
            info.name,
            info.compute_units,
            f"{info.global_memory_bytes / 2**30:.1f} GiB",
            info.driver,
        )
        for info in found
    ]
    print_table(("id", "type", "name", "units", "memory", "driver"), rows)


@click.command()
@click.argument("profiles", type=click.Path(path_type=Path))
@click.argument("operation")
@click.argument("sizes", nargs=-1, metavar="NAME=SIZE...")
@click.option("--dtype", help="[default: the operation's only type in the file, else float32]")
@click.option(
    "--device", help="Part of a device's name, where the file has several. [default: this machine's]"
)
@click.option("--explain", is_flag=True, help="Show the top candidates, and why any is passed over.")
@json_option
def select(
    profiles: Path,
    operation: str,
    sizes: tuple[str, ...],
    dtype: str | None,
    device: str | None,
    explain: bool,
    as_json: bool,
) -> None:
    """Show the profile chosen for a shape, as in `select profiles.json gemm_nn m=8 n=8 k=8`.

    PROFILES is a profiles file or an ISAAC database.
    """
    from tunewright.profiles.lookup import choose

    choice = choose(profiles, operation, dtype, dict(map(_parse_size, sizes)), device)
    candidates = choice["candidates"] if explain else choice.pop("candidates")
    if as_json:
        print_json(choice)
        return
    click.echo(f"profile {choice['index']} of {choice['device']}: {_describe_params(choice['params'])}")
    if explain:
        rows = [
            (
                each["index"],
                f"{each['predicted_fraction']:.3f}",
                "chosen" if each["index"] == choice["index"] else each["passed_over"] or "",
                _describe_params(each["params"]),
            )
            for each in candidates
        ]
        print_table(("profile", "predicted", "note", "params"), rows)


def _describe_params(params: dict[str, Any] | list[int] | str) -> str:
    return describe(params) if isinstance(params, dict) else str(params)


def _parse_size(text: str) -> tuple[str, int]:
    name, _, size = text.partition("=")
    if not size.isdecimal() or len(size) > 18 or int(size) < 1:
        raise InputError(f"`{text}` is not a size; write a name and a whole number from 1, as in m=64")
    return name, int(size)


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


def _names(_context: click.Context, _option: click.Parameter, text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--to", required=True, type=click.Path(path_type=Path), help="The profiles file to merge into.")
@click.option("--max-profiles", type=click.IntRange(1), help="Keep at most this many for each entry.")
@click.option("--sizes", default="", callback=_names, help="A table's shape columns, as in m,n,k.")
@click.option("--params", default="", callback=_names, help="Its columns that identify a candidate.")
@click.option("--time", default="value", show_default=True, help="Its column of times.")
@click.option("--where", multiple=True, metavar="COLUMN=VALUE", help="Use only these of its rows.")
@click.option("--operation", help="The name to file it under. [default: the table's]")
@click.option("--dtype", default="float32", show_default=True, help="The type to file it under.")
@click.option("--device", default="recorded", show_default=True, help="The device kind to file it under.")
@json_option
def train(sources: tuple[Path, ...], where: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Train the selector from run folders, or from a table of timings."""
    filters = {name: value for name, _, value in (text.partition("=") for text in where)}
    (print_json if as_json else print_selector_reports)(tunewright.train(sources, where=filters, **options))


@click.command()
@click.argument("profiles", type=click.Path(path_type=Path))
@click.argument("file", metavar="SEARCH_FILE", type=click.Path(path_type=Path))
@click.option(
    "--max-slowdown", type=float, default=0.1, show_default=True, help="A fraction: 0.1 allows 10% more time."
)
@set_option
@click.option(
    "--executor",
    type=click.Choice(["ray", "local"], case_sensitive=False),
    help="[default: local, unless there is an --address]",
)
@click.option("--address", help="Check on this Ray cluster's devices.")
@json_option
def verify(profiles: Path, file: Path, as_json: bool, **options: Any) -> None:
    """Exit with 1 if a shipped profile is now wrong or slower."""
    result = tunewright.verify(profiles, file, progress=True, **options)
    if as_json:
        print_json(result.record())
    else:
        rows = [
            (
                f"{each.kernel} {each.dtype}",
                describe(each.sizes or {}),
                each.profile,
                each.status,
                f"{each.time_ms:.4g}",
                "" if each.slowdown is None else f"{each.slowdown:+.0%} on the {each.compared_with}",
                each.message if each.ok else "",
            )
            for each in result.findings
            if each.time_ms
        ]
        if rows:
            print_table(("kernel", "shape", "profile", "status", "ms", "change", "note"), rows)
        for line in (*(f"Note: {note}" for note in result.notes), *map(str, result.failures)):
            click.echo(line)
        devices = ", ".join(dict.fromkeys(each.device for each in result.findings))
        click.echo(f"{len(result.failures)} of {len(result.findings)} checks failed on {devices}.")
    if not result.ok:
        sys.exit(TunewrightError.exit_status)


COMMANDS = (devices, select, bench, train, verify)
