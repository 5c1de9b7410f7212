"""Commands that say what a search file may hold."""

import shutil
import textwrap
from pathlib import Path
from typing import Any

import click

from tunewright.cli.completion import built_ins
from tunewright.cli.output import json_option, print_json, print_table
from tunewright_trainables.summaries import SUMMARIES

_NARROWEST, _WIDEST = 40, 100


@click.command()
@click.option("--to", type=click.Path(path_type=Path), help="The file to write. [default: print it]")
def schema(to: Path | None) -> None:
    """Print the JSON Schema of search files, for editors."""
    from tunewright.config.schema import schema_text
    from tunewright.export.results import refuse_the_ledger, write_text, writing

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


COMMANDS = (list_built_ins, schema)
