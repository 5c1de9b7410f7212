"""What the Ray dashboard calls a worker's tasks."""

from time import monotonic

_SECONDS_PER_NAME = 0.5
_NAMES_IN_A_BURST = 100
_MAX_LENGTH = 200


def one_line(text: str) -> str:
    """Fit for a name in Ray, which takes only valid UTF-8 and reads its logs line by line."""
    shown = "".join(each if each.isprintable() else " " for each in text[: _MAX_LENGTH + 1])
    return shown if len(shown) <= _MAX_LENGTH else f"{shown[: _MAX_LENGTH - 1]}…"


class TaskNames:
    """Ray keeps counters for each task name for ever, so in a flood most trials share one."""

    def __init__(self, search: str, device: str) -> None:
        self._prefix = f"{search} [{device}]"
        self.shared = one_line(f"{self._prefix} trials")
        self._allowance, self._counted_at = float(_NAMES_IN_A_BURST), monotonic()
        self._label = ""
        self._name: str | None = None

    def of(self, label: str) -> str | None:
        """None for the shared name. The epochs of a trial come with the same label, and keep its name."""
        if label != self._label:
            now = monotonic()
            earned = (now - self._counted_at) / _SECONDS_PER_NAME
            self._allowance, self._counted_at = min(self._allowance + earned, _NAMES_IN_A_BURST), now
            self._label, self._name = label, None
            if self._allowance >= 1:
                self._allowance -= 1
                self._name = one_line(f"{self._prefix} {label}")
        return self._name
