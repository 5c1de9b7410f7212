"""Puts the sections, the style sheets and the scripts together as one page of limited size."""

import base64
import hashlib
import shlex
import time
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path, PurePath
from typing import Any

import jinja2

from tunewright.core.errors import InputError
from tunewright.formats.files import write_text, writing
from tunewright.formats.yaml import dump_document
from tunewright.ledger import FILE_NAME
from tunewright.report import wording
from tunewright.report.allowance import Allowance, allowances
from tunewright.report.chart import series_look
from tunewright.report.results import ReportedResults
from tunewright.report.sections.best import best, measured
from tunewright.report.sections.campaign import campaign
from tunewright.report.sections.comparison import comparison
from tunewright.report.sections.effects import effects
from tunewright.report.sections.failures import failures
from tunewright.report.sections.importance import FEWEST_TRIALS, importance
from tunewright.report.sections.objective import MOST_POINTS, curves, history, pareto
from tunewright.report.sections.table import FULL_DIGITS, table
from tunewright.report.sections.timeline import timeline

MAX_BYTES = 9_900_000
_PAGE_SUFFIXES = (".html", ".htm")
_SCRIPTS = ("dom.js", "trials.js", "filter.js", "table.js", "dialog.js", "page.js")


def render(runs: Sequence[ReportedResults], *, edition: str | None = None) -> str:
    """The page's HTML. One with an `edition` is live: it keeps asking its server for another."""
    script = _assets(*_SCRIPTS, *(["live.js"] if edition else []))
    frame = {
        "style": _assets("page.css", "charts.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "edition": edition,
        "labels": _labels(runs),
        "comparison": comparison(runs),
    }
    shares = list(zip(runs, allowances([len(results.trials) for results in runs]), strict=True))
    for squeeze in (1, 2, 8, 64):
        articles = [_sections(results, allowance.divided(squeeze)) for results, allowance in shares]
        page = _templates().get_template("page.html").render(frame, runs=articles)
        if len(page.encode(errors="backslashreplace")) <= MAX_BYTES:
            break
    return page


def _sections(results: ReportedResults, allowance: Allowance) -> dict[str, Any]:
    sections = {
        "results": results,
        "allowance": allowance,
        "failures": failures(results, allowance),
        "timeline": timeline(results, allowance),
        "table": table(results, allowance),
    }
    if results.is_campaign:
        winners = [measured(results, trial) for trial in results.winners]
        by_shape = {"winners": winners, "failed": results.failed_scopes} if results.trials else None
        return sections | {"campaign": campaign(results, allowance), "winners": by_shape}
    weights = importance(results)
    return sections | {
        "best": best(results),
        "history": history(results, allowance),
        "pareto": pareto(results, allowance),
        "importance": weights,
        "effects": effects(results, weights, allowance),
        "curves": curves(results, allowance),
    }


def _labels(runs: Sequence[ReportedResults]) -> list[str]:
    """The runs' names, with as much of their folders' paths as tells them apart."""
    names = [results.metadata.name for results in runs]
    paths = [results.folder.resolve().parts for results in runs]
    depth = next((n for n in range(1, 9) if len({parts[-n:] for parts in paths}) == len(paths)), 1)
    return [
        f"{name} ({'/'.join(parts[-depth:])})" if names.count(name) > 1 else name
        for name, parts in zip(names, paths, strict=True)
    ]


def _assets(*names: str) -> str:
    return "\n".join((resources.files(__package__) / "assets" / name).read_text("utf-8") for name in names)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        assignments=wording.assignments,
        basename=lambda path: PurePath(path).name,
        clipped=wording.clipped,
        counted=wording.counted,
        duration=wording.duration,
        listed=wording.listed,
        number=wording.number,
        quoted=lambda path: shlex.quote(str(path)),
        spelled=wording.spelled,
        series_look=series_look,
        yaml=dump_document,
        thousands="{:,}".format,
        percent="{:.0%}".format,
        date=lambda seconds: time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds)),
    )
    templates.globals.update(FEWEST_TRIALS=FEWEST_TRIALS, FULL_DIGITS=FULL_DIGITS, MOST_POINTS=MOST_POINTS)
    return templates


def write_report(runs: Sequence[ReportedResults], path: Path) -> None:
    with writing(path):
        _refuse_a_file_of_a_run(runs, path)
    write_text(path, render(runs))


def _refuse_a_file_of_a_run(runs: Sequence[ReportedResults], path: Path) -> None:
    if path.is_dir():
        raise InputError(f"is a folder; name a file, such as {path / 'report.html'}", file=str(path))
    target = path.resolve()
    # Any run's folder, and not only those reported on.
    if target.suffix.lower() not in _PAGE_SUFFIXES and (target.parent / FILE_NAME).exists():
        raise InputError("could replace a run's own file; end the name in .html", file=str(path))
    for results in runs:
        inputs = filter(None, [results.metadata.file, *results.metadata.hashes])
        if any(Path(name).resolve() == target for name in inputs):
            raise InputError("is a file that the run uses; choose another path", file=str(path))
