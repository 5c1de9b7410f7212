"""Commands that read a run's folder: its trials, its progress, its exports and its report."""

import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import tunewright
from tunewright.cli.common import (
    folder_argument,
    formats,
    json_option,
    print_front,
    print_json,
    print_table,
    print_winners,
)
from tunewright.core.trial import Problem, Status, Trial, describe

if TYPE_CHECKING:
    from tunewright.api import Run


@click.command()
@folder_argument
@json_option
def trials(folder: Path, as_json: bool) -> None:
    """List every finished trial."""
    run = tunewright.Run(folder)
    if as_json:
        print_json(list(map(run.record, run.trials)))
        return
    metrics = [goal.metric for goal in run.objective.goals]
    rows = [
        (
            trial.number,
            trial.status,
            *(
                f"{trial.metrics[name]:.6g}" if trial.ok or trial.status is Status.PRUNED else ""
                for name in metrics
            ),
            f"{trial.problem}: {describe(trial.params)}" if run.is_campaign else describe(trial.params),
            _remarks(run, trial),
        )
        for trial in run.trials
    ]
    print_table(("number", "status", *metrics, "params", "error"), rows)


def _remarks(run: "Run", trial: Trial) -> str:
    wordings = {
        "replaces": "(replaces trial {})",
        "replaced_by": "(replaced by trial {})",
        "taken_from": "(taken from trial {0[number]} of {0[run]})",
        "before_change": "(before an edit)",
    }
    return " ".join(
        [*(wordings[name].format(fact) for name, fact in run.history(trial).items()), trial.remark]
    )


@click.command()
@folder_argument
@click.option("--front", is_flag=True, help="List the Pareto front of several objectives.")
@json_option
def best(folder: Path, as_json: bool, front: bool = False) -> None:
    """Show the best trial; after `profile`, that of each shape."""
    run = tunewright.Run(folder)
    if front and as_json:
        print_json(list(map(run.record, run.front)))
    elif front:
        print_front(run)
    elif not as_json:
        print_winners(run)
    elif run.is_campaign:
        print_json(list(map(run.record, run.winners)))
    else:
        print_json(run.record(run.best))
    warn_of_old_winners(run)


def warn_of_old_winners(run: "Run") -> None:
    for trial in run.winners:
        if edits := run.metadata.edits_after(trial.number):
            click.echo(
                f"warning: trial {trial.number} ran before the change that holds {edits[-1]}. "
                f"Try it as things are now: tunewright rerun {shlex.quote(str(run.folder))} {trial.number}",
                err=True,
            )


class _FormatOption(click.Option):
    """Lists the formats only when its help is shown, since they are slow to import."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from tunewright.export import FORMATS, MODEL_FORMAT, Content

        names = {each: [name for name in FORMATS if FORMATS[name].content is each] for each in Content}
        listed = "".join(f"{', '.join(names[each])}: {each}. " for each in Content)
        self.help = f"{listed}{MODEL_FORMAT}: the best model, trained again."
        return super().get_help_record(ctx)


@click.command()
@folder_argument
@click.option("--format", "format_name", cls=_FormatOption, required=True, shell_complete=formats)
@click.option("--to", "path", required=True, type=click.Path(path_type=Path), help="The file to write.")
@click.option("--device", help="Only the results on the device with this in its name.")
def export(folder: Path, format_name: str, path: Path, device: str | None) -> None:
    """Write a run's results to a file."""
    tunewright.Run(folder).export(format_name, path, device)
    click.echo(f"Wrote {path}", err=True)


_MOST_LISTED = 8


@click.command()
@folder_argument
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
    if found["replaced"]:
        yield "", f"besides {found['replaced']:,} that retries replace"
    if found["taken_over"]:
        yield "", f"{found['taken_over']:,} of them taken over from a prior"
    yield from _best_rows(found)
    for index, change in enumerate(found["changes"]):
        when = f"{datetime.fromtimestamp(change['at']):%Y-%m-%d %H:%M}"
        yield (
            "" if index else "changes",
            f"{when}, from trial {change['from_trial']}: {'; '.join(change['what'])}",
        )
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
        for key, names in found["objective"].items()
        if key != "at"
        for name in (names if isinstance(names, list) else [names])
    ]

    def result(trial: dict[str, Any]) -> str:
        age = ", from before an edit" if trial.get("before_change") else ""
        return f"{describe({name: trial['metrics'][name] for name in goals})} (trial {trial['number']}{age})"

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


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--to", "path", required=True, type=click.Path(path_type=Path), help="The HTML file to write.")
def report(folders: tuple[Path, ...], path: Path) -> None:
    """Write one HTML page about a run, or comparing several."""
    tunewright.Run(folders[0]).report(path, beside=folders[1:])
    click.echo(f"Wrote {path}", err=True)


@click.command()
@folder_argument
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8270, show_default=True, help="0 takes any free one."
)
def view(folder: Path, port: int) -> None:
    """Serve a run's report on this machine, and keep it up to date."""
    from tunewright.api.view import LiveReport
    from tunewright.report.server import PageServer

    live = LiveReport(folder)
    with PageServer(live.latest, port, live.course) as server:
        click.echo(server.url)
        click.echo(f"Showing {folder}; Ctrl-C stops the view, and not the search.", err=True)
        server.serve_forever()


COMMANDS = (trials, best, export, status, report, view)
