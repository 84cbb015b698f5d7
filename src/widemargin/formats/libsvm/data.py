"""LIBSVM data files, as rows to train on and as queries for a model."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.atomic import FilePath
from widemargin.core.kernels import Reduction
from widemargin.core.limits import MAX_CLASSES
from widemargin.formats.arff import check_not_arff
from widemargin.model.model import Model

from .index_base import BaseFinder, base_in_comment
from .layout import widened
from .text import Chunk, LibsvmError, Source, open_text, read_chunks, read_line, stack

_PAIR = re.compile(r"(?:^|\s)\d+:")


class NotLibsvmError(LibsvmError):
    """The first row is malformed and has no index:value pair, so the file may be a table."""


@dataclass(frozen=True, eq=False)
class LibsvmData:
    rows: Matrix
    targets: Array
    """In float64, and NaN for a row without one."""
    index_base: int
    """The file's index for column 0."""
    spellings: dict[float, str]
    """How each target is first spelled. It stops short where they are too many to be classes."""


@dataclass(frozen=True, eq=False)
class Queries:
    """Rows of a file, with the model that reads them as LIBSVM would."""

    model: Model
    rows: Matrix
    targets: Array


def read_libsvm(
    path: FilePath,
    *,
    encoding: str = "utf-8",
    skip_rows: int = 0,
    needs_targets: bool = True,
    precomputed: bool = False,
    index_base: int | None = None,
) -> LibsvmData:
    """Read a whole file. Indices start at 1, unless it uses 0 or says so, or `index_base` does.

    In a precomputed kernel's file, column 0 holds each row's serial number s, and column s holds
    the kernel's values against that row.
    """
    chunks = []
    spellings: dict[float, str] = {}
    file = _DataFile(path, encoding, skip_rows)
    for chunk, source in file:
        chunks.append(chunk)
        if index_base == 1:
            chunk.refuse(
                _count_in_row(chunk, chunk.pairs.indices == 0) > 0,
                "index 0 is used, which does not fit --index-base 1. Pass --index-base 0.",
            )
        targets = chunk.leading[:, 0]
        if needs_targets:
            chunk.refuse(np.isnan(targets), "this row has no label. Put one before its features.")
        if needs_targets and len(spellings) <= MAX_CLASSES:
            values, first = np.unique(targets, return_index=True)
            new = first[~np.isin(values, list(spellings))][: MAX_CLASSES + 1]
            words = source.first_words(chunk.lines[new])
            spellings.update(zip(targets[new].tolist(), words, strict=True))
    if not any(len(chunk.pairs.data) for chunk in chunks):
        raise LibsvmError(path, None, "no row has a feature. Write them as index:value.")
    if precomputed:
        _check_kernel_rows(chunks)
    declared = file.stated_base if index_base is None else index_base
    rows, base = stack(chunks, 1 if declared is None else declared)
    return LibsvmData(rows, np.concatenate([c.leading[:, 0] for c in chunks]), base, spellings)


def kernel_block(data: LibsvmData) -> tuple[Array, Array]:
    """The square kernel matrix of a precomputed file, and each row's serial number from 0."""
    rows = data.rows.toarray() if isinstance(data.rows, Csr) else data.rows
    serials = rows[:, 0].astype(np.intp)
    return rows.take(serials, axis=1), serials - 1


def read_queries(
    path: FilePath,
    model: Model,
    *,
    encoding: str = "utf-8",
    skip_rows: int = 0,
    index_base: int | None = None,
    as_libsvm: bool = True,
) -> Iterator[Queries]:
    """Read a file in chunks for `model`, whose first feature has the index `index_base`.

    Without that, an index means what it did in the training file if `as_libsvm`. Otherwise, and
    if the model had no such file, this one's comment and indices are consulted too.

    Features that a row lacks are zero. Features that the model lacks are zero in its support
    vectors, so they count only in a kernel of the distance.
    """
    precomputed = model.kernel.name == "precomputed"
    recorded = model.origin.get("index_base")
    recorded = int(recorded) if recorded in (0, 1) else None
    known_base = recorded if index_base is None and as_libsvm else index_base
    wider = None
    warned = False
    file = _DataFile(path, encoding, skip_rows)
    for chunk, base in _with_base(file, model, 1 if precomputed else known_base, recorded):
        stop = base + model.n_features
        rows, targets = chunk.columns(base, stop), chunk.leading[:, 0]
        if precomputed:
            _require_indices(chunk, 1, stop)
            yield Queries(model, rows.toarray(), targets)
            continue
        if base == 1 and not warned and not chunk.pairs.indices.all():
            warnings.warn(
                f"{chunk.path} uses index 0, but the model's features start at 1, so it counts as "
                "a new feature. If it is the model's first, pass --index-base 0 to "
                "'widemargin predict'.",
                stacklevel=2,
            )
            warned = True
        extra = (chunk.pairs.indices < base) | (chunk.pairs.indices >= stop)
        if model.kernel.spec.reduction is Reduction.DISTANCE and extra.any():
            # They add only their squared norm to |x - z|^2, so one feature stands for them all.
            wider = wider or widened(model, model.n_features + 1)
            # The cap keeps the norm finite, and its square too if the kernel has a scale of its
            # own. Such a kernel is 0 long before the cap.
            largest = 1e303 if model.kernel.spec.scale_free else 1e100
            yield Queries(wider, _with_norm_of(extra, chunk, rows, largest), targets)
        else:
            yield Queries(model, rows, targets)


@dataclass
class _DataFile:
    """Gives the chunks of a file, of which there is at least one."""

    path: FilePath
    encoding: str
    skip_rows: int
    stated_base: int | None = None
    """What a comment above the rows says. It is known once the first chunk has been given."""

    def __iter__(self) -> Iterator[tuple[Chunk, Source]]:
        path, number, empty = self.path, 1, True
        with open_text(path, self.encoding) as file:
            while line := read_line(file, path, number):
                if number > self.skip_rows and line.partition("#")[0].strip(" \t\n"):
                    break
                if self.stated_base is None:
                    self.stated_base = base_in_comment(line)
                number += 1
            if line.lstrip().startswith(("%", "@")):
                # The parser refuses this line in any case, so the lines below it can be used up.
                below = iter(lambda: read_line(file, path, number), "")
                check_not_arff(chain([line], below), os.fspath(path))
            try:
                for item in read_chunks(file, path, first_line=number, begun=line):
                    empty = False
                    yield item
            except LibsvmError as error:
                if error.line == number and not _PAIR.search(line):
                    raise NotLibsvmError(*error.args) from None
                raise
        if empty:
            raise LibsvmError(path, None, "there are no rows in this file.")


def _with_base(
    file: _DataFile, model: Model, known: int | None, recorded: int | None
) -> Iterator[tuple[Chunk, int]]:
    """Each chunk, with the index that stands for the model's first feature."""
    chunks = (chunk for chunk, _ in file)
    if known is not None:
        return ((chunk, known) for chunk in chunks)
    first = next(chunks)
    return BaseFinder(model, recorded, file.stated_base).settle(chain([first], chunks))


def _count_in_row(chunk: Chunk, entries: Array) -> Array:
    return np.bincount(chunk.pairs.entry_rows()[entries], minlength=len(chunk))


def _require_indices(chunk: Chunk, start: int, stop: int) -> None:
    wanted = (chunk.pairs.indices >= start) & (chunk.pairs.indices < stop)
    chunk.refuse(
        _count_in_row(chunk, wanted) < stop - start,
        f"a row of a precomputed kernel needs every index from {start} to {stop - 1}, zeros "
        "included. Index 0 holds the row's serial number.",
    )


def _check_kernel_rows(chunks: list[Chunk]) -> None:
    stop = max(2, *(chunk.pairs.shape[1] for chunk in chunks))
    for chunk in chunks:
        _require_indices(chunk, 0, stop)
        serials = chunk.pairs.data[::stop]
        chunk.refuse(
            (serials < 1) | (serials >= stop) | (serials % 1 != 0),
            f"the serial number at index 0 must be a whole number from 1 to {stop - 1}.",
        )


def _with_norm_of(extra: Array, chunk: Chunk, rows: Csr, largest: float) -> Csr:
    norms = np.zeros(len(chunk))
    # hypot forms no square, so it suits any magnitude.
    entries = np.minimum(np.abs(chunk.pairs.data[extra]), largest)
    np.hypot.at(norms, chunk.pairs.entry_rows()[extra], entries)
    n_rows, width = rows.shape
    return Csr(
        np.insert(rows.data, rows.indptr[1:], norms),
        np.insert(rows.indices, rows.indptr[1:], width),
        rows.indptr + np.arange(n_rows + 1),
        (n_rows, width + 1),
    )
