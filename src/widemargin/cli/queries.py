"""A file to predict, in batches of bounded size."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.class_pairs import predicted_labels
from widemargin.formats.libsvm.data import read_queries
from widemargin.formats.tables.clues import is_number, unquote
from widemargin.formats.tables.index import row_labels
from widemargin.formats.tables.options import Precedent
from widemargin.formats.tables.reading import TableFile
from widemargin.model.model import Model
from widemargin.preparation import Table
from widemargin.preparation.kinds import numbers_of

from .data import table_options, wants_table
from .labels import positions_of_numbers

# With many classes, the decision values of a batch outweigh its rows.
_MOST_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Batch:
    model: Model
    """The model that takes these rows."""
    rows: Any
    present: Array
    """Which rows have a target."""
    truth: Array
    """Their targets: numbers for a regression, or else positions among the classes."""

    def parts(self, size: int) -> Iterator["Batch"]:
        before = np.concatenate([[0], np.cumsum(self.present)])
        for start in range(0, len(self.present), size):
            rows = slice(start, min(start + size, len(self.present)))
            truth = self.truth[before[rows.start] : before[rows.stop]]
            yield Batch(self.model, self.rows[rows], self.present[rows], truth)


class QueryFile:
    """Gives at least one batch, and none that is empty."""

    def __init__(self, arguments: Namespace, model: Model) -> None:
        self.arguments, self.model = arguments, model
        self.is_table = model.encoding is not None or wants_table(arguments)
        self.has_header = self.is_table and arguments.header is not False
        self.unseen: Counter[str] = Counter()
        """For each column, the values that are no category of the training data."""
        self.notes: list[str] = []
        """What the reader has decided about the file."""

    def __iter__(self) -> Iterator[Batch]:
        empty = True
        for batch in self._table_batches() if self.is_table else self._libsvm_batches():
            for part in batch.parts(max(1, _MOST_VALUES // len(self.model.intercept))):
                empty = False
                yield part
        if empty:
            raise ValueError(f"{self.arguments.data}: there are no rows in this file.")

    def _libsvm_batches(self) -> Iterator[Batch]:
        arguments, model = self.arguments, self.model
        for queries in read_queries(
            arguments.data,
            model,
            encoding=arguments.encoding,
            skip_rows=arguments.skip_rows,
            index_base=arguments.index_base,
            as_libsvm=False,
        ):
            present = ~np.isnan(queries.targets)
            truth = queries.targets[present]
            if model.task != "regress":
                truth = positions_of_numbers(truth, model)
            yield Batch(queries.model, queries.rows, present, truth)

    def _table_batches(self) -> Iterator[Batch]:
        arguments, model = self.arguments, self.model
        name = arguments.target or model.origin.get("target")
        name = None if name is None else str(name)
        categories = _categories(model, name)
        options = replace(table_options(arguments), precedent=_precedent(model, categories))
        file = TableFile(arguments.data, options)
        wanted = None if model.encoding is None else model.encoding.columns_used
        names = model.feature_names
        for table, target in file.batches(target=name, wanted=wanted, textual=categories):
            self.notes = file.reader.notes
            if target is None and arguments.target is not None:
                raise ValueError(f"{arguments.data} has no column {name!r} for --target.")
            if model.encoding is not None:
                self.unseen.update(model.encoding.count_unseen(table))
                rows: Table | Array = table
            else:
                names = names or _columns_in_order(file, table, model.n_features)
                rows = _plain_numbers(table, names)
            if target is None:
                yield Batch(model, rows, np.zeros(len(table), bool), np.zeros(0, np.intp))
            elif model.task == "regress":
                yield Batch(model, rows, target.present, target.numbers())
            else:
                yield Batch(
                    model, rows, target.present, target.indices(predicted_labels(model.classes))
                )


def _categories(model: Model, target: str | None) -> dict[str, Sequence[str]]:
    """The categories that the model knows in each column, and the classes in the target's."""
    rules = () if model.encoding is None else model.encoding.rules
    known: dict[str, Sequence[str]] = {
        rule.name: rule.categories for rule in rules if rule.categories
    }
    if target is not None and model.classes is not None:
        known[target] = [label for label in model.classes.tolist() if isinstance(label, str)]
    return known


def _precedent(model: Model, categories: dict[str, Sequence[str]]) -> Precedent:
    def recorded(key: str, kind: type) -> Any:
        value = model.origin.get(key)
        return value if isinstance(value, kind) else None

    def would_be_rewritten(text: str) -> bool:
        return unquote(text) != text or ("," in text and is_number(text))

    return Precedent(
        width=recorded("n_columns", int),
        target=recorded("target", str),
        row_numbers=recorded("row_numbers", bool),
        decimal=model.origin["decimal"] if model.origin.get("decimal") in (".", ",") else None,
        separator=recorded("separator", str),
        verbatim=tuple(
            name for name, texts in categories.items() if any(map(would_be_rewritten, texts))
        ),
    )


def _columns_in_order(file: TableFile, table: Table, n_features: int) -> tuple[str, ...]:
    """The columns for a model without names: all of them, or all but the labels of the rows."""
    labels = [name for name in table.names if name in file.reader.index]
    if len(table.names) - len(labels) > n_features:
        labels += [name for name in row_labels(table, file.reader.names) if name not in labels]
    file.leave_out(labels, can_keep=False)
    names = tuple(name for name in table.names if name not in labels)
    if len(names) != n_features:
        raise ValueError(
            f"{table.owner} has {len(names):,} columns of features, but the model takes "
            f"{n_features:,}. If one holds the targets, name it with --target."
        )
    return names


def _plain_numbers(table: Table, names: Sequence[str]) -> Array:
    """The rows for a model that has no encoding."""
    columns = [table.column(name) for name in names]
    rows = np.column_stack([numbers_of(column, "number") for column in columns])
    for row, place in np.argwhere(np.isnan(rows))[:1].tolist():
        problem = "the value is missing, and only a model trained on a table can fill it in."
        raise columns[place].error(problem, row)
    return rows
