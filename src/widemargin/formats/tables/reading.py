"""Tables from CSV, TSV and Parquet files, gzipped or not."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.atomic import FilePath
from widemargin.preparation import Table, Target
from widemargin.preparation.table import Column, NameFinder

from .index import leave_out_note, row_labels
from .options import TableOptions
from .parquet import ParquetReader, parts_in
from .text import TextReader

__all__ = ["TableFile", "TableOptions", "is_table", "read_batches", "read_table"]

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".parquet", ".pq")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_PARQUET_MAGIC = b"PAR1\x15"  # A Thrift field follows, so a column may be named PAR1.
_ARCHIVE_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"BZh91AY", b"\xfd7zXZ", b"(\xb5/\xfd")
_DEFAULTS = TableOptions()


def is_table(path: FilePath) -> bool:
    """Whether the file is named as a table is, or is a folder, as Parquet in parts is."""
    name = os.fspath(path).lower().removesuffix(".gz")
    return name.endswith(_TABLE_SUFFIXES + _SPREADSHEET_SUFFIXES) or os.path.isdir(path)


def read_table(
    path: FilePath,
    options: TableOptions = _DEFAULTS,
    *,
    target: str | int | None = None,
    ignore: Iterable[str] = (),
    categorical: Iterable[str] = (),
    keep: Iterable[str] = (),
) -> tuple[Table, Target | None]:
    """A file's feature columns, and its target column: a name, or -1 for the last one kept.

    Columns that only label the rows are left out, unless `keep` or `categorical` names them.
    """
    file = TableFile(path, options)
    return file.read(target=target, ignore=ignore, categorical=categorical, keep=keep)


def read_batches(
    path: FilePath,
    options: TableOptions = _DEFAULTS,
    *,
    target: str | None = None,
    wanted: Sequence[str] | None = None,
) -> Iterator[tuple[Table, Target | None]]:
    """As `read_table`, some rows at a time. The file need not have the target column.

    If it has all the `wanted` columns, its others are not read.
    """
    return TableFile(path, options).batches(target=target, wanted=wanted)


class TableFile:
    """A table to read once. `reader` then tells how it was read."""

    reader: ParquetReader | TextReader

    def __init__(self, path: FilePath, options: TableOptions = _DEFAULTS) -> None:
        self.source, self._options = os.fspath(path), options
        self.left_out: list[str] = []
        """The columns that were left out because they only label the rows."""

    def read(
        self,
        *,
        target: str | int | None = None,
        ignore: Iterable[str] = (),
        categorical: Iterable[str] = (),
        keep: Iterable[str] = (),
        has_classes: bool = False,
    ) -> tuple[Table, Target | None]:
        """As `read_table`. With `has_classes`, the target is known not to be a quantity."""
        with self._open() as reader:
            finder = NameFinder(reader.names, self.source)
            ignored, declared = set(map(finder.match, ignore)), set(map(finder.match, categorical))
            kept = declared | set(map(finder.match, keep))
            if isinstance(target, int):
                choices = [name for name in reader.names if name not in {*ignored, *reader.index}]
                target = (choices or reader.names)[target]
            elif target is not None:
                target = finder.match(target)
            index = [name for name in reader.index if name not in {*ignored, *kept, target}]
            ignored = {*ignored, *index} - {target}
            textual = declared | ({target} if has_classes and target is not None else set())
            batches = list(self._batches(ignored, target, textual, keep_blank=False))
        first = batches[0]
        whole = replace(
            first,
            columns={name: _join([part.columns[name] for part in batches]) for name in first.names},
            positions=np.concatenate([batch.positions for batch in batches]),
            categorical=first.categorical | declared,
        )
        table, targets = _split(whole, target)
        if targets is not None and not targets.present.any():
            problem = "no row has a target. Fill it in, or choose another --target."
            raise targets.column.error(problem)
        labels = [name for name in row_labels(table, reader.names) if name not in kept]
        # Row numbers that are the only feature were meant as one, such as the step of a series.
        if len(labels) == len(table.names):
            labels = []
        self.leave_out(index + labels)
        features = {name: cells for name, cells in table.columns.items() if name not in labels}
        return replace(table, columns=features), targets

    def batches(
        self,
        *,
        target: str | None = None,
        wanted: Sequence[str] | None = None,
        textual: Iterable[str] = (),
    ) -> Iterator[tuple[Table, Target | None]]:
        """As `read_batches`. The `textual` columns are known to hold categories."""
        with self._open() as reader:
            finder = NameFinder(reader.names, self.source)
            target = None if target is None else finder.find(target)
            ignored = set()
            if wanted and None not in (found := set(map(finder.find, wanted))):
                ignored = set(reader.names) - {*found, target}
            textual = set(filter(None, map(finder.find, textual)))
            # Among unlabelled rows, one of nothing but gaps is still owed its prediction.
            for batch in self._batches(ignored, target, textual, keep_blank=target is None):
                yield _split(batch, target)

    def leave_out(self, names: list[str], can_keep: bool = True) -> None:
        """Record that these columns are taken for labels of the rows."""
        self.left_out += names
        self.reader.notes += [
            leave_out_note(name, name in self.reader.index, can_keep) for name in names
        ]

    def _batches(
        self, ignored: set[str], target: str | None, textual: set[str], keep_blank: bool
    ) -> Iterator[Table]:
        n_rows = 0
        for batch in self.reader.batches(ignored, target, textual, keep_blank):
            n_rows += len(batch)
            yield batch
        if not n_rows:
            raise ValueError(f"{self.source} has column names, but no rows.")

    @contextmanager
    def _open(self) -> Iterator[ParquetReader | TextReader]:
        try:
            with ExitStack() as stack:
                self.reader = stack.enter_context(closing(self._new_reader(stack)))
                yield self.reader
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            problem = f"is a damaged gzip file ({error}). Copy it again."
            raise ValueError(f"{self.source} {problem}") from None

    def _new_reader(self, stack: ExitStack) -> ParquetReader | TextReader:
        # The parsers get an open file and never its name, which they might take for a URL.
        source = self.source
        if os.path.isdir(source):
            return ParquetReader(stack.enter_context(closing(parts_in(source))), source)
        file: Any = stack.enter_context(open(source, "rb"))  # noqa: SIM115
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))  # noqa: SIM115
        start = file.peek(8)
        if start.startswith(_ARCHIVE_MAGICS):
            raise ValueError(f"{source} is a spreadsheet or an archive. Save or unpack it as CSV.")
        if start.startswith(_PARQUET_MAGIC):
            return ParquetReader(iter([(file, source)]), source)
        return TextReader(file, source, self._options)


def _join(parts: list[Array]) -> Array:
    alike = len({part.dtype for part in parts}) == 1
    numeric = all(part.dtype.kind in "fiu" for part in parts)
    return np.concatenate(parts, dtype=None if alike or numeric else object)


def _split(table: Table, target: str | None) -> tuple[Table, Target | None]:
    if target is None:
        return table, None
    features = dict(table.columns)
    targets = replace(table, columns={target: features.pop(target)})
    return replace(table, columns=features), Target(Column(targets, target))
