"""The encoding of a whole table."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix

from .cells import quote
from .rules import Rule, learn_rule
from .table import Column, Table, as_table

# Past both, one-hot features are stored sparsely, so that memory stays in proportion to the table.
_MAX_DENSE_FEATURES, _MAX_DENSE_FEATURES_A_COLUMN = 128, 8


@dataclass(frozen=True, repr=False)
class Encoding:
    """Turns tables into rows of numbers, in the way that was learnt from the training table."""

    rules: tuple[Rule, ...]
    """One for each column of the training table."""

    @classmethod
    def fit(cls, table: Any, weights: Array | None = None) -> Encoding:
        """Learn what to do with each column. Rows without weight play no part."""
        table = as_table(table)
        owner = table.owner
        weights = np.ones(len(table)) if weights is None else np.asarray(weights, np.float64)
        if weights.shape != (len(table),):
            raise ValueError(f"{owner} has {len(table):,} rows, but {weights.size:,} weights.")
        if not (weighted := weights > 0).all():
            table, weights = table[weighted], weights[weighted]
        if not len(table):
            raise ValueError(f"{owner} has no rows to train on.")
        encoding = cls(tuple(learn_rule(table.column(name), weights) for name in table.names))
        if not encoding.feature_names:
            reasons = "".join(f" {quote(name)} was {why}." for name, why in encoding.summary()[:5])
            raise ValueError(f"{owner} has no column to learn from.{reasons}")
        return encoding

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The columns of `transform`'s result; a one-hot feature is called "column=category"."""
        return tuple(name for rule in self.rules for name in rule.feature_names)

    @property
    def columns_used(self) -> list[str]:
        """The columns of the training table that were not left out."""
        return [rule.name for rule in self.rules if rule.fill is not None]

    def transform(self, table: Any) -> Matrix:
        """The features in float64. Columns are found by name, and extra ones are ignored."""
        table = as_table(table)
        used = self._match(table)
        n_rows, n_features = len(table), len(self.feature_names)
        # Each column gives a row at most one nonzero feature.
        values = np.empty((n_rows, len(used)))
        if n_features == len(used):
            for place, (rule, column) in enumerate(used):
                values[:, place] = _entries(rule, column)[0]
            return values
        features = np.empty(values.shape, np.int32)
        start = 0
        for place, (rule, column) in enumerate(used):
            values[:, place], offsets = _entries(rule, column)
            features[:, place] = start + offsets
            start += len(rule.categories) or 1
        if n_features <= max(_MAX_DENSE_FEATURES, _MAX_DENSE_FEATURES_A_COLUMN * len(used)):
            dense = np.zeros((n_rows, n_features))
            np.put_along_axis(dense, features, values, axis=1)
            return dense
        stored = values != 0
        indptr = np.append(0, np.cumsum(stored.sum(axis=1))).astype(np.int64)
        return Csr(values[stored], features[stored], indptr, (n_rows, n_features))

    def count_unseen(self, table: Any) -> dict[str, int]:
        """For each column that has any, the rows whose category has no feature."""
        used = self._match(as_table(table))
        counts = {
            rule.name: int((rule.places(column) < 0).sum())
            for rule, column in used
            if rule.categories
        }
        return {name: count for name, count in counts.items() if count}

    def summary(self) -> list[tuple[str, str]]:
        """Each column's name, and what is done to it."""
        return [(rule.name, rule.describe()) for rule in self.rules]

    def to_json(self) -> dict[str, Any]:
        """The encoding as JSON values, which `from_json` takes."""
        rules = [asdict(rule) | {"categories": list(rule.categories)} for rule in self.rules]
        return {"columns": rules}

    @classmethod
    def from_json(cls, values: Any) -> Encoding:
        """Rebuild an encoding from untrusted JSON values."""
        try:
            columns = values["columns"]
            if not all(isinstance(column["categories"], list) for column in columns):
                raise TypeError("categories must be a list")
            rules = [Rule(**rule | {"categories": tuple(rule["categories"])}) for rule in columns]
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"The encoding of the columns is damaged: {error!r}.") from None
        encoding = cls(tuple(rules))
        if not encoding.feature_names or len({rule.name for rule in rules}) < len(rules):
            raise ValueError("The encoding of the columns has no features, or repeats a column.")
        return encoding

    def _match(self, table: Table) -> list[tuple[Rule, Column]]:
        # A column with exactly one rule's name must not also stand in for a similar name.
        taken = {rule.name for rule in self.rules}
        used = [(rule, table.column(rule.name)) for rule in self.rules if rule.fill is not None]
        claims = Counter(column.name for _, column in used)
        for rule, column in used:
            if column.name != rule.name and (column.name in taken or claims[column.name] > 1):
                raise ValueError(f"{table.owner} has no column {quote(rule.name)}.")
        return used

    def __str__(self) -> str:
        return "\n".join(f"{quote(name)}: {action}" for name, action in self.summary())

    def __repr__(self) -> str:
        return f"<Encoding: {len(self.rules):,} columns, {len(self.feature_names):,} features>"


def _entries(rule: Rule, column: Column) -> tuple[Array, Array | int]:
    """Each row's value, and which of the rule's features takes it."""
    if not rule.categories:
        return rule.numbers(column), 0
    places = rule.places(column)
    return places >= 0, np.maximum(places, 0)
