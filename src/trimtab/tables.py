"""Reads CSV as spreadsheets and loggers save it. A cell that cannot be read is named by its row."""

import csv
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import InputError, did_you_mean

MAX_BYTES = 2 * 10**9
LINES_SEARCHED = 100  # for the header
SEPARATORS = ",;\t| "
_BLANK = " \t\xa0\ufeff"  # files that were joined each bring their byte-order mark
_CELLS_AT_ONCE = 20_000  # few enough to stay in the processor's cache
_WORDS = dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), 1.0) | dict.fromkeys(
    ("false", "no", "falsch", "faux", "falso"), 0.0
)
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:([ ,.'])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"\s*[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}\s*")


def key(name: str) -> str:
    """What is compared of a column's name: `Obs 0`, `obs[0]` and `obs_0` all give `obs0`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[\W_]+", "_", folded))


class Cells(NamedTuple):
    """Chosen columns of a table, in the order asked for."""

    numbers: Array  # float64, (rows, columns)
    texts: Array  # strings, (rows, columns)
    rows: Array  # where each row stands in the file, as a spreadsheet counts


class Table:
    """A CSV file whose header has been found.

    `expected` holds names that the header may have, or tells them by their `key`.
    """

    def __init__(
        self, path: str | os.PathLike[str], expected: Collection[str] | Callable[[str], bool]
    ) -> None:
        self.path = Path(path)
        with self._opened() as file:
            if (size := self.path.stat().st_size) > MAX_BYTES:
                raise InputError(
                    f"{path} has {size / 1e9:.1f} GB; the limit for a CSV file is"
                    f" {MAX_BYTES / 1e9:g} GB. Keep fewer rows or columns."
                )
            lines = list(islice(file, LINES_SEARCHED))
        is_expected = expected if callable(expected) else set(map(key, expected)).__contains__
        headers = [h for mark in SEPARATORS for h in _headers(lines, mark, is_expected)]
        if not headers:
            raise InputError(
                f"{path} is empty, or has no header in its first {LINES_SEARCHED} lines."
            )
        _, self.header_row, self._separator, self.names = max(headers, key=lambda h: h.merit)
        if "\0" in "".join(self.names):
            raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
        below = lines[self.header_row :]
        self.likely_rows = (
            size * len(below) // max(sum(map(len, below)), len(lines[self.header_row - 1]))
        )
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            self._places.setdefault(key(name), []).append(place)

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                yield file
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None

    def named(self, name: str) -> str:
        """The header's own spelling of a column that it must have."""
        return self.names[self._place(name)]

    def find(self, *spellings: str) -> str | None:
        """The header's own name for the first of these that it has."""
        return next((self.named(name) for name in spellings if key(name) in self._places), None)

    def listing(self) -> str:
        """A sentence on the header, for a message about a column that it lacks."""
        shown = ", ".join(f"{name!r:.40}" for name in self.names[:30])
        more = f" and {len(self.names) - 30} more" if len(self.names) > 30 else ""
        return f"Its header, in row {self.header_row}, has {shown}{more}."

    def fault(self, row: int, problem: str, column: str | None = None) -> InputError:
        place = f"row {row}" + (f", column {column!r}" if column else "")
        return InputError(f"{self.path}, {place}: {problem}")

    def _place(self, name: str) -> int:
        places = self._places.get(key(name))
        if not places:
            nearest = did_you_mean(name, self.names)
            raise InputError(f"{self.path} has no column {name!r}. {self.listing()}{nearest}")
        exact = [place for place in places if self.names[place] == name]
        if len(places) > 1 and len(exact) != 1:
            problem = f"columns {places[0] + 1} and {places[1] + 1} are both named {name!r}."
            raise self.fault(self.header_row, f"{problem} Rename one.")
        return (exact or places)[0]

    def read(
        self, numbers: Sequence[str], texts: Sequence[str] = (), may_be_empty: Collection[str] = ()
    ) -> Cells:
        """Every row of these columns. Numbers are finite, or NaN where a cell may be empty."""
        numeric, textual = ([self._place(name) for name in names] for names in (numbers, texts))
        reader, parts = _Numbers(self), []
        for rows, records in self._chunks():
            columns = list(zip(*records, strict=False))
            part = Cells(
                np.empty((len(rows), len(numeric))),
                np.empty((len(rows), len(textual)), np.dtypes.StringDType()),
                np.array(rows),
            )
            for at, (name, place) in enumerate(zip(numbers, numeric, strict=True)):
                column = _Column(self.names[place], columns[place], rows, name in may_be_empty)
                part.numbers[:, at] = reader.read(column)
            for at, place in enumerate(textual):
                part.texts[:, at] = list(map(str.strip, columns[place]))
            parts.append(part)
        if not parts:
            raise InputError(f"{self.path} has no rows below its header, in row {self.header_row}.")
        reader.check_marks("," if self._separator == ";" else ".")
        return Cells(*map(np.concatenate, zip(*parts, strict=True)))

    def _chunks(self) -> Iterator[tuple[list[int], list[list[str]]]]:
        """The rows that hold data, a few at a time, with their numbers."""
        width, row = len(self.names), self.header_row
        rows: list[int] = []
        records: list[list[str]] = []
        with self._opened() as file:
            lines = islice(file, self.header_row, None)
            reader = csv.reader(
                lines, delimiter=self._separator, skipinitialspace=True, strict=True
            )
            unusual = {"", self.names[0]}
            at_once = max(100, _CELLS_AT_ONCE // width)
            try:
                for row, record in enumerate(reader, self.header_row + 1):
                    plain = len(record) == width and record[0].strip(_BLANK) not in unusual
                    if plain or self._holds_data(record, row):
                        rows.append(row)
                        records.append(record)
                        if len(rows) == at_once:
                            yield rows, records
                            rows, records = [], []
            except csv.Error as error:
                problem = f"a quotation mark is out of place or never closed ({error})."
                raise self.fault(row + 1, problem) from None
        if rows:
            yield rows, records

    def _holds_data(self, record: list[str], row: int) -> bool:
        filled, width = _trimmed(record), len(self.names)
        if not filled or filled == self.names:  # logs that were joined repeat their header
            return False
        if len(filled) <= width <= len(record):
            return True
        if filled[0].startswith("#"):
            return False
        count = len(filled) if len(filled) > width else len(record)
        problem = f"it has {count} cell{'s' * (count > 1)}, but the header has {width}."
        if count > width and self._separator == ",":
            problem += " Where commas separate cells, a number or text with a comma needs quotes."
        raise self.fault(row, problem)


class _Header(NamedTuple):
    merit: tuple[int, ...]
    row: int
    separator: str
    names: list[str]


def _headers(
    lines: list[str], separator: str, is_expected: Callable[[str], bool]
) -> Iterator[_Header]:
    """Each line as a header. The real one has expected names, and rows as wide below it."""
    split = []
    for row, line in enumerate(lines, 1):
        with suppress(csv.Error):  # under the wrong separator, a long line is one huge cell
            record = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if line.strip(f'{SEPARATORS}"\r\n') and (names := _trimmed(record)):
                split.append((row, names, len(record)))
    for at, (row, names, _) in enumerate(split):
        known = sum(is_expected(key(name)) for name in names)
        below = split[at + 1 : at + 4]
        fits = any(len(cells) <= len(names) <= width for _, cells, width in below)
        yield _Header((known > 0, fits, known, len(names)), row, separator, names)


def _trimmed(record: list[str]) -> list[str]:
    cells = [cell.strip().strip(_BLANK) for cell in record]
    while cells and not cells[-1]:
        cells.pop()
    return cells


class _Column(NamedTuple):
    name: str
    cells: Sequence[str]
    rows: list[int]
    may_be_empty: bool


class _Numbers:
    """Reads a point or a comma as the decimal mark, and checks in the end that it was one."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.first: dict[str, tuple[int, str, str]] = {}  # of each mark: row, column and cell
        self.proven: set[str] = set()  # marks seen where they cannot separate thousands

    def read(self, column: _Column) -> Array:
        cells, joined = column.cells, "\0".join(column.cells)
        plain = joined.replace(",", ".").split("\0") if "," in joined else cells
        try:
            values = np.array(list(map(float, plain)))
        except ValueError:
            values = np.empty(0)
        if len(values) != len(cells) or not np.isfinite(values).all():
            return self._read_each(column)
        for mark in ".,":
            if mark in joined and mark not in self.proven:
                for row, cell in zip(column.rows, cells, strict=True):
                    self._note(cell, row, column.name)
        return values

    def _read_each(self, column: _Column) -> Array:
        """The slow way, once for each distinct cell."""
        values: dict[str, float] = {}
        for row, cell in zip(column.rows, column.cells, strict=True):
            if cell not in values:
                values[cell] = self._number(cell, row, column)
        return np.array(list(map(values.__getitem__, column.cells)))

    def _number(self, cell: str, row: int, column: _Column) -> float:
        text = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-").lower()
        if text in _WORDS:
            return _WORDS[text]
        if not text:
            if column.may_be_empty:
                return np.nan
            raise self.table.fault(row, "the cell is empty. Fill it in.", column.name)
        grouped = _GROUPED.fullmatch(text)
        if grouped and not _THOUSANDS_OR_DECIMAL.fullmatch(text) and text.lstrip("+-")[0] != "0":
            text = text.replace(grouped[1], "")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            raise self.table.fault(row, f"{cell!r:.60} is not a number.", column.name) from None
        if not np.isfinite(value) and not (column.may_be_empty and np.isnan(value)):
            raise self.table.fault(row, f"{cell!r:.60} is not a finite number.", column.name)
        self._note(text, row, column.name)
        return value

    def _note(self, cell: str, row: int, column: str) -> None:
        for mark in ".,":
            if mark in cell:
                self.first.setdefault(mark, (row, column, cell))
                if not _THOUSANDS_OR_DECIMAL.fullmatch(cell):
                    self.proven.add(mark)

    def check_marks(self, usual: str) -> None:
        way_out = "Save the file with one decimal mark and without thousands separators."
        if len(self.first) > 1:
            odd = next((mark for mark in self.first if mark not in self.proven), None)
            odd = odd or max(self.first, key=self.first.__getitem__)
            row, column, cell = self.first.pop(odd)
            other_row, _, other = self.first.popitem()[1]
            problem = f"{cell!r} does not have the decimal mark of {other!r} in row {other_row}."
            raise self.table.fault(row, f"{problem} {way_out}", column)
        for mark, (row, column, cell) in self.first.items():
            if mark != usual and mark not in self.proven:
                problem = (
                    f"{cell!r} may mean {cell.replace(mark, '.')} or {cell.replace(mark, '')}."
                )
                raise self.table.fault(row, f"{problem} {way_out}", column)
