"""Sparse rows that need no SciPy."""

from __future__ import annotations

from dataclasses import dataclass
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
