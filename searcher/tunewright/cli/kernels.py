"""Commands about devices and profiles."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tunewright.cli.output import json_option, print_json, print_table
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


COMMANDS = (devices, select)
