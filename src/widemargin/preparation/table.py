"""Named columns, whichever library they came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.core.arrays import Array

from .cells import GAPS, fold, quote, tidy

_TYPED = "biufmM"  # The kinds of dtype that hold numbers, booleans and dates.
_CATEGORICAL_TYPES = ("category", "Categorical", "Enum", "dictionary")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Columns of equal length, and where each row came from."""

    columns: Mapping[str, Array]
    positions: Array
    """The line or row that a message names for each row."""
    categorical: frozenset[str] = frozenset()
    """The columns that were declared to hold categories."""
    source: str | None = None
    """The file that the table was read from."""
    unit: str = "row"
    index_columns: frozenset[str] = frozenset()
    """The columns that hold the index of the data frame that the table was made from."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Array | slice) -> Table:
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return replace(self, columns=columns, positions=self.positions[rows])

    def __repr__(self) -> str:
        return f"<Table: {len(self):,} rows, {len(self.columns):,} columns>"

    @property
    def owner(self) -> str:
        """What a message calls the table."""
        return self.source or "The table"

    def column(self, name: str) -> Column:
        return Column(self, self._finder.match(name))

    @cached_property
    def _finder(self) -> NameFinder:
        return NameFinder(self.names, self.owner)


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table."""

    table: Table
    name: str

    @property
    def cells(self) -> Array:
        return self.table.columns[self.name]

    @cached_property
    def distinct(self) -> tuple[list[str], Array]:
        """The different cells as tidy text, and each row's index in them.

        Text comes in order of appearance. A null of any library becomes "".
        """
        cells, rows = self.cells, None
        if cells.dtype.kind in _TYPED:
            cells, rows = np.unique(cells, return_inverse=True)
            spelled = np.where(np.isnan(cells), "", cells.astype(str)).tolist()
        else:
            spelled = [cell if type(cell) is str else self._spell(cell) for cell in cells.tolist()]
        texts: dict[str, int] = {}
        index = {raw: texts.setdefault(tidy(raw), len(texts)) for raw in dict.fromkeys(spelled)}
        codes = np.fromiter(map(index.__getitem__, spelled), np.intp, len(spelled))
        return list(texts), codes if rows is None else codes[rows]

    def nulls(self) -> Array:
        """Whether each cell is null or blank."""
        if self.cells.dtype.kind in _TYPED:
            return np.isnan(self.cells)
        texts, codes = self.distinct
        return codes == (texts.index("") if "" in texts else -1)

    def _spell(self, cell: Any) -> str:
        if isinstance(cell, bytes):
            return cell.decode(errors="backslashreplace")
        if isinstance(cell, complex | list | tuple | dict | set | np.ndarray):
            raise self.error(
                f"it holds a {type(cell).__name__}, but a cell must be a real number, text, a "
                "boolean or a date. Split the column into plain ones, or leave it out."
            )
        text = str(cell)
        return "" if text in GAPS or text == "NaT" else text

    def error(self, problem: str, row: int | None = None) -> ValueError:
        """An error that names the file, the row if one is at fault, and the column."""
        table = self.table
        place = [table.source] if table.source else []
        if row is not None:
            counting = "" if table.source else " (counting from 0)"
            place.append(f"{table.unit} {table.positions[row]}{counting}")
        where = ", ".join([*place, f"column {quote(self.name)}"])
        return ValueError(f"{where if table.source else where[0].upper() + where[1:]}: {problem}")


class NameFinder:
    """Finds a name, or else the only one that differs in just case, spaces and punctuation."""

    def __init__(self, names: Iterable[str], owner: str) -> None:
        self._names, self._owner = dict.fromkeys(names), owner

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self._names:
            folded.setdefault(fold(name), []).append(name)
        return folded

    def find(self, name: str) -> str | None:
        if (name := tidy(name)) in self._names:
            return name
        similar = self._folded.get(fold(name), []) if fold(name) else []
        return similar[0] if len(similar) == 1 else None

    def match(self, name: str) -> str:
        """As `find`, but a missing column is an error."""
        if (found := self.find(name)) is None:
            raise ValueError(
                f"{self._owner} has no column {quote(name)}. It has {listing(self._names)}."
            )
        return found


def listing(texts: Iterable[str], most: int = 30) -> str:
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quote, texts[:most])) + rest


def check_names(names: Iterable[Any], owner: str) -> list[str]:
    """Tidy names, with blank ones filled in as pandas does."""
    tidied = [tidy(str(name)) or f"Unnamed: {place}" for place, name in enumerate(names)]
    for name, count in Counter(tidied).items():
        if count > 1:
            raise ValueError(f"{owner} has {count} columns named {quote(name)}. Rename them.")
    return tidied


def as_table(data: Any) -> Table:
    """View a frame, a dict of columns, a list of dicts or a 2-D array as a Table."""
    if isinstance(data, Table):
        return data
    named = _named_columns(data)
    names = check_names((name for name, _ in named), "The table")
    columns = {name: as_cells(column) for name, (_, column) in zip(names, named, strict=True)}
    if not columns:
        raise ValueError("The table has no columns.")
    first = columns[names[0]]
    for name, cells in columns.items():
        if cells.ndim != 1:
            raise ValueError(f"Column {quote(name)} must be a flat sequence, with one cell a row.")
        if len(cells) != len(first):
            raise ValueError(
                f"Column {quote(name)} has {len(cells):,} rows, but {quote(names[0])} has "
                f"{len(first):,}. Give every column one cell a row."
            )
    declared = frozenset(
        name
        for name, (_, column) in zip(names, named, strict=True)
        if str(getattr(column, "dtype", getattr(column, "type", ""))).startswith(_CATEGORICAL_TYPES)
    )
    return Table(columns, np.arange(len(first)), declared, index_columns=_index_columns(data))


def _index_columns(data: Any) -> frozenset[str]:
    """pyarrow turns a pandas index into columns, and names them in the schema's metadata."""
    schema = getattr(data, "schema", None) if hasattr(data, "column_names") else None
    metadata = getattr(schema, "pandas_metadata", None)
    # A plain range is described by a dict, and has no column.
    stored = (metadata or {}).get("index_columns", [])
    return frozenset(tidy(name) for name in stored if isinstance(name, str))


def as_cells(column: Any) -> Array:
    """An array of the cells, in which a gap stays a gap and a number stays a number."""
    if isinstance(column, Sequence) or np.isscalar(column) or column is None:
        cells = np.array(column, dtype=object, ndmin=1)
    elif np.ma.isMaskedArray(column):
        cells = np.array(column.tolist(), dtype=object)
    elif hasattr(getattr(column, "type", None), "value_type"):
        # Arrow's own conversion of a dictionary column puts a category in the place of a null.
        cells = np.fromiter(column.to_pylist(), object, len(column))
    else:
        cells = np.atleast_1d(np.asarray(column))
    if cells.dtype == object and set(map(type, cells.flat)) == {float}:
        return cells.astype(np.float64)
    return cells


def _named_columns(data: Any) -> list[tuple[Any, Any]]:
    if hasattr(data, "column_names"):  # pyarrow
        return list(zip(data.column_names, data.columns, strict=True))
    if hasattr(data, "get_columns"):  # polars
        return [(column.name, column) for column in data.get_columns()]
    if hasattr(data, "items") and not hasattr(data, "toarray"):  # pandas, or a dict
        return list(data.items())
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return [(name, [row.get(name) for row in data]) for name in names]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, np.ndarray | list | tuple) and (rows := as_cells(data)).ndim == 2:
        return list(enumerate(rows.T))
    raise TypeError(
        "Expected a table: a pandas, polars or pyarrow one, a dict of columns, a list of dicts or "
        f"a dense 2-D array, not this {type(data).__name__}."
    )
