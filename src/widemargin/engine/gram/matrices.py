"""Computes kernel values into matrices."""

from __future__ import annotations

import math

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .packs import Pack, value_cost
from .tiles import Storing

STRIP_COLUMNS = 128
"""The float32 rows of an `aligned_matrix` are padded to whole strips of so many columns."""

_PACK_ENTRIES = 2**19  # About so many entries of a pack stay in cache.
# Every pack has the other rows transposed again, which for long rows costs more than fetching the
# pack from memory. So a pack of those may have this many times the entries.
_LONG_ROW, _LONG_PACK_FACTOR = 64, 16
_MOST_PACK_ROWS, _TILE_ROWS = 8192, 48
_LEAST_COLUMNS_TO_SORT = 1000


def aligned_matrix(n_rows: int, n_columns: int, dtype: type) -> Array:
    """Uninitialised, with each row starting on a cache line and padded to whole panels."""
    item = np.dtype(dtype).itemsize
    # The stride is an odd multiple of 512 bytes, which spreads a column over the cache.
    stride = (-(-n_columns * item // 512) | 1) * 512
    memory = np.empty(n_rows * stride + 64, np.uint8)
    return np.ndarray((n_rows, n_columns), dtype, memory, -memory.ctypes.data % 64, (stride, item))


def slabs(rows: Rows, count: int) -> list[slice]:
    """The runs of `count` rows that are packed at a time."""
    fitting = int(_PACK_ENTRIES / (rows.mean_length + 1))
    if rows.mean_length > _LONG_ROW:
        most = max(_TILE_ROWS, _LONG_PACK_FACTOR * fitting)
    else:
        most = min(fitting, _MOST_PACK_ROWS)
    if count <= most:
        return [slice(0, most)] if count else []
    # The runs are of like size, and of whole tiles.
    size = math.ceil(count / math.ceil(count / most) / _TILE_ROWS) * _TILE_ROWS
    return [slice(start, start + size) for start in range(0, count, size)]


def packing_order(rows: Rows, index: Array, n_columns: int) -> Array | slice:
    """Among sparse rows of one length, the CPU foresees where each ends. With few columns, the sort
    would cost more than that saves."""
    if rows.sparse and n_columns > _LEAST_COLUMNS_TO_SORT:
        # NumPy sorts 16-bit numbers in linear time. Rows need only be grouped, so they may wrap.
        return rows.lengths(index).astype(np.uint16).argsort(kind="stable")
    return slice(None)


def store(
    rows: Rows,
    index: Array,
    others: Rows,
    columns: Array,
    out: Array,
    team: Team,
    places: Array | None = None,
) -> None:
    """out[i, j], or out[places[i], j], = k(row index[i], other row columns[j])."""
    places = np.arange(len(index)) if places is None else places
    order = packing_order(rows, index, len(columns))
    index, places = index[order], places[order]
    for part in slabs(rows, len(index)):
        pack = Pack(rows, index[part], out.dtype == np.float64, team)
        team.run(Storing(pack, places[part], others, columns, out))


def store_square(rows: Rows, index: Array, out: Array, team: Team) -> int:
    """Write the values among the rows `index` into the corner of `out`. Counts those computed."""
    if value_cost(rows, out.dtype == np.float64) < costs.WORTH_TRANSPOSING_COST:
        store(rows, index, rows, index, out, team)
        return len(index) ** 2
    store_mirrored(rows, index, 0, len(index), out, team)
    return len(index) ** 2 // 2


def store_mirrored(
    rows: Rows, index: Array, first: int, n_columns: int, out: Array, team: Team
) -> None:
    """Of the square among the rows `index`, compute the part below the diagonal that lies in the
    rows from `first` on and the leading `n_columns`. Write it on both sides of the diagonal."""
    places = np.arange(first, len(index))
    for part in slabs(rows, len(places)):
        pack = Pack(rows, index[first:][part], out.dtype == np.float64, team)
        columns = index[: min(first + part.stop, n_columns)]
        team.run(Storing(pack, places[part], rows, columns, out, first + part.start))
