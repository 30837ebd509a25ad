"""Delimited text as Raven, pandas and spreadsheets save it, read into named columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from bs4 import UnicodeDammit

from otolith.errors import OtolithError
from otolith.text import from_text
from otolith_training.data.columns import column_key

DELIMITERS = "\t,;|"
HEADER_SEARCH_ROWS = 30
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "-", "?"})
PRESENCE = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "true", "yes"), 1.0),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "false", "no"), 0.0),
    **dict.fromkeys(MISSING, np.nan),
}

_NUMBER = {
    ".": re.compile(r"[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?)([eE][+-]?\d{1,2})?"),
    ",": re.compile(r"[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}([. ']\d{3})+(,\d*)?)([eE][+-]?\d{1,2})?"),
}

Row = tuple[int, list[str]]  # a line number and its cells


class NotATableError(OtolithError):
    """The file is of another kind altogether, rather than a table with a fault."""


@dataclass(frozen=True)
class Sheet:
    """Rows under a header. Every row has one cell for each name, and cells are stripped."""

    path: Path
    names: list[str]
    rows: list[Row]
    delimiter: str

    def find(self, *candidates: str) -> str | None:
        """The sheet's own spelling of the first candidate that it has."""
        for candidate in candidates:
            found = [name for name in self.names if name and column_key(name) == column_key(candidate)]
            if found:
                return candidate if candidate in found else found[0]
        return None

    def column(self, name: str) -> list[str]:
        if self.names.count(name) > 1:
            raise OtolithError(f"{self.path} has two columns named {name!r}. Rename or remove one.")
        index = self.names.index(name)
        return [cells[index] for _, cells in self.rows]

    def error(self, row: int, problem: str) -> OtolithError:
        return OtolithError(f"{self.path}, line {self.rows[row][0]}: {problem}")

    def require(self, holds: Sequence[bool] | np.ndarray, problem: str) -> None:
        """Stop at the first row of which `holds` is false."""
        if not np.all(holds):
            raise self.error(int(np.argmin(holds)), problem)

    def numbers(self, name: str) -> np.ndarray:
        """A column of numbers, written with a decimal point or a decimal comma."""
        values = np.empty(len(self.rows))
        mark = None
        for row, cell in enumerate(self.column(name)):
            readings = _readings(cell)
            if not readings:
                found = repr(cell) if cell else "blank"
                raise self.error(row, f"{name} is {found}, but must be a plain number.")
            if len(set(readings.values())) == 1:
                values[row] = next(iter(readings.values()))
                continue
            mark = mark or self._decimal_mark()
            if mark is None:
                raise self.error(
                    row,
                    f"{name} is {cell!r}, which may be {readings['.']:g} or {readings[',']:g}. "
                    "Save the table with commas or tabs between columns, decimal points, "
                    "and no thousands separators.",
                )
            values[row] = readings[mark]
        return values

    def channels(self) -> np.ndarray:
        """The optional `Channel` column, counted from 1."""
        name = self.find("channel")
        if name is None:
            return np.ones(len(self.rows), dtype=np.int64)
        channels = self.numbers(name)
        valid = (channels >= 1) & (channels < 2**16) & (channels % 1 == 0)
        self.require(valid, f"{name} must be a whole number, counted from 1.")
        return channels.astype(np.int64)

    def _decimal_mark(self) -> str | None:
        """What the sheet's other numbers say that `1,234` and `1.234` mean, if they agree."""
        cells = {cell for _, row in self.rows for cell in row}
        readings = {cell: found for cell in cells if (found := _readings(cell))}
        marks = {next(iter(found)) for found in readings.values() if len(found) == 1}
        if not marks and self.delimiter != ";" and not any("," in cell for cell in readings):
            return "."
        return marks.pop() if len(marks) == 1 else None


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OtolithError(f"Cannot read {path}: {error.strerror}.") from error
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise NotATableError(f"{path} is not a text table. Save it as CSV or tab-separated text, in UTF-8.")
    return text


def find_sheet(path: Path, text: str, is_header: Callable[[set[str]], bool]) -> Sheet | None:
    """The table under the first row whose `column_key`s satisfy `is_header`. Titles above it are skipped."""
    for delimiter in DELIMITERS:
        for line, names in islice(split_lines(path, text, delimiter), HEADER_SEARCH_ROWS):
            if is_header({column_key(name) for name in names}):
                rows = _tidy(_records(path, text, delimiter, after_line=line), delimiter)
                return Sheet(
                    path, names, [_fit(path, row, len(names)) for row in rows if row[1] != names], delimiter
                )
    return None


def split_lines(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    """One row for each line, whatever its quotation marks, for text that may not be a table at all."""
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    try:
        yield from _tidy(((number, _split(line, delimiter)) for number, line in lines), delimiter)
    except csv.Error as error:
        raise NotATableError(f"{path} is not a table: {error}.") from error


def _records(path: Path, text: str, delimiter: str, *, after_line: int) -> Iterator[Row]:
    """Rows in which a quoted cell may run over several lines."""
    lines = islice(io.StringIO(text, newline=None), after_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = after_line + 1
    try:
        for cells in reader:
            further_lines = (part for cell in cells for part in cell.split("\n")[1:])
            if any(part.count(delimiter) >= len(cells) - 1 for part in further_lines):
                raise csv.Error("the rows below it would be read as one cell")
            yield line, cells
            line = after_line + reader.line_num + 1
    except csv.Error as error:
        raise OtolithError(f"{path}, line {line}: a quotation mark is not closed ({error}).") from error


def _tidy(rows: Iterable[Row], delimiter: str) -> Iterator[Row]:
    """Strip the cells, and leave out empty rows and `# comments`."""
    for line, cells in rows:
        if len(cells) == 1 and delimiter in cells[0]:  # A spreadsheet took the whole line for one cell.
            cells = _split(cells[0].replace("\n", " "), delimiter)
        cells = [from_text(cell.strip()) for cell in cells]
        if any(cells[1:]) or (any(cells) and not cells[0].startswith("#")):
            yield line, cells


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _fit(path: Path, row: Row, width: int) -> Row:
    line, cells = row
    if any(cells[width:]):
        raise OtolithError(
            f"{path}, line {line}: {len(cells)} cells, but the header names {width}. "
            "Name every column, and put quotation marks around any value that holds the separator."
        )
    return line, cells[:width] + [""] * (width - len(cells))


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    if cell.isdecimal() and len(cell) < 16:
        return dict.fromkeys(_NUMBER, float(cell))
    cell = re.sub(r"\s", " ", cell).replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if len(cell) < 64 and pattern.fullmatch(cell)
    }
