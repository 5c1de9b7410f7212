"""Reads CSV-like tables as people and spreadsheets save them, and refuses to guess at a value."""

import csv
import io
from array import array
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO

from tunewright.core.errors import InputError, suggest
from tunewright.core.validation import matches_ignoring_case
from tunewright.formats.files import blocks, reading_text, warn_about
from tunewright.formats.margins import are_row_labels, counts_rows, data_row_count
from tunewright.formats.numerals import (
    DECIMAL,
    DECIMAL_OR_GROUPED,
    GROUPED,
    INTEGER,
    Number,
    is_numeral,
    undisguised,
)

Cell = Number | str | None
# The line on which it starts, and its cells.
Row = tuple[int, tuple[str, ...]]

MAX_BYTES = 500_000_000
MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 10_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 100_000_000
# A comma comes last because it loses ties: it may be the decimal mark.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 100
# A column is kept as one text, since a string for each cell takes ten times the memory.
# Reading turns this character into a newline, so no cell holds it.
_BETWEEN_CELLS = "\r"
_CELLS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Table:
    """Named columns of cells. `lines[row]` is the line of the file on which that row starts.

    `names` leaves out a data frame's row labels, which can still be asked for by name.
    """

    path: Path
    names: Sequence[str]
    lines: Sequence[int]
    _cells: dict[str, str]
    _separator: str
    # What was left out, a line each.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self._cells or bool(matches_ignoring_case(self._cells, name))

    def find(self, name: str) -> str:
        """The column's name as the file spells it. Letter case only matters to break a tie."""
        matches = [name] if name in self._cells else matches_ignoring_case(self._cells, name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"`{name}` could be any of {matches}; match its case", file=str(self.path))
        raise InputError(f"has no column `{name}`; {suggest(name, self.names)}", file=str(self.path))

    def texts(self, name: str) -> Sequence[str]:
        return self._cells[self.find(name)].split(_BETWEEN_CELLS)

    def last_texts(self, name: str, count: int) -> Sequence[str]:
        return self._cells[name].rsplit(_BETWEEN_CELLS, count)[-count:]

    def column(self, name: str) -> Sequence[Cell]:
        """All int, else all float, else all text; an empty cell is None."""
        return [text or None for text in self.texts(name)] if self.words(name) else self.numbers(name)

    def words(self, name: str) -> list[str]:
        """The column's distinct texts that are not numbers."""
        return [text for text in _distinct(self.texts(name)) if not is_numeral(text)]

    def numbers(self, name: str, blanks: Container[str] = ()) -> Sequence[Number | None]:
        """Like `column`, where text is an error, unless its lower case is among `blanks`."""
        name, texts = self.find(name), self.texts(name)
        parsed = {text: self.number_at(name, text) for text in _distinct(texts) if text.lower() not in blanks}
        if any(isinstance(value, float) for value in parsed.values()):
            parsed = {text: float(value) for text, value in parsed.items()}
        return list(map(parsed.get, texts))

    def fractions(self, name: str) -> dict[str, Number]:
        """The numbers with a decimal comma in a column that has words too, as `0,5` beside `auto`."""
        if self._separator == "," or any("," in word for word in self.words(name)):
            return {}
        name = self.find(name)
        return {text: self.number_at(name, text) for text in _distinct(self.texts(name)) if "," in text}

    def integers(self, name: str) -> Sequence[int]:
        """A column of whole numbers, such as sizes, where 64.0 is 64 and an empty cell is an error."""
        name = self.find(name)
        integers = []
        for row, value in enumerate(self.numbers(name)):
            if value is None or value % 1:
                raise self.error(row, name, f"`{self.texts(name)[row]}` is not a whole number; write one")
            integers.append(int(value))
        return integers

    def error(self, row: int, name: str, message: str) -> InputError:
        """An error that points at one cell."""
        return InputError(message, f"line {self.lines[row]}, column `{name}`", str(self.path))

    def number_at(self, name: str, text: str) -> Number:
        try:
            return self._parse_number(text)
        except ValueError as problem:
            raise self.error(self.texts(name).index(text), name, str(problem)) from None

    def _parse_number(self, text: str) -> Number:
        if INTEGER.fullmatch(text):
            return int(text)
        if match := DECIMAL_OR_GROUPED.fullmatch(text):
            mark = match["mark"]
            if not self._is_decimal_mark(mark):
                raise ValueError(
                    f"`{text}` could be a fraction or thousands; "
                    f"write {text.replace(mark, '.')}0 or {text.replace(mark, '')}"
                )
        elif match := GROUPED.fullmatch(text):
            digits = text.replace(match["mark"], "")
            return int(digits) if INTEGER.fullmatch(digits) else float(digits.replace(",", "."))
        elif not is_numeral(text):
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
        marks: set[str] = set()
        for name, column in self._cells.items():
            for mark in {mark for mark in ".," if mark in column} - marks:
                texts = (text for text in self.texts(name) if mark in text)
                if any(DECIMAL.fullmatch(text) and not DECIMAL_OR_GROUPED.fullmatch(text) for text in texts):
                    marks.add(mark)
        return marks


def read_table(path: Path) -> Table:
    """The table in a UTF-8 text file, which is gzipped if its name ends in `.gz`."""
    with reading_text(path, MAX_BYTES) as file:
        return table_in(file, path)


def parse_table(text: str, path: Path) -> Table:
    """The table in `text`; errors name `path`."""
    return table_in(io.StringIO(text, newline=None), path)


def table_in(file: IO[str], path: Path, max_cells: int = MAX_CELLS) -> Table:
    try:
        line_count = _count_lines(file)
        # csv.Sniffer, which pandas uses too, is misled by a title above the header and by decimal commas.
        samples = {mark: _sample(file, mark, line_count) for mark in _SEPARATORS}
        separator = max(samples, key=lambda mark: _commonest(length for length, _ in samples[mark])[0])
        _, width = _commonest(width for _, width in samples[separator])
        rows = _rows(file, separator, line_count, strict=True)
        # Whatever is narrower than the table and above it is a title.
        header = next((row for row in rows if _width(row[1]) >= width), None)
        if header is None:
            raise InputError("is empty; it needs a row of column names, then rows of values")
        names = _names(header)
        if (line_count - header[0] - 1) * len(names) > max_cells:
            raise InputError(f"has over {max_cells:,} cells; give a part of it")
        # Files that were joined end to end repeat their header.
        lines, texts = _columns((row for row in rows if row[1] != header[1]), len(names))
        if not lines:
            raise InputError("has column names but no rows; add some", f"line {header[0]}")
        columns = {name: text for name, text in zip(names, texts, strict=True) if name or text.strip()}
        table = _without_margins(Table(path, list(columns), lines, columns, separator))
        for index, name in enumerate(names):
            if not name and texts[index].strip() and (index or "" in table.names):
                raise InputError(f"column {index + 1} has no name; name or delete it", f"line {header[0]}")
    except InputError as error:
        raise InputError(error.message, error.key, str(path)) from None
    for note in table.notes:
        warn_about(path, note)
    return table


def read_text(path: Path) -> str:
    with reading_text(path, MAX_BYTES) as file:
        return file.read()


def _without_margins(table: Table) -> Table:
    notes = []
    if extra := len(table) - (count := data_row_count(table)):
        notes.append(f"from line {table.lines[count]} on it sums up the rows above, so that is left out")
        cells = {name: text.rsplit(_BETWEEN_CELLS, extra)[0] for name, text in table._cells.items()}
        table = replace(table, lines=table.lines[:count], _cells=cells)
    names = list(table.names)
    while len(names) > 1 and are_row_labels(names[0], texts := table.texts(names[0])):
        if (name := names.pop(0)) or not counts_rows(texts):
            column = f"`{name}`" if name else "the nameless first column"
            notes.append(f"{column} is taken for row labels and left out; rename it if it is data")
    return replace(table, names=names, notes=tuple(notes))


def _count_lines(file: IO[str]) -> int:
    """Checks the limits before anything is kept. What follows the last newline counts as a line."""
    newlines = length = 0
    for block in blocks(file):
        newlines += block.count("\n")
        if newlines > MAX_LINES:
            raise InputError(f"has over {MAX_LINES:,} lines; give a part of it")
        # A block is shorter than the limit, so only a line that began before it can be too long.
        length += len(block.partition("\n")[0])
        if length > MAX_LINE_LENGTH:
            raise InputError(f"has a line of over {MAX_LINE_LENGTH:,} characters; put each row on its own")
        if "\n" in block:
            length = len(block.rpartition("\n")[2])
    return newlines + 1


def _sample(file: IO[str], separator: str, line_count: int) -> list[tuple[int, int]]:
    """For each of the first rows, how many cells it has, with and without the empty ones at its end."""
    rows = islice(_rows(file, separator, line_count, strict=False), _SAMPLE_ROWS)
    return [(len(cells), _width(cells)) for _, cells in rows]


def _rows(file: IO[str], separator: str, line_count: int, *, strict: bool) -> Iterator[Row]:
    """The rows that hold anything. Unless `strict`, they end quietly where the quoting breaks."""
    file.seek(0)
    # The reader lets an open quote swallow the rest of the file, which shows if empty lines after it go too.
    lines = (line.replace("\N{MINUS SIGN}", "-") for line in chain(file, "\n\n"))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for raw in reader:
            if any(cells := tuple(map(str.strip, raw))):
                if reader.line_num > line_count:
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


def _distinct(texts: Iterable[str]) -> Iterator[str]:
    """In the order in which they first appear, less the empty one."""
    return filter(None, dict.fromkeys(texts))


def _names(header: Row) -> Sequence[str]:
    place, width = f"line {header[0]}", _width(header[1])
    if width > MAX_COLUMNS:
        raise InputError(f"has over {MAX_COLUMNS:,} columns; drop some", place)
    names = header[1][:width]
    numbers = list(filter(is_numeral, names))
    # pandas calls nameless columns 0, 1, 2 and so on.
    counted = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    if 2 * len(numbers) >= width and not counted:
        message = f"has values such as `{numbers[0]}` where column names should be"
        raise InputError(f"{message}; put a row of {width} names above it", place)
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"two columns are called `{name}`; rename one", place)
    return names


def _columns(body: Iterator[Row], width: int) -> tuple[Sequence[int], list[str]]:
    """The line of each row, and the text of each column."""
    lines = array("I")
    parts: list[list[str]] = [[] for _ in range(width)]
    while rows := [_fitted(row, width) for row in islice(body, min(_CELLS_AT_ONCE // width, 10_000))]:
        lines.extend(line for line, _ in rows)
        for part, column in zip(parts, zip(*(cells for _, cells in rows), strict=True), strict=True):
            text = _BETWEEN_CELLS.join(column)
            plain = text.isascii() and "'" not in text and "=" not in text
            part.append(text if plain else _BETWEEN_CELLS.join(map(undisguised, column)))
    # Each column's parts are freed as it is joined.
    return lines, [_BETWEEN_CELLS.join(parts.pop()) for _ in range(width)][::-1]


def _fitted(row: Row, width: int) -> Row:
    line, cells = row
    if len(cells) < width or any(cells[width:]):
        raise InputError(
            f"the row that starts with `{cells[0][:40]}` has {len(cells)} cells, not {width}; "
            "give it one for each column, with quotes round any that holds a separator, or delete it",
            f"line {line}",
        )
    return line, cells[:width]
