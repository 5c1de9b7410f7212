"""Finds a command's epochs in what it prints."""

import ast
import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from tunewright.core.metrics import MAX_RESULT_BYTES
from tunewright.core.nesting import flattened
from tunewright.core.objective import Objective
from tunewright.core.trial import Metrics

_LAST_LINES, _LAST_CHARACTERS, _SHOWN_NAMES = 15, 1_400, 10
# A user's pattern may take quadratic time, so it sees only this much of a line's end.
_MAX_MATCHED_CHARACTERS = 10_000
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x08\ufeff]")
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE)
# Numbers as C, Perl, bc and NumPy print them, outside any text.
_LOOSE_NUMBER = re.compile(
    r""" "(?:\\.|[^"\\])*+"? | '(?:\\.|[^'\\])*+'?
       | (?P<not_finite> [-+]?\b(?:nan|inf|infinity)\b )
       | (?P<call> \bnp\.\w+(?=\() )
       | (?P<point> (?<!\d)\.(?=\d) ) """,
    re.VERBOSE | re.IGNORECASE,
)


class Lines:
    """Cuts one stream into lines. Of one that is too long to be a result, it keeps the end."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> Iterator[str]:
        """An empty chunk ends the stream."""
        *ended, rest = (chunk or b"\n").split(b"\n")
        for part in ended:
            line, self._unfinished = self._unfinished + part, bytearray()
            yield _TERMINAL_CODES.sub("", line.decode(errors="replace")).rstrip()
        self._unfinished += rest
        del self._unfinished[:-MAX_RESULT_BYTES]


class Reader:
    """A line that gives the objective is an epoch. Without `patterns`, lines are read as JSON."""

    def __init__(self, objective: Objective | None, patterns: Sequence[re.Pattern[str]] = ()) -> None:
        self._objective, self._patterns = objective, patterns
        self._needed = objective.names if objective else set()
        self._last: deque[str] = deque(maxlen=_LAST_LINES)
        self._other_names: dict[str, None] = {}
        # Metrics from lines that were no epochs. They join later epochs, and the result.
        self.carried: Metrics = {}

    def epochs(self, line: str) -> Iterator[Metrics]:
        # A progress bar draws its line again after each carriage return.
        drawn = line.split("\r")
        if line:
            self._last.append(drawn[-1][-_LAST_CHARACTERS:])
        if self._patterns:
            found = [self._matched(drawn[-1][-_MAX_MATCHED_CHARACTERS:])]
        else:
            found = [_object_in(text, after_a_bar=len(drawn) > 1) or {} for text in drawn]
        for values in filter(None, found):
            if epoch := self._as_epoch(values):
                self.carried = {name: value for name, value in self.carried.items() if name not in epoch}
                yield epoch | self.carried
            else:
                self._carry(values)

    def last_lines(self) -> str:
        text = "\n".join(self._last)[-_LAST_CHARACTERS:]
        return f"its last lines:\n{text}" if text else "it printed nothing"

    def why_silent(self) -> str:
        metric = self._objective.metric if self._objective else "loss"
        if self._patterns:
            return f"no line gave `{metric}` through `settings.pattern`"
        if self._other_names:
            names = ", ".join(f"`{name[:30]}`" for name in self._other_names)
            return f"its JSON lines have {names}, but no number `{metric}`"
        return f'print a line such as {{"{metric}": 0.3}}, or set `settings.pattern`'

    def _matched(self, text: str) -> Metrics:
        return {
            name: _number(part.strip().rstrip(",;.%)"))
            for pattern in self._patterns
            for found in pattern.finditer(text)
            for name, part in found.groupdict().items()
            if part is not None
        }

    def _as_epoch(self, values: Metrics) -> Metrics | None:
        if self._objective is None:
            return values
        name, values = self._objective.metric, self._objective.addressed(values)
        value = _number(values.get(name, ""))
        # JavaScript prints NaN as null. Text, as in {"loss": "mse"}, is a setting that was logged.
        return values | {name: value} if isinstance(value, int | float | None) else None

    def _carry(self, values: Metrics) -> None:
        for path, value in flattened(values).items():
            if len(self._other_names) < _SHOWN_NAMES:
                self._other_names[path] = None
            for name in {path, path.replace("/", ".")}:
                is_setting = self._objective and name == self._objective.metric
                if (self._patterns or name in self._needed) and not is_setting:
                    self.carried[name] = _number(value)


def _number(value: Any) -> Any:
    """Text that spells a number becomes it."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if re.fullmatch(r"[-+]?\d{1,18}", value) else float(value)
    return value


def _object_in(text: str, after_a_bar: bool) -> Metrics | None:
    """A JSON object, or a dict as Python prints it. A progress bar may have left its text in front."""
    text = text[text.find("{") :].strip() if after_a_bar else text.strip()
    if not (text.startswith("{") and text.endswith("}")):
        return None
    for parse in (json.loads, _loose_json, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(values := parse(text), dict):
                return {str(name): value for name, value in values.items()}
    return None


def _mended(text: str, not_finite: str) -> str:
    spellings = {"not_finite": not_finite, "call": "", "point": "0."}
    return _LOOSE_NUMBER.sub(lambda found: spellings.get(found.lastgroup or "", found[0]), text)


def _loose_json(text: str) -> Any:
    return json.loads(_mended(text, "null"))


def _python_literal(text: str) -> Any:
    return ast.literal_eval(_mended(text, "None"))
