"""How a run is getting on, as told by its folder alone."""

import shlex
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tunewright.api.run import Run
from tunewright.config.search import CALLABLE
from tunewright.core.errors import TunewrightError
from tunewright.core.options import SearchOptions
from tunewright.core.trial import Trial
from tunewright.formats.yaml import parse_document
from tunewright.ledger import is_running

FINISHED = "finished"
# The rate is that of the latest trials, since a strategy's pace changes as it learns.
_TRIALS_IN_RATE = 1_000


def status(folder: str | Path) -> dict[str, Any]:
    """Safe to call while the search runs, from any process."""
    # Asked on both sides, so that a search that starts or ends meanwhile is not taken for stopped.
    was_running = is_running(folder)
    run = Run(folder)
    facts, trials = run.facts, run.trials_without_logs
    finished = facts.get("ending") == FINISHED
    running = is_running(folder) or (was_running and not facts.get("ending"))
    options = SearchOptions.model_validate(parse_document(facts["search"]).get("search") or {})
    # A ledger of the first release says neither how many trials were planned nor how it ended.
    total = facts.get("total", None if run.is_campaign else options.trial_limit)
    if "ending" not in facts:
        finished = total is not None and len(trials) >= total
    state = "running" if running else "finished" if finished else "stopped"
    rate = _rate(trials, facts.get("sitting_began_at", 0), time.time() if running else None)
    return {
        "name": run.name,
        "state": state,
        "reason": facts.get("ending") if state == "stopped" else None,
        "done": len(trials),
        "total": total,
        "shapes": _shapes(facts) if run.is_campaign else None,
        "counts": dict(Counter(trial.status.value for trial in trials).most_common()),
        "objective": run.objective.spec(),
        **_leaders(run),
        "trials_per_second": rate,
        "seconds_left": _seconds_left(facts, options, total, len(trials), rate) if running else None,
        "workers": facts.get("workers", []) if running else [],
        "dashboard": facts.get("dashboard") if running else None,
        "resume": resume_command(folder, facts) if state == "stopped" else None,
    }


def resume_command(folder: str | Path, facts: dict[str, Any]) -> str:
    if facts["trainable"] == CALLABLE:
        return f"tunewright.resume({str(folder)!r}, trainable=...)"
    return f"tunewright resume {shlex.quote(str(folder))}"


def _leaders(run: Run) -> dict[str, Any]:
    """A campaign has a winner for each shape, and no one best."""
    try:
        winners = [replace(trial, log="", epochs=[]).record() for trial in run.winners]
    except TunewrightError:
        winners = []
    if run.is_campaign:
        return {"best": None, "winners": winners}
    return {"best": next(iter(winners), None)}


def _shapes(facts: dict[str, Any]) -> dict[str, int | None]:
    return {"tuned": sum(name.startswith("tuned ") for name in facts), "total": facts.get("shape_count")}


def _rate(trials: Sequence[Trial], since: float, now: float | None) -> float | None:
    """Within the latest sitting, so that the pause before a resume does not count."""
    latest = [trial for trial in trials[-_TRIALS_IN_RATE:] if trial.finished_at >= since]
    if not latest:
        return None
    began = min(trial.finished_at - trial.seconds for trial in latest)
    seconds = (now or max(trial.finished_at for trial in latest)) - began
    return len(latest) / seconds if seconds > 0 else None


def _seconds_left(
    facts: dict[str, Any], options: SearchOptions, total: int | None, done: int, rate: float | None
) -> float | None:
    limits = []
    if total and rate:
        limits.append((total - done) / rate)
    if options.time and facts["command"] != "profile":
        # The fact is `seconds`, followed for a kernel by its problem.
        used = sum(value for name, value in facts.items() if name.partition(" ")[0] == "seconds")
        limits.append(options.time - used)
    return max(0.0, min(limits)) if limits else None
