"""Reads CSV-like tables as people and spreadsheets save them, and refuses to guess at a value."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, filterfalse, islice
from pathlib import Path

from tunewright.core.errors import InputError, suggest
from tunewright.core.validation import matches_ignoring_case
from tunewright.formats.files import read_bytes

Number = int | float
Cell = Number | str | None
# The line on which it starts, and its cells.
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
        return bool(matches_ignoring_case(self.names, name))

    def find(self, name: str) -> str:
        """The column's name as the file spells it. Letter case only matters to break a tie."""
        matches = [name] if name in self._cells else matches_ignoring_case(self.names, name)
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
        name = self.find(name)
        return {text: self._number_at(name, text) for text in self._distinct[name] if "," in text}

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
        texts = filter(_DECIMAL.fullmatch, chain.from_iterable(self._distinct.values()))
        return {*".,"} & {*"".join(filterfalse(_DECIMAL_OR_GROUPED.fullmatch, texts))}

    @cached_property
    def _distinct(self) -> dict[str, list[str]]:
        """Each column's texts, in the order in which they first appear."""
        return {name: list(filter(None, dict.fromkeys(cells))) for name, cells in self._cells.items()}


def read_table(path: Path) -> Table:
    """The table in a UTF-8 text file, which is gzipped if its name ends in `.gz`."""
    return parse_table(read_text(path), path)


def parse_table(text: str, path: Path) -> Table:
    """The table in `text`; errors name `path`."""
    try:
        lines = _lines(text)
        # csv.Sniffer, which pandas uses too, is misled by a title above the header and by decimal commas.
        samples = {mark: [*islice(_rows(lines, mark, strict=False), _SAMPLE_ROWS)] for mark in _SEPARATORS}
        separator = max(samples, key=lambda mark: _commonest(len(cells) for _, cells in samples[mark])[0])
        _, width = _commonest(_width(cells) for _, cells in samples[separator])
        rows = _rows(lines, separator, strict=True)
        # Whatever is narrower than the table and above it is a title.
        header = next((row for row in rows if _width(row[1]) >= width), None)
        if header is None:
            raise InputError("is empty; it needs a row of column names, then rows of values")
        # Files that were joined end to end repeat their header.
        body = [row for row in rows if row[1] != header[1]]
        columns = _columns(header, body)
    except InputError as error:
        raise InputError(error.message, error.key, str(path)) from None
    return Table(path, list(columns), [line for line, _ in body], columns, separator)


def read_text(path: Path) -> str:
    content = io.BytesIO(read_bytes(path, MAX_BYTES, "give a part of it"))
    try:
        return io.TextIOWrapper(content, encoding="utf-8-sig").read().replace("\N{MINUS SIGN}", "-")
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as CSV UTF-8", file=str(path)) from None


def _lines(text: str) -> list[str]:
    if text.count("\n") > MAX_LINES:
        raise InputError(f"has over {MAX_LINES:,} lines; give a part of it")
    # The reader lets an open quote swallow the rest of the file, which shows if an empty last line goes too.
    lines = [f"{line}\n" for line in text.split("\n")] + ["\n"]
    if max(map(len, lines)) > MAX_LINE_LENGTH + 1:
        raise InputError(f"has a line of over {MAX_LINE_LENGTH:,} characters; put each row on its own")
    return lines


def _rows(lines: list[str], separator: str, *, strict: bool) -> Iterator[Row]:
    """The rows that hold anything. Unless `strict`, they end quietly where the quoting breaks."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for raw in reader:
            if any(cells := tuple(map(str.strip, raw))):
                if reader.line_num == len(lines):
                    raise csv.Error("a cell runs to the end of the file")
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{error}; look for a quote that is not closed", f"line {line}") from None


def _width(cells: Sequence[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell) + 1


def _commonest(widths: Iterable[int]) -> tuple[int, int]:
    """How many rows have the commonest width above 1, and that width."""
    return max(((count, width) for width, count in Counter(widths).items() if width > 1), default=(0, 1))


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_DECIMAL, _GROUPED, _NOT_FINITE))


def _columns(header: Row, body: list[Row]) -> dict[str, Sequence[str]]:
    place, width = f"line {header[0]}", _width(header[1])
    names = header[1][:width]
    numbers = list(filter(_is_number, names))
    # pandas calls nameless columns 0, 1, 2 and so on.
    counted = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    if 2 * len(numbers) >= width and not counted:
        message = f"has values such as `{numbers[0]}` where column names should be"
        raise InputError(f"{message}; put a row of {width} names above it", place)
    if not body:
        raise InputError("has column names but no rows; add some", place)
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"the row that starts with `{cells[0][:40]}` has {len(cells)} cells, not {width}; "
                "give it one for each column, with quotes round any that holds a separator, or delete it",
                f"line {line}",
            )
    columns: dict[str, Sequence[str]] = {}
    for index, name in enumerate(names):
        column = [cells[index] for _, cells in body]
        if name in columns:
            raise InputError(f"two columns are called `{name}`; rename one", place)
        if name:
            columns[name] = column
        elif any(column):
            raise InputError(f"column {index + 1} has no name; name or delete it", place)
    return columns
