"""What the commands share: options, completion in the shell, and the printing of results."""

import json
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from tunewright.core.trial import Trial, describe
from tunewright_trainables.summaries import SUMMARIES

if TYPE_CHECKING:
    from tunewright.api import Run

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def folders(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


folder_argument = click.argument("folder", type=click.Path(path_type=Path), shell_complete=folders)


def formats(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tunewright.export import FORMAT_NAMES

    return [name for name in FORMAT_NAMES if name.startswith(typed.lower())]


def strategies(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tunewright.strategies import STRATEGIES

    earlier, comma, last = typed.rpartition(",")
    return [earlier + comma + name for name in STRATEGIES if name.startswith(last.lower())]


def built_ins(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [
        CompletionItem(name, help=line) for name, line in SUMMARIES.items() if name.startswith(typed.lower())
    ]


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """One line per row whatever the terminal's width, so that it can be searched and piped."""
    table = [header, *([" ".join(str(cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))


def print_winners(run: "Run") -> None:
    for trial in run.winners:
        _print_trial(trial)
        if run.objective.was_repeated(trial):
            _print_repeats(trial, [goal.metric for goal in run.objective.goals])
    if len(run.objective.goals) > 1:
        click.echo(
            f"It leads in {run.objective.metric} on a front of {len(run.front)}; "
            f"list them with: tunewright best {shlex.quote(str(run.folder))} --front"
        )


def print_front(run: "Run") -> None:
    metrics = [goal.metric for goal in run.objective.goals]
    rows = [
        (trial.number, *(f"{trial.metrics[name]:.6g}" for name in metrics), describe(trial.params))
        for trial in run.front
    ]
    print_table(("number", *metrics, "params"), rows)


def _print_trial(trial: Trial) -> None:
    click.echo(f"Best{f' for {trial.problem}' if trial.problem else ''}: trial {trial.number}")
    click.echo(f"  params   {describe(trial.params)}")
    click.echo(f"  metrics  {describe(trial.metrics)}")


def _print_repeats(trial: Trial, goals: Sequence[str]) -> None:
    from tunewright.core.objective import FAILED_REPEATS, REPEATS

    metrics, count = trial.metrics, trial.metrics[REPEATS]
    for name in goals if count else ():
        if count > 1:
            basis = f"± {metrics[f'{name}_stderr']:.2g}, the mean and standard error of {count} fresh seeds"
        else:
            basis = "on one fresh seed, so its error is unknown"
        click.echo(f"  repeats  {name} {metrics[name]:.6g} {basis} (at first {metrics[f'first_{name}']:.6g})")
    if failed := metrics.get(FAILED_REPEATS):
        effect = "the mean leaves those out" if count else "these are its first results"
        click.echo(f"  repeats  {failed} of {failed + count} failed, and {effect}")


_MAX_SHAPES_SHOWN = 1000
_JUDGED_ON = {
    "sampled": "Those were drawn at random, and nothing was tuned on them.",
    "left out": "Those were left out of the training.",
    "tuned": "Those are the tuned shapes, whose own profiles could be picked, so new shapes may fare worse.",
}


def print_selector_reports(reports: Sequence[dict[str, Any]]) -> None:
    for report in reports:
        click.echo(
            f"\n{report['operation']} {report['dtype']} on {report['device']}: {report['profiles']} of "
            f"{report['candidates']} profiles kept, losing {report['pruning_loss']:.1%}"
        )
        columns = ("profile", "time", "unseen", "best_single", "vendor", "vendor_time", "speedup")
        shown = [name for name in columns if any(shape[name] is not None for shape in report["shapes"])]
        rows = [
            [describe(shape["sizes"]), *(_cell(shape, name) for name in shown)] for shape in report["shapes"]
        ]
        if len(rows) <= _MAX_SHAPES_SHOWN:
            print_table(["shape", *(name.replace("_", " ") for name in shown)], rows)
        else:
            click.echo(f"It has {len(rows):,} shapes, which --json lists.")
        for name, title in (
            ("forest", "The forest, on unseen shapes"),
            ("best_single", "The best single profile"),
        ):
            if accuracy := report[name]:
                click.echo(
                    f"{title}: {accuracy['mean']:.3f} of the best speed, worst {accuracy['worst']:.3f}, "
                    f"NRMSE {accuracy['nrmse']:.3f}, "
                    f"judged on {accuracy['judged']} of {report['tried']} shapes"
                )
            else:
                click.echo(f"{title}: too few timings to judge")
        if report["forest"]:
            click.echo(_JUDGED_ON[report["judged_on"]])
        if report["forest"] and (lacking := report["tried"] - report["forest"]["judged"]):
            click.echo(f"The forest's first pick had no time on {lacking / report['tried']:.0%} of them.")
        for fault in report["faults"]:
            click.echo(
                f"Warning: profile {fault['profile']} ended as {fault['status']} on {fault['problem']}. "
                "It is kept off that shape; add a constraint to keep it off similar ones."
            )


def _cell(shape: dict[str, Any], name: str) -> str:
    if (value := shape[name]) is None:
        return "failed" if name == "profile" and shape["failed"] else ""
    if name == "speedup":
        spread = shape["speedup_spread"]
        return f"about {value:.2g}" if spread is None else f"{value:.3g} ± {spread:.2g}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
