"""Whether to store kernel values, cache them, or compute them each time that they are used."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import FeatureGram, Gram
from widemargin.engine.gram.matrices import aligned_matrix, store_mirrored
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .cache import MOST_KEPT_VALUES, CachedGram, Float32Gram
from .pages import Touching
from .stored_grams import SharedGram, StoredGram, places_of

# The shares of the memory for kept values. The rest is for working sets and their factorisations,
# which a stored matrix seldom needs.
_CACHED_SHARE, _STORED_SHARE = 0.75, 0.85
_SMALL_ROWS = 400  # So few are one float64 block, which costs less to keep than to compute twice.


class Use(Enum):
    """What will read the values."""

    FIT = "all the problems of a fit"
    PROBLEM = "one problem, which may be solved several times"
    FOLDS = "the calibration folds of one problem"
    SEARCH = "every fold and every C of a search"


class Storage(Enum):
    AS_IT_IS = "leave the values where they are, or compute them each time"
    CACHE = "keep the float32 rows of the variables that move"
    STORE = "keep the whole matrix in float64"
    STORE_FLOAT32 = "keep the whole matrix in float32"

    @property
    def item_bytes(self) -> int:
        return 8 if self is Storage.STORE else 4


class Forecast(NamedTuple):
    """What samples of a fit's problems suggest."""

    storing_saves: bool
    """Whether the solver would compute more values on demand than storing them takes."""
    float32_serves: bool
    """Whether the likely error bounds of float32 will leave room within `tol`."""


def choose_storage(gram: Gram, use: Use, n_rows: int, memory: float) -> Storage:
    """For the values among `n_rows` rows, in `memory` bytes. A FIT comes here only with a kernel
    that the user gives; `choose_fit_storage` is for the built-in ones."""
    cost = gram.value_cost
    if use is Use.PROBLEM:
        caches = cost > costs.WORTH_CACHING_COST and n_rows > _SMALL_ROWS and gram.allows_float32
        return Storage.CACHE if caches else Storage.AS_IT_IS
    if use is Use.FOLDS:
        stores = n_rows <= _SMALL_ROWS and gram.line_source() is None
    elif gram.is_linear or gram.bytes_to_store(n_rows) > _STORED_SHARE * memory:
        stores = False
    else:
        stores = cost > costs.WORTH_STORING_SEARCH_COST or gram.is_stored
    return Storage.STORE if stores else Storage.AS_IT_IS


def choose_fit_storage(
    gram: Gram, n_rows: int, largest_problem: int, forecast: Callable[[], Forecast]
) -> Storage:
    """For a built-in kernel's values among the rows of all the problems of a fit.

    Memory plays no part, since they can be stored a few classes at a time. The forecast is asked
    for only if the fit is large enough to pay for it.
    """
    cost, is_small = gram.value_cost, largest_problem <= 2 * _SMALL_ROWS
    if gram.uneven:
        return Storage.AS_IT_IS
    if cost * n_rows**2 > costs.WORTH_FORECASTING_COST and cost > costs.WORTH_CACHING_COST:
        storing_saves, float32_serves = forecast()
        if (is_small or storing_saves) and float32_serves:
            return Storage.STORE_FLOAT32
        if storing_saves and cost >= costs.WORTH_STORING_LARGE_COST:
            return Storage.STORE
    # Small problems are solved together only if their lines are cheap or stored.
    needs_lines = n_rows > largest_problem and not gram.cheap_lines
    stores = is_small and (cost > costs.WORTH_STORING_SMALL_COST or needs_lines)
    return Storage.STORE if stores else Storage.AS_IT_IS


def most_stored_rows(storage: Storage, memory: float) -> int:
    return math.isqrt(int(min(_STORED_SHARE * memory / storage.item_bytes, MOST_KEPT_VALUES)))


def planned_gram(gram: Gram, use: Use, rows: Array, memory: float, team: Team) -> Gram:
    """`gram` among the sorted `rows`, kept as `choose_storage` says."""
    storage = choose_storage(gram, use, len(rows), memory)
    if storage is Storage.CACHE:
        assert isinstance(gram, FeatureGram)  # Only a built-in kernel allows float32.
        return CachedGram(gram, rows, int(_CACHED_SHARE * memory / (4 * len(rows))))
    return stored(gram, rows, team) if storage is Storage.STORE else gram


def stored(gram: Gram, rows: Array, team: Team) -> StoredGram:
    """The exact values among these sorted rows, which any number of threads may then read."""
    if isinstance(gram, StoredGram):
        return gram
    matrix = aligned_matrix(len(rows), len(rows), np.float64)
    team.run(Touching(matrix))
    computed = gram.block(rows, matrix, team)
    if isinstance(gram, FeatureGram):
        kept: StoredGram = SharedGram(gram, rows, matrix)
    else:
        kept = StoredGram(matrix, places_of(rows, rows[-1] + 1))
    kept.computed, kept.n_bytes = computed, matrix.nbytes
    return kept


def stored_classes(
    gram: FeatureGram, storage: Storage, rows: Array, edges: list[int], split: int, team: Team
) -> Gram:
    """The values among the sorted `rows` that are needed by problems of two runs each.

    The runs lie between the `edges`. The values within each run are stored, and those between the
    first `split` rows and the rest. No other value of the result may be read.
    """
    precise = storage is Storage.STORE
    matrix = aligned_matrix(len(rows), len(rows), np.float64 if precise else np.float32)
    team.run(Touching(matrix))
    computed = split * (len(rows) - split)
    if split:
        store_mirrored(gram.rows, rows, split, split, matrix, team)
    for start, stop in pairwise(edges):
        computed += gram.block(rows[start:stop], matrix[start:stop, start:stop], team)
    kept = (SharedGram if precise else Float32Gram)(gram, rows, matrix)
    kept.computed, kept.n_bytes = computed, matrix.nbytes
    return kept
