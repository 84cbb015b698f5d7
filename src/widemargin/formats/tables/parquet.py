"""Tables in Parquet: one file, or a folder of parts as Dask and Spark write."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Generator, Iterator
from dataclasses import replace
from typing import Any

from widemargin.core.extras import require
from widemargin.preparation import Table, as_table
from widemargin.preparation.cells import quote
from widemargin.preparation.table import check_names

from .text import batch_size

# What pandas and Dask call an index without a name. These outlive the metadata in a copied file.
_NAMELESS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def parts_in(folder: str) -> Generator[tuple[Any, str], None, None]:
    """Each Parquet file of a folder, open, and its path. part.9 comes before part.10."""
    # The writers mark their own records, such as _SUCCESS and _metadata, with a first letter.
    names = [name for name in os.listdir(folder) if not name.startswith(("_", "."))]
    for name in names:
        if not name.lower().endswith((".parquet", ".pq")):
            raise ValueError(
                f"{folder} is a folder, and holds {quote(name)}. A folder is read only if it holds "
                "just Parquet files. Name one file, or save the table without partitions."
            )
    if not names:
        raise ValueError(f"{folder} is a folder without Parquet files. Name a file.")
    for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)):
        path = os.path.join(folder, name)
        with open(path, "rb") as file:
            yield file, path


class ParquetReader:
    """Reads the column names at once, and the rows in batches. It takes each open part in turn."""

    def __init__(self, parts: Iterator[tuple[Any, str]], source: str) -> None:
        self._parts, self._source = parts, source
        self._errors = (require("pyarrow", "tables").ArrowException, OSError, UnicodeDecodeError)
        self._fields = self._open(*next(parts))
        self.names = check_names(self._fields, source)
        declared = self._declared_index()
        self.index = [
            name
            for name, field in zip(self.names, self._fields, strict=True)
            if field in declared or _NAMELESS_INDEX.fullmatch(field)
        ]
        """The columns that hold the index of the data frame that was saved."""
        self.notes: list[str] = []
        """What was decided about the file, in sentences for the user."""

    def batches(
        self, ignored: set[str], target: str | None, textual: Collection[str], keep_blank: bool
    ) -> Iterator[Table]:
        kept = [place for place, name in enumerate(self.names) if name not in ignored]
        start = 1
        for batch in self._record_batches():
            table = as_table({self.names[place]: batch.column(place) for place in kept})
            yield replace(table, positions=start + table.positions, source=self._source)
            start += len(table)

    def close(self) -> None:
        self._file.close()

    def _open(self, file: Any, path: str) -> list[str]:
        """Go on to this part, and return the names of its columns."""
        self._path = path
        try:
            self._file = require("pyarrow.parquet", "tables").ParquetFile(
                file, buffer_size=2**16, pre_buffer=False
            )
            return list(self._file.schema_arrow.names)
        except self._errors as error:
            raise self._unreadable(error) from None

    def _declared_index(self) -> list[Any]:
        """The fields that pandas' metadata lists. A range of numbers is described, not stored."""
        try:
            metadata = self._file.schema_arrow.pandas_metadata or {}
            return list(metadata.get("index_columns", ()))
        except (ValueError, TypeError, AttributeError) as error:
            raise self._unreadable(error) from None

    def _record_batches(self) -> Iterator[Any]:
        while True:
            try:
                yield from self._file.iter_batches(batch_size(self.names), use_threads=False)
            except self._errors as error:
                raise self._unreadable(error) from None
            if (part := next(self._parts, None)) is None:
                return
            self.close()
            if self._open(*part) != self._fields:
                raise ValueError(
                    f"{self._path} has other columns than the files before it in its folder. "
                    "Move it elsewhere, or name one file."
                )

    def _unreadable(self, error: Exception) -> ValueError:
        return ValueError(f"{self._path} cannot be read as Parquet: {str(error).strip()!r}")
