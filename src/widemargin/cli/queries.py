"""A file to predict, in batches of bounded size."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..formats.libsvm_data import read_queries
from ..formats.tables import TableOptions, read_batches
from ..model import Model
from ..preparation import Table
from ..preparation.kinds import numbers_of
from ..voting import predicted_labels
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
        options = _as_in_training(table_options(arguments), model)
        wanted = None if model.encoding is None else model.encoding.columns_used
        for table, target in read_batches(arguments.data, options, target=name, wanted=wanted):
            if target is None and arguments.target is not None:
                raise ValueError(f"{arguments.data} has no column {name!r} for --target.")
            if model.encoding is not None:
                self.unseen.update(model.encoding.count_unseen(table))
            rows = table if model.encoding is not None else _plain_numbers(table, model)
            if target is None:
                yield Batch(model, rows, np.zeros(len(table), bool), np.zeros(0, np.intp))
            elif model.task == "regress":
                yield Batch(model, rows, target.present, target.numbers())
            else:
                yield Batch(
                    model, rows, target.present, target.indices(predicted_labels(model.classes))
                )


def _as_in_training(options: TableOptions, model: Model) -> TableOptions:
    """With the training file's decimal mark, and its column numbers where the target is gone."""
    origin = model.origin
    width = origin.get("n_columns")
    gap = (width, str(origin.get("target"))) if isinstance(width, int) else None
    return replace(options, decimal=options.decimal or origin.get("decimal"), numbering=gap)


def _plain_numbers(table: Table, model: Model) -> Array:
    """The rows for a model that has no encoding: by name if it has names, or else in order."""
    columns = [table.column(name) for name in model.feature_names or table.names]
    if len(columns) != model.n_features:
        raise ValueError(
            f"{table.owner} has {len(columns):,} columns of features, but the model takes "
            f"{model.n_features:,}. If one holds the targets, name it with --target."
        )
    rows = np.column_stack([numbers_of(column, "number") for column in columns])
    for row, place in np.argwhere(np.isnan(rows))[:1].tolist():
        problem = "the value is missing, and only a model trained on a table can fill it in."
        raise columns[place].error(problem, row)
    return rows
