"""The decimal mark of a text table: which one the numbers show, and reading them with it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from widemargin.core.arrays import Array
from widemargin.preparation.cells import is_placeholder, quote, read_number

from .clues import is_number
from .options import TableOptions

Cells = tuple[str, ...]

# For each decimal mark, a number whose thousands may be set off by the other mark or by a space.
_GROUPED_NUMBER = {
    mark: re.compile(rf"[-+−]?(?:[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+|\d*)(?:\{mark}\d+)?")
    for mark, group in (".,", ",.")
}
_PLAIN_DECIMAL_COMMA = re.compile(r"[-+−]?\d+,\d*(?:[eE][-+]?\d+)?")
_NOTES = {
    ",": "Read the commas in numbers as decimal marks.",
    ".": "Read the commas in numbers as marks between thousands.",
}


class DecimalMark:
    """One file's mark. The first batch with a mark in a number settles it."""

    def __init__(
        self, source: str, options: TableOptions, separator: str, notes: list[str]
    ) -> None:
        self._source, self._separator, self._notes = source, separator, notes
        precedent = options.precedent
        self._usual = precedent.decimal if precedent.separator in (None, separator) else None
        self.mark = options.decimal
        """None while numbers are plain, with a decimal point and nothing between thousands."""
        self.is_settled = self.mark is not None

    def settle(
        self,
        columns: Mapping[str, Cells],
        textual: Collection[str],
        batch: list[tuple[int, list[str]]],
    ) -> None:
        """Look for the mark in these columns. `batch` has each line, and all its cells."""
        with_points = [cells for cells in columns.values() if "." in "".join(cells)]
        has_decimal_point = any(map(_has_decimal_point, with_points))
        quantities = [cells for name, cells in columns.items() if name not in textual]
        shown = self._mark_beside_commas(quantities, has_decimal_point)
        if shown is not None:
            self._notes.append(_NOTES[shown])
            self.mark = shown
        elif not (has_decimal_point and self._usual == ","):
            self.mark = self._usual
        if self.mark is not None or has_decimal_point:
            self.is_settled = True
        elif doubtful := next(
            filter(_has_point, (c for cells in with_points for c in cells)), None
        ):
            # Files with semicolons mostly come from places that write 3.750 for 3750.
            if self._separator == ";" and not any(_has_decimal_point(row) for _, row in batch):
                line = next(line for line, row in batch if any(doubtful in cell for cell in row))
                raise ValueError(
                    f"{self._source}, line {line}: the point in {quote(doubtful)} may mark "
                    "decimals or thousands. State the decimal mark: --decimal . or --decimal ,"
                )
            self.is_settled = True

    def _mark_beside_commas(self, columns: list[Cells], has_decimal_point: bool) -> str | None:
        """The decimal mark, if some numbers have commas and only one mark suits them all."""
        marks, has_commas = {".", ","}, False
        for cells in columns:
            if "," in "".join(cells):
                texts = [text for text in map(str.strip, set(cells)) if not is_placeholder(text)]
                if suited := {mark for mark in ".," if all(_suits(mark, t) for t in texts)}:
                    marks, has_commas = marks & suited, True
        if has_decimal_point:
            # Outside a file that commas divide, a point elsewhere does not explain 3,750.
            if len(marks) == 2 and self._separator != ",":
                return None
            marks.discard(",")
        return marks.pop() if has_commas and len(marks) == 1 else None

    def with_points(self, cells: Cells, name: str, lines: Array) -> Cells:
        """A column with its numbers written plainly."""
        if (mark := self.mark) is None:
            return cells
        plain = {}
        for cell in dict.fromkeys(cells):
            text = cell.strip()
            if (number := _rewritten(mark, text)) is not None:
                plain[cell] = number
            elif ("." if mark == "," else ",") in text and is_number(text):
                raise ValueError(
                    f"{self._source}, line {lines[cells.index(cell)]}, column {quote(name)}: "
                    f"{quote(text)} does not fit the decimal mark '{mark}'. Correct the cell, or "
                    "state this file's mark with --decimal."
                )
        return tuple(map(plain.get, cells, cells))


def _rewritten(mark: str, text: str) -> str | None:
    """A number that is written with this decimal mark, in plain form. None for other text."""
    if _GROUPED_NUMBER[mark].fullmatch(text):
        return re.sub(rf"[^-+−\d{mark}]", "", text).replace(",", ".")
    if mark == "," and _PLAIN_DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    return None


def _suits(mark: str, text: str) -> bool:
    if _rewritten(mark, text) is not None:
        return True
    return read_number(text) is not None and (mark == "." or "." not in text)


def _has_point(cell: str) -> bool:
    return "." in cell and read_number(cell) is not None


def _has_decimal_point(cells: Iterable[str]) -> bool:
    """Whether some number has a point that cannot be marking thousands."""
    return any(_has_point(c) and not _GROUPED_NUMBER[","].fullmatch(c.strip()) for c in cells)
