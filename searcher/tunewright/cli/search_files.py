"""Commands that help to write a search file or a command line: examples, imports and references."""

import os
import shlex
import shutil
import textwrap
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import click
from click.shell_completion import get_completion_class

from tunewright.cli.common import built_ins, folders, json_option, print_json, print_table
from tunewright.core.errors import InputError
from tunewright_trainables.summaries import SUMMARIES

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


@click.command("import")
@click.argument("t1_file", metavar="FILE", type=click.Path(path_type=Path))
@click.option("--to", type=click.Path(path_type=Path), help="The search file to write. [default: print it]")
def import_(t1_file: Path, to: Path | None) -> None:
    """Turn a W&B sweep or a T1 problem into a search file, naming what is left out."""
    from tunewright.config.sweeps import import_sweep, is_sweep
    from tunewright.config.t1 import import_t1
    from tunewright.formats.files import write_text

    folder = to.parent if to else Path.cwd()
    if is_sweep(t1_file):
        imported = import_sweep(t1_file, folder)
    else:
        imported = import_t1(t1_file, folder, f"{to.stem}_data.py" if to else None)
    if to:
        texts = {to: imported.text(), **imported.companions}
        for path in texts:
            if path.is_file() and path.stat().st_size:
                message = "exists, and may hold your edits; delete it or choose another path"
                raise InputError(message, file=str(path))
        for path, text in texts.items():
            write_text(path, text)
            click.echo(f"Wrote {path}", err=True)
    else:
        click.echo(imported.text(), nl=False)
    for note in imported.notes:
        click.echo(f"note: {note}", err=True)


_NARROWEST, _WIDEST = 40, 100


@click.command()
@click.option("--to", type=click.Path(path_type=Path), help="The file to write. [default: print it]")
def schema(to: Path | None) -> None:
    """Print the JSON Schema of search files, for editors."""
    from tunewright.config.schema import schema_text
    from tunewright.export.results import refuse_the_ledger
    from tunewright.formats.files import write_text, writing

    if to is None:
        click.echo(schema_text(), nl=False)
        return
    with writing(to):
        refuse_the_ledger(to)
        write_text(to, schema_text())
    click.echo(f"Wrote {to}", err=True)


@click.command("list")
@click.argument("name", required=False, shell_complete=built_ins)
@json_option
def list_built_ins(name: str | None, as_json: bool) -> None:
    """List the built-in trainables, or describe one."""
    if name is not None:
        from tunewright.api.built_ins import describe_built_in

        (print_json if as_json else _print_built_in)(describe_built_in(name))
    elif as_json:
        print_json([{"name": name, "summary": line} for name, line in SUMMARIES.items()])
    else:
        print_table(("name", "what it evaluates"), SUMMARIES.items())
        click.echo("\nFor one's settings, space and objective: tunewright list NAME", err=True)


def _print_built_in(record: dict[str, Any]) -> None:
    _print_wrapped(f"{record['name']}: {record['summary']}")
    settings = record["settings"]
    column = max(len(setting["name"]) for setting in settings) + 2
    for title, searchable in (("Settings", False), ("Settings that `space` may vary", True)):
        if group := [setting for setting in settings if setting["searchable"] is searchable]:
            click.echo(f"\n{title}")
        for setting in group:
            indent = " " * (column + 2)
            _print_wrapped(setting["type"] + _default(setting), f"  {setting['name']:{column}}", indent)
            _print_wrapped(setting["meaning"], indent, indent)
    # From here on it is YAML, to be copied into a search file.
    click.echo()
    _print_wrapped(record["space_note"], "# ", "# ")
    if count := len(record["constraints"]):
        _print_wrapped(f"--json also shows its {count} constraint{'s' * (count > 1)}.", "# ", "# ")
    click.echo("space:" if record["space"] else "space: {}")
    for name, spec in record["space"].items():
        _print_yaml(f"  {name}", spec)
    _print_wrapped(record["objective_note"], "# ", "# ")
    _print_yaml("objective", record["objective"])


def _default(setting: dict[str, Any]) -> str:
    from tunewright.formats.yaml import dump_inline

    default = setting["default"]
    if setting["required"]:
        return "  (required)"
    if default is None:
        return ""
    return f"  (default {dump_inline([default])[1:-1]})"


def _print_yaml(key: str, value: Any) -> None:
    from tunewright.formats.yaml import dump_inline

    _print_wrapped(dump_inline(value), f"{key}: ", "    ")


def _print_wrapped(text: str, first: str = "", further: str = "") -> None:
    width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
    lines = textwrap.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=further,
        break_long_words=False,
        break_on_hyphens=False,
    )
    for line in lines:
        click.echo(line)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands.

    \b
    bash, in ~/.bashrc:    eval "$(tunewright completion bash)"
    zsh, after compinit:   eval "$(tunewright completion zsh)"
    fish, in config.fish:  tunewright completion fish | source
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "tunewright", "_TUNEWRIGHT_COMPLETE").source())


COMMANDS = (init, import_, list_built_ins, schema, completion)
