"""The column to be predicted."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.core.arrays import Array

from .cells import (
    GAPS,
    LARGEST_EXACT_INTEGER,
    category_of,
    is_placeholder,
    lookalikes,
    quote,
    read_number,
)
from .kinds import numbers_of
from .spelling import case_pair, describe_case_pair, find_classes, key_of, learn_matching
from .table import Column, Table, as_cells, as_table

# "None" is a class in many a table of diagnoses.
_NO_LABEL = (GAPS - {"None"}) | {"?"}


@dataclass(frozen=True, eq=False)
class Target:
    """A file's target column. Its methods give values for the `present` rows only."""

    column: Column

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def present(self) -> Array:
        """Whether each row has a target."""
        texts, codes = self.column.distinct
        others = [text for text in texts if not is_placeholder(text)]
        numeric = others and all(read_number(text) is not None for text in others)
        absent = map(is_placeholder if numeric else _NO_LABEL.__contains__, texts)
        return ~np.fromiter(absent, bool, len(texts))[codes]

    @cached_property
    def _labelled(self) -> Column:
        return self.column.table[self.present].column(self.name)

    def numbers(self) -> Array:
        """The targets of a regression."""
        numbers = numbers_of(self._labelled, "number")
        if (gaps := np.isnan(numbers)).any():
            raise self._labelled.error("a regression needs a number here.", int(gaps.argmax()))
        return numbers

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """For each different cell, the first spelling of its class."""
        texts, codes = self._labelled.distinct
        values = [category_of(text) for text in texts]
        counts: Counter[str] = Counter()
        for value, count in zip(values, np.bincount(codes).tolist(), strict=True):
            counts[value] += count
        matching = learn_matching(counts)
        first: dict[str, str] = {}
        return {
            text: first.setdefault(key_of(value, matching), text)
            for text, value in zip(texts, values, strict=True)
        }

    def labels(self) -> tuple[Array, list[str]]:
        """The labels, and the first spelling of each class in sorted order.

        Labels are one class where they would be one category. They are numbers if all of them
        are, or else text.
        """
        codes = self._labelled.distinct[1]
        spellings = list(self._spellings.values())
        numbers = [read_number(text) for text in spellings]
        if all(number is not None and abs(number) < LARGEST_EXACT_INTEGER for number in numbers):
            labels = np.array(numbers, np.float64)
            if (labels == np.trunc(labels)).all():
                labels = labels.astype(np.int64)
        else:
            labels = np.array(spellings, str)
        return labels[codes], [spellings[code] for code in np.unique(labels, return_index=True)[1]]

    def indices(self, classes: Array) -> Array:
        """Each label's position in `classes`, in whatever spelling, or -1."""
        names, places = as_table({"classes": classes}).column("classes").distinct
        texts, codes = self._labelled.distinct
        return find_classes(texts, [names[code] for code in places])[codes]

    def notes(self) -> list[str]:
        """What was made of classes that may be typing mistakes."""
        classes = self.labels()[1]
        warnings = []
        merged = [
            f"{quote(text)} is read as {quote(first)}"
            for text, first in self._spellings.items()
            if category_of(text) != category_of(first)
        ]
        if merged:
            warnings.append(merged[0] + f" ({len(merged):,} spellings merged)" * (len(merged) > 1))
        if pair := case_pair(classes):
            warnings.append(f"the classes {describe_case_pair(pair)}")
        elif similar := lookalikes(classes):
            warnings.append(f"the classes {similar}")
        words = [text for text in classes if read_number(text) is None]
        if 0 < 2 * len(words) < len(classes):
            warnings.append(f"the class {quote(words[0])} is not a number, as most others are")
        return [f"In column {quote(self.name)}, {warning}." for warning in warnings]


class Labelled(NamedTuple):
    table: Table
    targets: Array | None
    weights: Array | None
    rows: Array
    """Where they were among all the rows."""


def drop_unlabelled(X: Any, y: Any, sample_weight: Any) -> Labelled:
    """The table, targets and weights without the rows whose target is null or blank."""
    table = as_table(X)
    targets = None if y is None else _one_a_row(as_cells(y), "y", table)
    weights = None
    if sample_weight is not None:
        weights = np.asarray(sample_weight)
        weights = weights if weights.ndim else np.full(len(table), weights)
        weights = _one_a_row(weights, "sample_weight", table)
    if targets is None:
        return Labelled(table, None, weights, np.arange(len(table)))
    labelled = ~as_table({"y": targets}).column("y").nulls()
    if not labelled.all():
        if not labelled.any():
            raise ValueError("No row has a target: every value of y is missing.")
        table, targets = table[labelled], targets[labelled]
        weights = None if weights is None else weights[labelled]
    if targets.dtype == object and len({isinstance(label, str) for label in targets}) == 1:
        targets = np.array(targets.tolist())
    return Labelled(table, targets, weights, np.flatnonzero(labelled))


def _one_a_row(values: Array, name: str, table: Table) -> Array:
    if values.shape not in ((len(table),), (len(table), 1)):
        raise ValueError(
            f"{name} must have one value for each of the table's {len(table):,} rows, but its "
            f"shape is {values.shape}."
        )
    return values.reshape(-1)
