"""Whether a run is going on, and if not, how it ended."""

from enum import StrEnum

from tunewright.ledger.metadata import CLOSED, FINISHED, INTERRUPTED, RunMetadata
from tunewright.strategies.options import SearchOptions


class Course(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    INTERRUPTED = "interrupted"
    KILLED = "killed"
    FAILED = "failed"
    NEVER_STARTED = "never started"
    # Before its end, in a run that does not record why.
    STOPPED = "stopped"


def planned_trials(metadata: RunMetadata) -> int | None:
    if metadata.has("total") or metadata.is_campaign:
        return metadata.total
    return SearchOptions.model_validate(metadata.document.get("search") or {}).trial_limit


def course_of(metadata: RunMetadata, trial_count: int, *, running: bool) -> Course:
    if running:
        return Course.RUNNING
    if metadata.ending == FINISHED:
        return Course.FINISHED
    if metadata.ending in (INTERRUPTED, CLOSED):
        return Course.INTERRUPTED
    if not (trial_count or metadata.workers):
        return Course.NEVER_STARTED
    if metadata.has("ending"):
        return Course.FAILED if metadata.ending else Course.KILLED
    total = planned_trials(metadata)
    return Course.FINISHED if total is not None and trial_count >= total else Course.STOPPED
