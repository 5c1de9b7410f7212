"""The command that tells how a run is getting on."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

import tunewright
from tunewright.cli.output import json_option, print_json
from tunewright.core.trial import Problem, describe

_MOST_LISTED = 8


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show how a run is getting on, also from another terminal."""
    found = tunewright.status(folder)
    if as_json:
        print_json(found)
        return
    reason = f" ({found['reason'].splitlines()[0]})" if found["reason"] else ""
    click.echo(f"{found['name']}: {found['state']}{reason}")
    for heading, text in _rows(found):
        click.echo(f"  {heading:<10} {text}")


def _rows(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if shapes := found["shapes"]:
        yield "shapes", f"{_out_of(shapes['tuned'], shapes['total'])} tuned"
    counts = ", ".join(f"{count:,} {name}" for name, count in found["counts"].items())
    yield "trials", _out_of(found["done"], found["total"]) + (f": {counts}" if counts else "")
    yield from _best_rows(found)
    if rate := found["trials_per_second"]:
        pace = f"{rate:,.1f} trials a second" if rate >= 1 else f"a trial every {1 / rate:,.1f} s"
        yield "rate", pace
    if found["seconds_left"] is not None:
        yield "time left", f"about {timedelta(seconds=round(found['seconds_left']))}"
    if found["state"] == "running":
        names = found["workers"]
        listed = ", ".join(names[:_MOST_LISTED]) + (", …" if names[_MOST_LISTED:] else "")
        yield "workers", f"{len(names)}: {listed}" if names else "none yet"
    if found["dashboard"]:
        yield "dashboard", found["dashboard"]
    if found["resume"]:
        yield "go on with", found["resume"]


def _best_rows(found: dict[str, Any]) -> Iterator[tuple[str, str]]:
    goals = [
        name
        for names in found["objective"].values()
        for name in (names if isinstance(names, list) else [names])
    ]

    def result(trial: dict[str, Any]) -> str:
        return f"{describe({name: trial['metrics'][name] for name in goals})} (trial {trial['number']})"

    if best := found["best"]:
        yield "best", result(best)
        yield "", describe(best["params"])
    elif winners := found.get("winners"):
        for index, trial in enumerate(winners[-_MOST_LISTED:]):
            yield "" if index else "best", f"{Problem(**trial['problem'])}: {result(trial)}"
        if earlier := len(winners[:-_MOST_LISTED]):
            yield "", f"and {earlier} more, which `tunewright best` lists"
    else:
        yield "best", "none yet"


def _out_of(done: int, total: int | None) -> str:
    return f"{done:,} of {max(done, total):,}" if total else f"{done:,}"


COMMANDS = (status,)
