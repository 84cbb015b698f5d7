"""Columns that only label the rows.

In a file that is sorted by class, a row's number gives its class away. A model that learns from
it scores well, and knows nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from widemargin.core.arrays import Array
from widemargin.preparation import Table
from widemargin.preparation.cells import quote
from widemargin.preparation.identifiers import starts_as_a_count

from .options import Precedent

# A blank name as it is filled in here and by pandas, which adds .1 when it meets that name again.
_BLANK_NAME = re.compile(r"Unnamed: \d+(\.\d+)*")
# Row numbers have gaps once rows are dropped. They must still fill this share of their range.
_LEAST_SHARE_OF_RANGE = 2 / 3
_LEAST_ROWS = 3


def row_labels(table: Table, names: Sequence[str]) -> list[str]:
    """The table's columns that only label its rows. `names` are all of its file's columns.

    They come first in the file. A blank name is enough, as that is how pandas and R write their
    row labels. The column 0 of a file without names must also count the rows.
    """
    labels = []
    for name in names:
        if name not in table.columns:
            break
        if not (_BLANK_NAME.fullmatch(name) or (name == "0" and _counts_rows(table.columns[name]))):
            break
        labels.append(name)
    return labels


def leave_out_note(name: str, is_index: bool, can_keep: bool) -> str:
    """Why a column is left out, and with `can_keep`, how to use it after all."""
    cure = f"pass --keep {name if name.isidentifier() or name.isdecimal() else quote(name)}"
    if is_index:
        reason = "is the index of the saved data frame"
    elif _BLANK_NAME.fullmatch(name):
        reason, cure = "has no name, so it is taken for the row names", "give it a name"
    else:
        reason = "counts the rows"
    return f"Column {quote(name)} is left out: it {reason}." + f" To keep it, {cure}." * can_keep


def number_columns(rows: list[list[str]], precedent: Precedent, source: str) -> list[str]:
    """Names for the columns of a file without a header, given its first rows.

    They are 0, 1, 2 and so on. A file to predict may lack the target or the row numbers of the
    training file, or add row numbers, and each other column still gets the name that it had.
    """
    width, first_column = len(rows[0]), [row[0] for row in rows]
    n_lacking = 0 if precedent.width is None else precedent.width - width
    lacking: list[str | None] = []
    if n_lacking == -1 and precedent.row_numbers is False and _counts_rows(first_column):
        return ["Unnamed: 0", *map(str, range(width - 1))]
    if n_lacking == 1:
        lacks_numbers = precedent.row_numbers and (
            precedent.target is None or not _has_row_numbers(first_column, source)
        )
        lacking = ["0" if lacks_numbers else precedent.target]
    elif n_lacking == 2 and precedent.row_numbers and precedent.target is not None:
        lacking = ["0", precedent.target]
    return [name for name in map(str, range(width + 2)) if name not in lacking][:width]


def distinct_whole_numbers(cells: Iterable[object]) -> list[int] | None:
    """The cells as numbers, if they are whole, not negative and all different."""
    try:
        numbers = np.asarray(cells, np.float64)
    except (TypeError, ValueError):
        return None
    is_whole = np.isfinite(numbers) & (numbers >= 0) & (numbers == np.trunc(numbers))
    if not is_whole.all() or len(np.unique(numbers)) < len(numbers):
        return None
    return list(map(int, numbers.tolist()))


def are_increasing(numbers: list[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(numbers))


def _counts_rows(cells: Sequence[object] | Array) -> bool:
    """Whether the cells count from 0 or 1, though rows may have been shuffled or a few dropped."""
    numbers = distinct_whole_numbers(cells)
    if numbers is None or len(numbers) < _LEAST_ROWS:
        return False
    is_dense = len(numbers) >= _LEAST_SHARE_OF_RANGE * max(numbers)
    return is_dense and starts_as_a_count(min(numbers), max(numbers), len(numbers))


def _has_row_numbers(first_column: list[str], source: str) -> bool:
    """Whether a file that lacks either the training file's row numbers or its target has them."""
    numbers = distinct_whole_numbers(first_column)
    if numbers is None:
        return False
    if are_increasing(numbers) or _counts_rows(first_column):
        return True
    raise ValueError(
        f"{source} has one column fewer than the training file, and may lack either the row "
        "numbers or the target. Remove both, or add the missing column, which may be empty."
    )
