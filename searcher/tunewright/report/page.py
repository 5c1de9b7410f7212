"""Puts the sections, the style sheets and the scripts together, within the limit on a page's size."""

import base64
import hashlib
import time
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import PurePath
from typing import Any

import jinja2

from tunewright.formats.yaml import dump_document
from tunewright.report import wording
from tunewright.report.allowance import Allowance, allowances
from tunewright.report.chart import series_look
from tunewright.report.sections.best import best, measured
from tunewright.report.sections.campaign import campaign
from tunewright.report.sections.comparison import comparison
from tunewright.report.sections.curves import MOST_POINTS, curves
from tunewright.report.sections.effects import effects
from tunewright.report.sections.failures import failures
from tunewright.report.sections.history import history
from tunewright.report.sections.importance import FEWEST_TRIALS, importance
from tunewright.report.sections.pareto import pareto
from tunewright.report.sections.table import FULL_DIGITS, table
from tunewright.report.sections.timeline import timeline
from tunewright.report.source import Source

MAX_BYTES = 9_900_000
_SCRIPTS = ("trials.js", "table.js", "dialog.js", "page.js")


def render(sources: Sequence[Source], *, edition: str | None = None) -> str:
    """A page with an `edition` is live: it keeps asking its server for another."""
    script = _assets(*_SCRIPTS, *(["live.js"] if edition else []))
    frame = {
        "style": _assets("page.css", "charts.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "edition": edition,
        "labels": _labels(sources),
        "comparison": comparison(sources),
    }
    shares = list(zip(sources, allowances([len(source.trials) for source in sources]), strict=True))
    for squeeze in (1, 2, 8, 64):
        runs = [_sections(source, allowance.divided(squeeze)) for source, allowance in shares]
        page = _templates().get_template("page.html").render(frame, runs=runs)
        if len(page.encode(errors="backslashreplace")) <= MAX_BYTES:
            break
    return page


def _sections(source: Source, allowance: Allowance) -> dict[str, Any]:
    sections = {
        "source": source,
        "allowance": allowance,
        "failures": failures(source, allowance),
        "timeline": timeline(source, allowance),
        "table": table(source, allowance),
    }
    if source.is_campaign:
        winners = [measured(source, ranking[0]) for ranking in source.rankings.values()]
        return sections | {"campaign": campaign(source, allowance), "winners": winners}
    weights = importance(source)
    return sections | {
        "best": best(source),
        "history": history(source, allowance),
        "pareto": pareto(source, allowance),
        "importance": weights,
        "effects": effects(source, weights, allowance),
        "curves": curves(source, allowance),
    }


def _labels(sources: Sequence[Source]) -> list[str]:
    """The runs' names, with as much of their folders' paths as tells them apart."""
    names = [source.facts["name"] for source in sources]
    paths = [source.folder.resolve().parts for source in sources]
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
        spelled=wording.spelled,
        series_look=series_look,
        yaml=dump_document,
        thousands="{:,}".format,
        percent="{:.0%}".format,
        date=lambda seconds: time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds)),
    )
    templates.globals.update(FEWEST_TRIALS=FEWEST_TRIALS, FULL_DIGITS=FULL_DIGITS, MOST_POINTS=MOST_POINTS)
    return templates
