"""Columns that say which row this is, and nothing about it.

In a table sorted by class, such a column predicts the training rows perfectly and no others.
"""

import re

import numpy as np

from widemargin.core.arrays import Array

from .categories import MISSING, Categories, values_of
from .table import Column

_MIN_IDENTIFIER_ROWS, _MIN_IDENTIFIER_SHARE = 10, 0.9
_MIN_ROW_NUMBERS = 20
# What pandas, Dask and R's readr call row labels that had no name.
_INDEX_NAMES = r"index|level_0|Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1"
_INDEX_NAME = re.compile(_INDEX_NAMES)
# What R, Spark, DuckDB and polars call the first column of a file, when it has no name there.
_MADE_UP_NAMES = frozenset(["X", "V1", "_c0", "column0", "column_1"])
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|id[\W_].*|row[\W_]?(id|idx|index|names?)?|index|idx|serial|#"
    r"|n[or]\.?|(row|record|obs|case|serial|seq|s|sl|sr)[\W_]*(no|nr|num|number)\.?)"
    rf"|.*[a-z]I[dD]|Unnamed: \d+|{_INDEX_NAMES}"
)


def is_text_identifier(column: Column, categories: Categories) -> bool:
    """Whether nearly every row has a category of its own."""
    if column.name in column.table.categorical:
        return False
    n_gaps = int((categories.codes == 0).sum()) if categories.names[0] == MISSING else 0
    n_rows, n_values = len(categories.codes) - n_gaps, len(categories.names) - (n_gaps > 0)
    fewest = 2 if _IDENTIFIER_NAME.fullmatch(column.name) else _MIN_IDENTIFIER_ROWS
    return n_rows >= fewest and n_values >= _MIN_IDENTIFIER_SHARE * n_rows


def is_numeric_identifier(column: Column) -> bool:
    """Measurements differ in nearly every row too, so these must be whole and named as an ID."""
    if not _IDENTIFIER_NAME.fullmatch(column.name):
        return False
    values, codes = values_of(column)
    if any("." in value for value in values):
        return False
    n_rows = int(np.array([value != MISSING for value in values])[codes].sum())
    return n_rows >= 2 and len(set(values) - {MISSING}) >= _MIN_IDENTIFIER_SHARE * n_rows


def numbers_the_rows(column: Column, numbers: Array) -> bool:
    """Whether a column that has no name of its own holds the numbers of the rows.

    They may be shuffled, and up to half may be absent, as after a split into training and test
    rows. An index starts again where frames were joined, so its numbers may repeat.
    """
    is_index = _INDEX_NAME.fullmatch(column.name) is not None
    if not (is_index or _is_unnamed_first(column)):
        return False
    distinct = np.unique(numbers)
    if len(distinct) < _MIN_ROW_NUMBERS or (len(distinct) < len(numbers) and not is_index):
        return False
    is_dense = distinct[0] >= 0 and distinct[-1] <= 2 * len(distinct)
    if not (is_dense and (distinct % 1 == 0).all()):
        return False
    return is_index or starts_as_a_count(distinct[0], distinct[-1], len(distinct))


def starts_as_a_count(lowest: float, highest: float, n_numbers: int) -> bool:
    """Whether different whole numbers may have counted rows from 0 or 1.

    Where some rows were dropped, the first ones may be among them. But an unbroken run that
    starts higher is a quantity, such as one row for each age from 20 to 79.
    """
    return bool(lowest <= 1 or highest - lowest >= n_numbers)


def _is_unnamed_first(column: Column) -> bool:
    """Whether it leads other columns, under a name that a program gave it."""
    table = column.table
    if column.name == "0":
        # An array's columns are 0, 1, 2 and so on. A file's reader judges a file without names.
        return table.source is None and table.names[:2] == ("0", "1")
    # Beside just one other column, an X is more likely to be a coordinate.
    return column.name in _MADE_UP_NAMES and column.name == table.names[0] and len(table.names) > 2
