"""Sparse rows that need no SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Csr:
    """Compressed sparse rows.

    `data` is float32 or float64, `indices` int32 and `indptr` int64. Within a row, indices
    strictly increase.
    """

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    @classmethod
    def from_dense(cls, dense: Array) -> Csr:
        rows, columns = np.nonzero(dense)
        indptr = np.searchsorted(rows, np.arange(len(dense) + 1)).astype(np.int64)
        return cls(
            dense[rows, columns], columns.astype(np.int32), indptr, (len(dense), dense.shape[1])
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array | slice) -> Csr:
        starts, stops = self.indptr[:-1][rows], self.indptr[1:][rows]
        lengths = stops - starts
        indptr = np.zeros(len(starts) + 1, np.int64)
        np.cumsum(lengths, out=indptr[1:])
        entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        return Csr(self.data[entries], self.indices[entries], indptr, (len(starts), self.shape[1]))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def astype(self, dtype: type, copy: bool = False) -> Csr:
        return Csr(self.data.astype(dtype, copy=copy), self.indices, self.indptr, self.shape)

    def entry_rows(self) -> Array:
        """The row of each stored entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def toarray(self) -> Array:
        dense = np.zeros(self.shape, self.dtype)
        dense[self.entry_rows(), self.indices] = self.data
        return dense


Matrix: TypeAlias = Array | Csr


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if isinstance(matrix, Csr) else matrix


def pad_columns(matrix: Matrix, width: int) -> Matrix:
    """The matrix with columns of zeros added, up to `width`."""
    if isinstance(matrix, Csr):
        return replace(matrix, shape=(len(matrix), width))
    return np.pad(matrix, ((0, 0), (0, width - matrix.shape[1])))


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """One above another: sparse if any is."""
    if len(matrices) == 1:
        return matrices[0]
    if not any(isinstance(matrix, Csr) for matrix in matrices):
        return np.concatenate(matrices)  # type: ignore[arg-type]
    parts = [part if isinstance(part, Csr) else Csr.from_dense(part) for part in matrices]
    lengths = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)])
    return Csr(
        np.concatenate([part.data for part in parts]),
        np.concatenate([part.indices for part in parts]),
        np.cumsum(lengths, dtype=np.int64),
        (len(lengths) - 1, parts[0].shape[1]),
    )
