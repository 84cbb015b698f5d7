"""What the lines of delimited text suggest: a header, the lack of one, a footer."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from widemargin.core.arrays import Array
from widemargin.preparation.cells import GAPS, fold, is_placeholder, read_number, tidy

_SINGLE_QUOTED = re.compile(r"\s*'([^']*)'\s*")
_TOTALS = frozenset(["total", "totals", "grandtotal", "sum", "average", "mean"])


def unquote(cell: str) -> str:
    """The cell without the single quotes that Weka, SQL and MATLAB put around text."""
    match = _SINGLE_QUOTED.fullmatch(cell)
    return cell if match is None else match[1]


def has_text(cells: list[str]) -> bool:
    return any(tidy(unquote(cell)) for cell in cells)


def looks_like_names(line: list[str], rows: list[list[str]]) -> bool:
    """Whether the line differs from the rows below it in the way that a header does."""
    columns = list(zip(line, zip(*(row for row in rows if len(row) >= len(line)))))
    above_numbers = [name for name, cells in columns if are_numbers(cells)]
    if above_numbers:
        words = [name for name in above_numbers if not (is_number(name) or is_placeholder(name))]
        return 2 * len(words) >= len(above_numbers)
    has_categories = any(len(set(cells)) < len(cells) for _, cells in columns)
    return has_categories and not any(name in cells for name, cells in columns)


def are_numbers(cells: Iterable[str]) -> bool:
    """Whether there is a number, and nothing else but gaps."""
    values = [cell for cell in cells if not is_placeholder(cell.strip())]
    return bool(values) and all(map(is_number, values))


def data_in(header: list[str], rows: list[list[str]], has_title: bool) -> str | None:
    """A cell which suggests that the header is a row like those below it.

    Less evidence is needed below a title, since what was taken for one may be a faulty header.
    """
    if numbered := [name for name in header if is_number(name)]:
        if len(numbered) > 1 and numbered == [str(place) for place in range(len(numbered))]:
            return None  # The names that pandas gives to an array's columns.
        above_numbers = [name for name, cell in zip(header, rows[0]) if is_number(cell)]
        if all(is_number(name) or is_placeholder(name) for name in above_numbers):
            return numbered[0]
    if has_title and not looks_like_names(header, rows) and (found := _recurring(header, rows)):
        return found[0]
    found = _recurring(header, [row for row in rows if row[: len(header)] != header])
    return found[0] if 3 * len(found) > 2 * len(header) else None


def _recurring(header: list[str], rows: list[list[str]]) -> list[str]:
    """The names that are also values of their own columns."""
    return [name for name, cells in zip(header, zip(*rows)) if name and name in cells]


def is_number(text: str) -> bool:
    return text not in GAPS and read_number(text.replace(",", ".")) is not None


class FooterCheck:
    """Notices a last row that is a note, or that sums the others in whichever language."""

    def __init__(self) -> None:
        self._sums: Counter[str] = Counter()
        self._columns: dict[str, Array] = {}
        self._last: tuple[int, list[str]] = (0, [])
        self._n_rows = 0

    def add(self, columns: dict[str, Array], last: tuple[int, list[str]]) -> None:
        self._columns, self._last = columns, last
        self._n_rows += max(map(len, columns.values()), default=0)
        with np.errstate(all="ignore"):
            for name, cells in columns.items():
                if cells.dtype != object:
                    self._sums[name] += np.nansum(cells)

    def _is_new(self, text: str) -> bool:
        texts = (cells for cells in self._columns.values() if cells.dtype == object)
        return not any(text in cells[:-1] for cells in texts)

    def line(self) -> int | None:
        """The line of the footer, if there is one."""
        n_sums = n_numbers = 0
        for name, cells in self._columns.items():
            if cells.dtype != object and 0 < abs(last := cells[-1]) < np.inf:
                n_numbers += 1
                n_sums += abs(self._sums[name] / 2 - last) < 1e-4 * abs(last) and (
                    last not in cells[:-1]
                )
        line, row = self._last
        if len(row) > 2 and " " in row[0].strip() and not any(row[1:]) and self._is_new(row[0]):
            return line
        words = [fold(cell) for cell in row if any(map(str.isalpha, cell))]
        # "Total" may also be a category, so the word alone is not enough.
        if len(words) == 1 and words[0] in _TOTALS and (n_sums or "" in row):
            return line
        return line if self._n_rows > 5 and n_sums > 1 and 2 * n_sums >= n_numbers else None
