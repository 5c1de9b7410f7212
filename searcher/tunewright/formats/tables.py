"""Reads CSV-like tables as people and spreadsheets save them, and refuses to guess at a value."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from tunewright.core.errors import InputError, suggest
from tunewright.formats.files import read_bytes

Number = int | float
Cell = Number | str | None
Row = tuple[int, tuple[str, ...]]

MAX_BYTES = 500_000_000
MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 10_000_000
# A comma comes last because it loses ties: it may be the decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100
_INTEGER = re.compile(r"[+-]?\d{1,300}")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,' \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMAL_OR_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")


@dataclass(frozen=True)
class Table:
    """Named columns of cells. `lines[row]` is the line of the file on which that row starts."""

    path: Path
    names: Sequence[str]
    lines: Sequence[int]
    _cells: dict[str, Sequence[str]]
    _separator: str

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return any(known.casefold() == name.casefold() for known in self.names)

    def find(self, name: str) -> str:
        """The column's name as the file spells it. Letter case only matters to break a tie."""
        if name in self._cells:
            return name
        matches = [known for known in self.names if known.casefold() == name.casefold()]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"`{name}` could be any of {matches}; match its case", file=str(self.path))
        raise InputError(f"has no column `{name}`; {suggest(name, self.names)}", file=str(self.path))

    def texts(self, name: str) -> Sequence[str]:
        return self._cells[self.find(name)]

    def column(self, name: str) -> Sequence[Cell]:
        """All int, else all float, else all text; an empty cell is None."""
        return [text or None for text in self.texts(name)] if self.words(name) else self.numbers(name)

    def words(self, name: str) -> list[str]:
        """The column's distinct texts that are not numbers."""
        return [text for text in self._distinct[self.find(name)] if not _is_number(text)]

    def numbers(self, name: str, blanks: Container[str] = ()) -> Sequence[Number | None]:
        """Like `column`, where text is an error, unless its lower case is among `blanks`."""
        name = self.find(name)
        parsed = {
            text: self._number_at(name, text) for text in self._distinct[name] if text.lower() not in blanks
        }
        if any(isinstance(value, float) for value in parsed.values()):
            parsed = {text: float(value) for text, value in parsed.items()}
        return list(map(parsed.get, self._cells[name]))

    def fractions(self, name: str) -> dict[str, Number]:
        """The numbers with a decimal comma in a column that has words too, as `0,5` beside `auto`."""
        if self._separator == "," or any("," in word for word in self.words(name)):
            return {}
        texts = [text for text in self._distinct[self.find(name)] if "," in text]
        return {text: self._number_at(self.find(name), text) for text in texts}

    def integers(self, name: str) -> Sequence[int]:
        """A column of whole numbers, such as sizes, where 64.0 is 64 and an empty cell is an error."""
        name = self.find(name)
        integers = []
        for row, value in enumerate(self.numbers(name)):
            if value is None or value % 1:
                raise self.error(row, name, f"`{self._cells[name][row]}` is not a whole number; write one")
            integers.append(int(value))
        return integers

    def error(self, row: int, name: str, message: str) -> InputError:
        """An error that points at one cell."""
        return InputError(message, f"line {self.lines[row]}, column `{name}`", str(self.path))

    def _number_at(self, name: str, text: str) -> Number:
        try:
            return self._parse_number(text)
        except ValueError as problem:
            raise self.error(self._cells[name].index(text), name, str(problem)) from None

    def _parse_number(self, text: str) -> Number:
        if _INTEGER.fullmatch(text):
            return int(text)
        if match := _DECIMAL_OR_GROUPED.fullmatch(text):
            mark = match["mark"]
            if not self._is_decimal_mark(mark):
                raise ValueError(
                    f"`{text}` could be a fraction or thousands; "
                    f"write {text.replace(mark, '.')}0 or {text.replace(mark, '')}"
                )
        elif match := _GROUPED.fullmatch(text):
            digits = text.replace(match["mark"], "")
            return int(digits) if _INTEGER.fullmatch(digits) else float(digits.replace(",", "."))
        elif not _is_number(text):
            raise ValueError(f"`{text}` is not a number; write one, with no unit")
        return float(text.replace(",", "."))

    def _is_decimal_mark(self, mark: str) -> bool:
        if mark == "." and self._separator == ",":
            return self._evident_decimal_marks != {","}
        if not self._evident_decimal_marks:
            # Semicolons come from the countries that write a thousand as 1.000.
            return mark == "." and self._separator != ";"
        return self._evident_decimal_marks == {mark}

    @cached_property
    def _evident_decimal_marks(self) -> set[str]:
        """The marks in those numbers that can be read in only one way."""
        return {
            mark
            for mark in ".,"
            if any(
                mark in text and _DECIMAL.fullmatch(text) and not _DECIMAL_OR_GROUPED.fullmatch(text)
                for texts in self._distinct.values()
                for text in texts
            )
        }

    @cached_property
    def _distinct(self) -> dict[str, list[str]]:
        """Each column's texts, in the order in which they first appear."""
        return {name: list(filter(None, dict.fromkeys(cells))) for name, cells in self._cells.items()}


def read_table(path: Path) -> Table:
    """The table in a UTF-8 text file, which is gzipped if its name ends in `.gz`."""
    return parse_table(read_text(path), path)


def parse_table(text: str, path: Path) -> Table:
    try:
        _refuse_oversize(text)
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text, candidate))
        width = _usual_width(_sample(text, separator))[0]
        rows = _rows(text, separator, strict=True)
        # Whatever is narrower than the table and above it is a title.
        header = next((row for row in rows if _width(row[1]) >= width), None)
        if header is None:
            raise InputError("is empty; it needs a row of column names, then rows of values")
        names = _column_names(header)
        # Files that were joined end to end repeat their header.
        body = [_fit(row, len(names)) for row in rows if row[1] != header[1]]
        if not body:
            raise InputError("has column names but no rows; add some", f"line {header[0]}")
        lines = [line for line, _ in body]
        columns = _named_columns(names, body, header[0])
    except InputError as error:
        raise InputError(error.message, error.key, str(path)) from None
    return Table(path, list(columns), lines, columns, separator)


def read_text(path: Path) -> str:
    content = io.BytesIO(read_bytes(path, MAX_BYTES, "give a part of it"))
    try:
        return io.TextIOWrapper(content, encoding="utf-8-sig").read().replace("\N{MINUS SIGN}", "-")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as CSV UTF-8", file=str(path)) from None


def _refuse_oversize(text: str) -> None:
    if text.count("\n") > MAX_LINES:
        raise InputError(f"has over {MAX_LINES:,} lines; give a part of it")
    start = 0
    while len(text) - start > MAX_LINE_LENGTH:
        if not (start := text.rfind("\n", start, start + MAX_LINE_LENGTH + 1) + 1):
            raise InputError(f"has a line of over {MAX_LINE_LENGTH:,} characters; put each row on its own")


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    """The rows that hold anything. Unless `strict`, they end quietly where the quoting breaks."""
    # The reader lets an open quote swallow the rest of the file, which shows if this empty row goes too.
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
    line, last_line = 1, text.count("\n") + 2
    try:
        for raw in reader:
            cells = tuple(map(str.strip, raw))
            if any(cells):
                if reader.line_num == last_line:
                    raise csv.Error("a cell runs to the end of the file")
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{error}; look for a quote that is not closed", f"line {line}") from None


def _sample(text: str, separator: str) -> list[Row]:
    return list(islice(_rows(text, separator, strict=False), _SAMPLE_ROWS))


def _width(cells: Sequence[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest width above 1, and how many rows have it."""
    counts = Counter(width for _, cells in rows if (width := _width(cells)) > 1)
    return max(counts.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _regularity(text: str, separator: str) -> int:
    """How many of the first rows this separator splits into the same number of cells."""
    counts = Counter(len(cells) for _, cells in _sample(text, separator) if len(cells) > 1)
    return max(counts.values(), default=0)


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_DECIMAL, _GROUPED, _NOT_FINITE))


def _column_names(header: Row) -> Sequence[str]:
    line, cells = header
    names = cells[: _width(cells)]
    numbers = [name for name in names if _is_number(name)]
    # pandas calls nameless columns 0, 1, 2 and so on.
    counted = len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]
    if 2 * len(numbers) >= len(names) and not counted:
        raise InputError(
            f"has values such as `{numbers[0]}` where column names should be; "
            f"put a row of {len(names)} names above it",
            f"line {line}",
        )
    return names


def _fit(row: Row, width: int) -> Row:
    line, cells = row
    if len(cells) == width:
        return row
    if len(cells) < width or any(cells[width:]):
        raise InputError(
            f"the row that starts with `{cells[0][:40]}` has {len(cells)} cells, not {width}; "
            "give it one for each column, with quotes round any that holds a separator, or delete it",
            f"line {line}",
        )
    return line, cells[:width]


def _named_columns(names: Sequence[str], body: list[Row], header_line: int) -> dict[str, Sequence[str]]:
    columns: dict[str, Sequence[str]] = {}
    flat = [cell for _, cells in body for cell in cells]
    for index, name in enumerate(names):
        cells = flat[index :: len(names)]
        if name in columns:
            raise InputError(f"two columns are called `{name}`; rename one", f"line {header_line}")
        if name:
            columns[name] = cells
        elif any(cells):
            raise InputError(f"column {index + 1} has no name; name or delete it", f"line {header_line}")
    return columns
