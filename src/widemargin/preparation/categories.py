"""A column's cells, gathered into categories."""

from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array

from .cells import GAPS, category_of
from .spelling import key_of, learn_matching
from .table import Column

MISSING = ""
"""The category of gaps, in a column where they are common enough to mean something."""


class Categories(NamedTuple):
    names: list[str]
    """Each category as it is first spelled, in the order of the features. `MISSING` is first."""
    codes: Array
    """Each row's index in `names`."""
    matching: str
    n_merged: int
    """The further spellings that were found."""


def values_of(column: Column) -> tuple[list[str], Array]:
    """The value of each different cell, with `MISSING` for a gap, and each row's index in them."""
    texts, codes = column.distinct
    return [MISSING if value in GAPS else value for value in map(category_of, texts)], codes


def categories_of(column: Column, row_counts: Array) -> Categories:
    """The categories of a training column, each of whose rows counts as `row_counts` rows."""
    values, codes = values_of(column)
    counts = dict.fromkeys(values, 0.0)
    for value, count in zip(values, np.bincount(codes, row_counts).tolist(), strict=True):
        counts[value] += count
    matching = learn_matching({value: counts[value] for value in counts if value != MISSING})
    keys = {value: key_of(value, matching) for value in counts}
    names = {"": MISSING} if "" in keys.values() else {}  # Invisible text is a gap too.
    for value, key in keys.items():
        names.setdefault(key, value)
    n_merged = len(keys) - len(names)
    # Which spelling comes first depends on the order of the rows, and the features must not.
    order = sorted(names) if n_merged else sorted(names, key=names.__getitem__)
    index = {key: place for place, key in enumerate(order)}
    places = np.array([index[keys[value]] for value in values], np.intp)
    return Categories([names[key] for key in order], places[codes], matching, n_merged)
