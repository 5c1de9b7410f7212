"""The command that copies out the example search files."""

import os
import shlex
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import click

from tunewright.cli.completion import folders
from tunewright.core.errors import InputError

SCHEMA_NAME = "tunewright.schema.json"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), default="configs", shell_complete=folders)
def init(folder: Path) -> None:
    """Copy the example search files to FOLDER (configs). Existing files are kept."""
    for name, content in _examples():
        target = folder / name
        if os.path.lexists(target):
            click.echo(f"{target} exists and is kept", err=True)
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
        except OSError as error:
            raise InputError(
                f"cannot be written ({error.strerror}); choose another folder", file=str(folder)
            ) from None
        click.echo(target)
    click.echo(f"Next: tunewright run {shlex.quote(str(folder / 'function.yaml'))}", err=True)


def _examples() -> Iterator[tuple[Path, bytes]]:
    from tunewright.config.schema import schema_text

    examples = Path(str(resources.files("tunewright") / "examples"))
    if not examples.is_dir():
        examples = Path(__file__).parents[3] / "configs"  # a checkout, installed as editable
    for source in sorted(examples.rglob("*")):
        if source.is_file() and "__pycache__" not in source.parts and source.name != SCHEMA_NAME:
            # The YAML files in folders below are for Ray and Kubernetes.
            is_search = source.suffix == ".yaml" and source.parent == examples
            heading = f"# yaml-language-server: $schema={SCHEMA_NAME}\n" if is_search else ""
            yield source.relative_to(examples), heading.encode() + source.read_bytes()
    yield Path(SCHEMA_NAME), schema_text().encode()
