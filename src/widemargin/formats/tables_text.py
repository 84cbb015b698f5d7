"""Tables in delimited text. The csv module splits the cells; this checks that they are a table."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..preparation import Table
from ..preparation.cells import (
    GAPS,
    LARGEST_EXACT_INTEGER,
    quote,
    read_number,
    tidy,
)
from ..preparation.table import check_names
from .tables_clues import FooterCheck, choose_separator, data_in, is_number, split_lines

BATCH_CELLS, BATCH_ROWS = 2**18, 2**14

_SAMPLE_LINES = 40
_AS_NAN = dict.fromkeys(GAPS, "nan")
_GROUPED_NUMBER = {
    mark: re.compile(rf"[-+−]?(?:[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+|\d*)(?:\{mark}\d+)?")
    for mark, group in (".,", ",.")
}
_PLAIN_DECIMAL_COMMA = re.compile(r"[-+−]?\d+,\d*(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class TableOptions:
    """How a text file is written."""

    separator: str | None = None
    """None chooses among comma, semicolon, tab, bar and spaces."""
    decimal: str | None = None
    """"." or ",". Stating it also permits marks between thousands."""
    encoding: str = "utf-8"
    skip_rows: int = 0
    """The lines above the table."""
    header: bool | None = None
    """Whether the first line has the names. None expects so, unless it looks like data."""
    numbering: tuple[int, str] | None = None
    """The width and the target of a training file without a header. A file with one column fewer
    lacks that target, and its other columns keep their numbers."""

    def __post_init__(self) -> None:
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--separator must be one character or tab, not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if not 0 <= self.skip_rows < 2**31:
            raise ValueError(f"--skip-rows must be a number of lines, not {self.skip_rows}.")
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise ValueError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, utf-16 or cp1252."
            ) from None


class TextReader:
    """Reads the column names at once, and the rows in batches."""

    def __init__(self, file: Any, source: str, options: TableOptions) -> None:
        self._source, self._options = source, options
        self._text = io.TextIOWrapper(file, options.encoding, newline="")
        records = self._records()
        head = list(islice((record for record in records if any(map(tidy, record[1]))), 1))
        if not head:
            after = f" after line {options.skip_rows}" if options.skip_rows else ""
            raise ValueError(f"{source} is empty{after}.")
        head += islice(records, _SAMPLE_LINES)
        self._header_line, header = head[0]
        if options.header is False:
            width, target = options.numbering or (0, None)
            lacking = target if len(header) == width - 1 else None
            numbers = map(str, range(len(header) + 1))
            self.names = [name for name in numbers if name != lacking][: len(header)]
        else:
            while not tidy(header[-1]):
                header.pop()
            del head[0]
            self._check_header(header, [record for record in head if any(record[1])])
            self.names = check_names(header, source)
        self._rest = chain(head, records)

    def close(self) -> None:
        self._text.close()

    def batches(self, ignored: set[str], target: str | None, keep_blank: bool) -> Iterator[Table]:
        """Columns of plain numbers come as float64. Others, and the target, come as text."""
        rows = self._rows(keep_blank)
        footer = FooterCheck()
        # Files with semicolons mostly come from places that write 3.750 for 3750.
        points_in_doubt = self._separator == ";" and not self._options.decimal
        while batch := list(islice(rows, batch_size(self.names))):
            points_in_doubt = points_in_doubt and self._points_stay_in_doubt(batch)
            lines = np.array([line for line, _ in batch])
            columns = {}
            cells_by_column = zip(*(cells for _, cells in batch), strict=True)
            for name, cells in zip(self.names, cells_by_column, strict=True):
                if name in ignored:
                    continue
                if self._options.decimal:
                    cells = self._with_decimal_points(cells, name, lines)
                columns[name] = np.array(cells, object) if name == target else _compact(cells)
            footer.add(columns, batch[-1])
            yield Table(columns, lines, source=self._source, unit="line")
        if (line := footer.line()) is not None:
            raise self._error(line, "this looks like totals or a note, and not data. Remove it.")

    def _error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self._source}, line {line}: {problem}")

    def _lines(self) -> Iterator[str]:
        count = 0
        try:
            for count, line in enumerate(self._text, 1):
                if count == 1 and line.count("\0") > len(line) // 3:
                    raise UnicodeError
                if count > self._options.skip_rows:
                    yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # Text is decoded some lines ahead.
                count += 1 + error.object.count(b"\n", 0, error.start)
            raise self._error(
                max(count, 1),
                f"this is not {self._options.encoding} text. Name the file's --encoding, such as "
                "cp1252 for Excel's CSV or utf-16 for its Unicode text.",
            ) from None

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The cells of each record but blank lines, and the line on which it starts."""
        lines = self._lines()
        sample = list(islice(lines, _SAMPLE_LINES))
        self._separator = self._options.separator or choose_separator(sample)
        reader = split_lines(chain(sample, lines), self._separator, strict=True)
        line = first_line = self._options.skip_rows + 1
        try:
            for cells in reader:
                if len(cells) > 1 or (cells and cells[0].strip(" \t\x1a")):  # DOS ends with ^Z.
                    yield line, cells
                line = first_line + reader.line_num
        except csv.Error:
            raise self._error(
                line,
                "a quoted cell is not closed properly, or is too long. Put quotes "
                "around the whole cell, and double those inside it.",
            ) from None

    def _rows(self, keep_blank: bool) -> Iterator[tuple[int, list[str]]]:
        """Records of the table's width. Those of bare separators count only if `keep_blank`."""
        width = len(self.names)
        for line, cells in self._rest:
            if not any(cells) and not (keep_blank and len(cells) >= width):
                continue
            if len(cells) != width:
                if len(cells) < width or any(map(tidy, cells[width:])):
                    raise self._ragged(line, cells)
                del cells[width:]
            yield line, cells

    def _ragged(self, line: int, cells: list[str]) -> ValueError:
        width = len(self.names)
        if len(cells) < width:
            cure = "Complete the line, or remove it."
        else:
            cure = "Name every column, and put quotes around cells that hold the separator."
        if line <= self._header_line + 2:
            cure += " If the table starts lower down, pass --skip-rows; see also --separator."
        found = f"{quote(cells[0])} is the only cell" if len(cells) == 1 else f"{len(cells)} cells"
        return self._error(line, f"{found}, but line {self._header_line} has {width}. {cure}")

    def _check_header(self, header: list[str], below: list[tuple[int, list[str]]]) -> None:
        if not below:
            return
        # A title, or a row of group names, has far fewer cells than the table under it.
        widths = [sum(map(bool, cells)) for _, cells in below]
        usual, named = sorted(widths)[len(widths) // 2], sum(map(bool, header))
        is_index_and_one = len(header) == usual == 2
        if (2 * named <= usual or named < min(usual - 1, len(header) - 2)) and not is_index_and_one:
            line = next(line for (line, _), n in zip(below, widths, strict=True) if n >= usual)
            raise self._error(
                self._header_line,
                f"{quote(next(filter(None, header)))} begins a line with names for only {named} of "
                f"{usual} columns. If the names are on line {line}, pass --skip-rows {line - 1}.",
            )
        line, first_row = below[0]
        if len(header) > 1 and re.fullmatch(r"[\s:]*[-–—=][-–—=\s:+]*", "".join(first_row)):
            raise self._error(line, "these dashes are units or a ruler, and not data. Remove them.")
        if self._options.header is None and (cell := data_in(header, [row for _, row in below])):
            raise self._error(
                self._header_line,
                f"{quote(cell)} looks like data, and not a column's name. Pass --no-header to "
                "call the columns 0, 1, 2 and so on, or --header if these are their names.",
            )

    def _points_stay_in_doubt(self, batch: list[tuple[int, list[str]]]) -> bool:
        """False once a point is surely decimal. Refuses if every one may be marking thousands."""
        doubtful = None
        for line, cells in batch:
            for cell in cells:
                if "." in cell and read_number(cell) is not None:
                    if not _GROUPED_NUMBER[","].fullmatch(cell.strip()):
                        return False
                    doubtful = doubtful or (line, cell)
        if doubtful:
            raise self._error(
                doubtful[0],
                f"the point in {quote(doubtful[1])} may mark decimals or thousands. State the "
                "decimal mark: --decimal . or --decimal ,",
            )
        return True

    def _with_decimal_points(
        self, cells: tuple[str, ...], name: str, lines: Array
    ) -> tuple[str, ...]:
        mark = str(self._options.decimal)
        plain = {}
        for cell in dict.fromkeys(cells):
            text = cell.strip()
            if _GROUPED_NUMBER[mark].fullmatch(text):
                plain[cell] = re.sub(rf"[^-+−\d{mark}]", "", text).replace(",", ".")
            elif mark == "," and _PLAIN_DECIMAL_COMMA.fullmatch(text):
                plain[cell] = text.replace(",", ".")
            elif ("." if mark == "," else ",") in text and is_number(text):
                raise ValueError(
                    f"{self._source}, line {lines[cells.index(cell)]}, column {quote(name)}: "
                    f"{quote(text)} does not fit the decimal mark '{mark}'. Correct the cell, or "
                    "state this file's mark with --decimal."
                )
        return tuple(map(plain.get, cells, cells))


def batch_size(names: list[str]) -> int:
    """The rows to read at a time from a table with these columns."""
    return min(BATCH_ROWS, max(1, BATCH_CELLS // len(names)))


def _compact(cells: tuple[str, ...]) -> Array:
    """A column as float64 if that loses nothing, which is quicker and smaller than text."""
    if "_" not in "".join(cells):
        for spelled in (cells, map(_AS_NAN.get, cells, cells)):
            try:
                numbers = np.fromiter(map(float, spelled), np.float64, len(cells))
            except ValueError:
                continue
            if not (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
                return numbers
            break
    shared: dict[str, str] = {}
    return np.array(list(map(shared.setdefault, cells, cells)), object)
