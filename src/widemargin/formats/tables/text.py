"""Tables in delimited text. The csv module splits the cells; this checks that they are a table."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.formats.arff import check_not_arff
from widemargin.preparation import Table
from widemargin.preparation.cells import GAPS, LARGEST_EXACT_INTEGER, quote, tidy
from widemargin.preparation.table import NameFinder, check_names

from .clues import FooterCheck, data_in, has_text, unquote
from .decimals import Cells, DecimalMark
from .index import number_columns
from .layout import SAMPLE_LINES, find_layout
from .options import TableOptions

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

BATCH_CELLS, BATCH_ROWS = 2**18, 2**14

_MOST_COMMENT_LINES = 1000
_AS_NAN = dict.fromkeys(GAPS, "nan")
# A comment, or the end of the code fence that came with a table copied from Markdown.
_REMARK = re.compile(r"#(\s|$)|```$")


class TextReader:
    """Reads the column names at once, and the rows in batches."""

    def __init__(self, file: Any, source: str, options: TableOptions) -> None:
        self._source, self._options = source, options
        self._text = io.TextIOWrapper(file, options.encoding, newline="")
        self.index: list[str] = []
        """Text has no way to declare an index, as Parquet has."""
        self.notes: list[str] = []
        """What was decided about the file, in sentences for the user."""
        lines = self._lines()
        sample = _sample(lines)
        check_not_arff(sample, source)
        self._layout = layout = find_layout(sample, options)
        self.separator = layout.separator
        self.decimal = DecimalMark(source, options, layout.separator, self.notes)
        if above := [line.strip() for line in sample[: layout.top] if line.strip()]:
            which = "the line" if layout.top == 1 else f"the {layout.top:,} lines"
            self.notes.append(f"Skipped {which} above the table, starting {quote(above[0])}.")
        records = self._records(chain(sample[layout.top :], lines))
        head = list(islice((record for record in records if has_text(record[1])), 1))
        if not head:
            after = f" after line {options.skip_rows}" if options.skip_rows else ""
            raise ValueError(f"{source} is empty{after}.")
        head += islice(records, SAMPLE_LINES)
        self._header_line = head[0][0]
        filled = [(line, list(map(unquote, cells))) for line, cells in head if any(cells)]
        if options.header is False:
            self.names = number_columns([cells for _, cells in filled], options.precedent, source)
        else:
            header = layout.names(filled[0][1])
            del head[0]
            self._check_header(header, filled[1:])
            self.names = check_names(header, source)
        self._rest = chain(head, records)

    def close(self) -> None:
        self._text.close()

    def batches(
        self, ignored: set[str], target: str | None, textual: Collection[str], keep_blank: bool
    ) -> Iterator[Table]:
        """Columns of plain numbers come as float64. Others, and the target, come as text.

        The `textual` columns hold categories, so they say nothing about the decimal mark.
        """
        rows = self._rows(keep_blank)
        footer = FooterCheck()
        finder = NameFinder(self.names, self._source)
        verbatim = set(map(finder.find, self._options.precedent.verbatim))
        while batch := list(islice(rows, batch_size(self.names))):
            lines = np.array([line for line, _ in batch])
            if not self.decimal.is_settled:
                self.decimal.settle(self._marked(batch, ignored, verbatim), textual, batch)
            columns = {}
            for name, cells, joined in self._columns(batch, ignored, verbatim):
                if name not in verbatim:
                    cells = self.decimal.with_points(cells, name, lines)
                columns[name] = (
                    np.array(cells, object) if name == target else _compact(cells, joined)
                )
            footer.add(columns, batch[-1])
            yield Table(columns, lines, source=self._source, unit="line")
        if self._options.footer is None and (line := footer.line()) is not None:
            raise self._error(
                line,
                "this looks like totals or a note. If it is data, pass --no-footer. If not, "
                "remove it or pass --footer.",
            )

    def _columns(
        self, batch: list[Record], ignored: set[str], verbatim: set[str | None]
    ) -> Iterator[tuple[str, Cells, str]]:
        """Each column's name, its cells, and their text in one piece, which is quick to search.

        A column that is finished before the next is taken stays in the processor's cache.
        """
        by_column = zip(*(cells for _, cells in batch), strict=True)
        for name, cells in zip(self.names, by_column, strict=True):
            if name not in ignored:
                joined = "".join(cells)
                has_quotes = "'" in joined and name not in verbatim
                yield name, self._unquoted(cells) if has_quotes else cells, joined

    def _marked(
        self, batch: list[Record], ignored: set[str], verbatim: set[str | None]
    ) -> dict[str, Cells]:
        """The columns that may show the decimal mark."""
        text = "".join(["".join(cells) for _, cells in batch])
        if "." not in text and "," not in text:
            return {}
        return {
            name: cells
            for name, cells, joined in self._columns(batch, ignored, verbatim)
            if name not in verbatim and ("." in joined or "," in joined)
        }

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _unquoted(self, cells: Cells) -> Cells:
        bare = {cell: unquote(cell) for cell in set(cells)}
        if any(cell != text for cell, text in bare.items()):
            self._note("Dropped the single quotes around cells.")
        return tuple(map(bare.__getitem__, cells))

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

    def _records(self, lines: Iterator[str]) -> Iterator[Record]:
        """The cells of each record but blank lines, and the line on which it starts."""
        reader = self._layout.split(lines, strict=True)
        line = first_line = self._options.skip_rows + self._layout.top + 1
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

    def _rows(self, keep_blank: bool) -> Iterator[Record]:
        """Records of the table's width. Those of bare separators count only if `keep_blank`."""
        width = len(self.names)
        for line, cells in self._without_footer() if self._options.footer else self._rest:
            if not any(cells) and not (keep_blank and len(cells) >= width):
                continue
            if len(cells) != width:
                if len(cells) < width or any(map(tidy, cells[width:])):
                    # A row may begin with a # too, but then its other cells hold values.
                    if _REMARK.match(cells[0]) and (len(cells) == 1 or self.separator == " "):
                        self._note("Skipped the comment lines below the table's first line.")
                        continue
                    raise self._ragged(line, cells)
                del cells[width:]
            yield line, cells

    def _without_footer(self) -> Iterator[Record]:
        """The records before the last one that has any text."""
        held: list[Record] = []
        for record in self._rest:
            if any(record[1]):
                yield from held
                held = []
            held.append(record)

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

    def _check_header(self, header: list[str], below: list[Record]) -> None:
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
        rows, has_title = [row for _, row in below], self._layout.top > 0
        if self._options.header is None and (cell := data_in(header, rows, has_title)):
            raise self._error(
                self._header_line,
                f"{quote(cell)} looks like data, and not a column's name. Pass --no-header to "
                "call the columns 0, 1, 2 and so on, or --header if these are their names.",
            )


def _sample(lines: Iterator[str]) -> list[str]:
    """The first lines: any comments, and enough others to show the table's form."""
    sample = []
    for line in islice(lines, _MOST_COMMENT_LINES):
        sample.append(line)
        if line.strip() and not line.startswith(("#", "%")):
            break
    return sample + list(islice(lines, SAMPLE_LINES))


def batch_size(names: list[str]) -> int:
    """The rows to read at a time from a table with these columns."""
    return min(BATCH_ROWS, max(1, BATCH_CELLS // len(names)))


def _compact(cells: Cells, joined: str) -> Array:
    """A column as float64 if that loses nothing, which is quicker and smaller than text."""
    if "_" not in joined:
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
