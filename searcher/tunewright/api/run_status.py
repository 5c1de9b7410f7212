"""How a run is getting on, as told by its folder alone."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tunewright.api.run import Run
from tunewright.core.errors import TunewrightError
from tunewright.core.trial import Trial
from tunewright.ledger import is_running
from tunewright.strategies.options import SearchOptions
from tunewright.study.course import Course, course_of, planned_trials

# The rate is that of the latest trials, since a strategy's pace changes as it learns.
_TRIALS_IN_RATE = 1_000


def status(folder: str | Path) -> dict[str, Any]:
    """The state of the run in `folder`. Safe to call while the search runs, from any process."""
    # Asked on both sides, so that a search that starts or ends meanwhile is not taken for stopped.
    was_running = is_running(folder)
    run = Run(folder)
    metadata = run.metadata
    trials = [trial for trial in run.trials_without_logs if trial.number not in metadata.replaced]
    running = is_running(folder) or (was_running and not metadata.ending)
    options = SearchOptions.model_validate(metadata.document.get("search") or {})
    total, course = planned_trials(metadata), course_of(metadata, len(trials), running=running)
    state = course.value if course in (Course.RUNNING, Course.FINISHED) else "stopped"
    run_here = [trial for trial in trials if trial.number not in metadata.taken_over]
    rate = _rate(run_here, metadata.sitting_began_at, time.time() if running else None)
    progress = list(map(metadata.progress, {trial.scope for trial in trials}))
    shapes = {"tuned": sum(each.tuned is not None for each in progress), "total": metadata.shape_count}
    limits = [(total - len(trials)) / rate] if total and rate else []
    if options.time and not run.is_campaign:
        limits.append(options.time - sum(each.seconds for each in progress))
    return {
        "name": run.name,
        "state": state,
        "reason": metadata.ending if state == "stopped" else None,
        "done": len(trials),
        "total": total,
        "shapes": shapes if run.is_campaign else None,
        "counts": dict(Counter(trial.status.value for trial in trials).most_common()),
        "replaced": run.trial_count - len(trials),
        "taken_over": len(trials) - len(run_here),
        "changes": [change.model_dump(exclude={"seed"}) for change in run.changes],
        "objective": run.objective.spec(),
        **_leaders(run),
        "trials_per_second": rate,
        "seconds_left": max(0.0, min(limits)) if running and limits else None,
        "workers": metadata.workers if running else [],
        "dashboard": metadata.dashboard if running else None,
        "resume": metadata.resume_command(folder) if state == "stopped" else None,
    }


def _leaders(run: Run) -> dict[str, Any]:
    """A campaign has a winner for each shape, and no one best."""
    try:
        winners = [run.record(replace(trial, log="", epochs=[])) for trial in run.winners]
    except TunewrightError:
        winners = []
    if run.is_campaign:
        return {"best": None, "winners": winners}
    return {"best": next(iter(winners), None)}


def _rate(trials: Sequence[Trial], since: float, now: float | None) -> float | None:
    """Within the latest session, so that the pause before a resume does not count."""
    latest = [trial for trial in trials[-_TRIALS_IN_RATE:] if trial.finished_at >= since]
    if not latest:
        return None
    began = min(trial.finished_at - trial.seconds for trial in latest)
    seconds = (now or max(trial.finished_at for trial in latest)) - began
    return len(latest) / seconds if seconds > 0 else None
