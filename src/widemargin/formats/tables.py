"""Tables from CSV, TSV and Parquet files, gzipped or not."""

from __future__ import annotations

import gzip
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..extras import require
from ..preparation import Table, Target, as_table
from ..preparation.table import Column, NameFinder, check_names
from .atomic import FilePath
from .tables_text import TableOptions, TextReader, batch_size

__all__ = ["TableOptions", "is_table", "read_batches", "read_table"]

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".parquet", ".pq")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_PARQUET_MAGIC = b"PAR1\x15"  # A Thrift field follows, so a column may be named PAR1.
_ARCHIVE_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"BZh91AY", b"\xfd7zXZ", b"(\xb5/\xfd")
_DEFAULTS = TableOptions()


def is_table(path: FilePath) -> bool:
    """Whether the file is named as a table is."""
    name = os.fspath(path).lower().removesuffix(".gz")
    return name.endswith(_TABLE_SUFFIXES + _SPREADSHEET_SUFFIXES)


def read_table(
    path: FilePath,
    options: TableOptions = _DEFAULTS,
    *,
    target: str | int | None = None,
    ignore: Iterable[str] = (),
    categorical: Iterable[str] = (),
) -> tuple[Table, Target | None]:
    """A file's feature columns, and its target column: a name, or -1 for the last one kept."""
    source = os.fspath(path)
    batches = list(_read(source, options, target, list(ignore), None, training=True))
    first, target_name = batches[0]
    whole = replace(
        first,
        columns={
            name: _join([batch.columns[name] for batch, _ in batches]) for name in first.names
        },
        positions=np.concatenate([batch.positions for batch, _ in batches]),
        categorical=first.categorical | {first.column(name).name for name in categorical},
    )
    table, targets = _split(whole, target_name)
    if targets is not None and not targets.present.any():
        raise targets.column.error("no row has a target. Fill it in, or choose another --target.")
    return table, targets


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
    for batch, target_name in _read(os.fspath(path), options, target, [], wanted, training=False):
        yield _split(batch, target_name)


def _read(
    source: str,
    options: TableOptions,
    target: str | int | None,
    ignore: list[str],
    wanted: Sequence[str] | None,
    training: bool,
) -> Iterator[tuple[Table, str | None]]:
    """Each batch, with the file's own name for the target column."""
    n_rows = 0
    try:
        # The parsers get an open file and never its name, which they might take for a URL.
        with ExitStack() as stack:
            file: Any = stack.enter_context(open(source, "rb"))
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.open(file))
            reader = _reader_for(file, source, options)
            stack.callback(reader.close)
            finder = NameFinder(reader.names, source)
            ignored = {finder.match(name) for name in ignore}
            if isinstance(target, int):
                target = ([name for name in reader.names if name not in ignored] or reader.names)[
                    target
                ]
            elif target is not None:
                target = finder.match(target) if training else finder.find(target)
            ignored -= {target}
            if wanted and None not in (found := set(map(finder.find, wanted))):
                ignored = set(reader.names) - {*found, target}
            # Among unlabelled rows, one of nothing but gaps is still owed its prediction.
            for batch in reader.batches(ignored, target, not training and target is None):
                n_rows += len(batch)
                yield batch, target
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{source} is a damaged gzip file ({error}). Copy it again.") from None
    if not n_rows:
        raise ValueError(f"{source} has column names, but no rows.")


def _reader_for(file: Any, source: str, options: TableOptions) -> _ParquetReader | TextReader:
    start = file.peek(8)
    if start.startswith(_ARCHIVE_MAGICS):
        raise ValueError(f"{source} is a spreadsheet or an archive. Save or unpack it as CSV.")
    if start.startswith(_PARQUET_MAGIC):
        return _ParquetReader(file, source)
    return TextReader(file, source, options)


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


class _ParquetReader:
    def __init__(self, file: Any, source: str) -> None:
        self._source = source
        self._errors = (require("pyarrow", "tables").ArrowException, OSError, UnicodeDecodeError)
        try:
            self._file = require("pyarrow.parquet", "tables").ParquetFile(
                file, buffer_size=2**16, pre_buffer=False
            )
            fields = self._file.schema_arrow.names
        except self._errors as error:
            raise self._unreadable(error) from None
        # pandas stores its row labels after the columns.
        while len(fields) > 1 and fields[-1].startswith("__index_level_"):
            fields.pop()
        self.names = check_names(fields, source)

    def batches(self, ignored: set[str], target: str | None, keep_blank: bool) -> Iterator[Table]:
        kept = [place for place, name in enumerate(self.names) if name not in ignored]
        size = batch_size(self.names)
        start = 1
        try:
            for batch in self._file.iter_batches(size, use_threads=False):
                table = as_table({self.names[place]: batch.column(place) for place in kept})
                yield replace(table, positions=start + table.positions, source=self._source)
                start += len(table)
        except self._errors as error:
            raise self._unreadable(error) from None

    def close(self) -> None:
        self._file.close()

    def _unreadable(self, error: Exception) -> ValueError:
        return ValueError(f"{self._source} cannot be read as Parquet: {str(error).strip()!r}")
