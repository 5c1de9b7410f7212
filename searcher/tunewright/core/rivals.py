"""Which trials compete in one ranking."""

from collections import defaultdict
from collections.abc import Iterable

from tunewright.core.trial import Trial
from tunewright_kernels.vendors import is_vendor

# A kind of device and a shape. A function or a model has neither.
Arena = tuple[str | None, str | None]


def competes(trial: Trial) -> bool:
    """A vendor's library is timed beside the kernels, and is no candidate."""
    return not (trial.problem and is_vendor(trial.params))


def rivals(trials: Iterable[Trial]) -> dict[Arena, list[Trial]]:
    """Both the groups and their members keep the order given."""
    groups: dict[Arena, list[Trial]] = defaultdict(list)
    for trial in filter(competes, trials):
        groups[trial.device_kind, str(trial.problem) if trial.problem else None].append(trial)
    return dict(groups)
