"""Whether to store kernel values, cache them, or compute them each time that they are used."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum

from widemargin.core.arrays import Array
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .cache import CachedGram
from .grams import FeatureGram, Gram

_MEMORY_SHARE = 0.75  # for kept values. The rest is for working sets and their factorisations.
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


def choose_storage(
    gram: Gram,
    use: Use,
    n_rows: int,
    memory: float,
    largest_problem: int = 0,
    mostly_support: Callable[[], bool] = bool,
) -> Storage:
    """For the values among `n_rows` rows, in `memory` bytes. A FIT also gives the rows of its
    largest problem, and a probe of whether most rows will be support vectors. The default probe,
    `bool()`, says no."""
    cost = gram.value_cost
    if use is Use.PROBLEM:
        caches = cost > costs.WORTH_CACHING_COST and n_rows > _SMALL_ROWS and gram.allows_float32
        return Storage.CACHE if caches else Storage.AS_IT_IS
    if use is Use.FOLDS:
        stores = n_rows <= _SMALL_ROWS and gram.line_source() is None
    elif gram.is_linear or gram.bytes_to_store(n_rows) > _MEMORY_SHARE * memory:
        stores = False
    elif use is Use.SEARCH:
        stores = cost > costs.WORTH_STORING_SEARCH_COST or gram.is_stored
    elif largest_problem <= 2 * _SMALL_ROWS:
        # A float32 matrix gives no lines until it is widened.
        stores = cost > costs.WORTH_STORING_SMALL_COST or gram.is_stored
    else:
        # The probe would call a user's function on values that the fit then asks for again.
        stores = cost >= costs.WORTH_STORING_LARGE_COST and gram.is_built_in and mostly_support()
    return Storage.STORE if stores else Storage.AS_IT_IS


def planned_gram(
    gram: Gram,
    use: Use,
    rows: Array,
    memory: float,
    team: Team,
    largest_problem: int = 0,
    mostly_support: Callable[[], bool] = bool,
) -> Gram:
    """`gram` among the sorted `rows`, kept as `choose_storage` says."""
    storage = choose_storage(gram, use, len(rows), memory, largest_problem, mostly_support)
    if storage is Storage.CACHE:
        assert isinstance(gram, FeatureGram)  # Only a built-in kernel allows float32.
        return CachedGram(gram, rows, int(_MEMORY_SHARE * memory / (4 * len(rows))))
    return gram.stored(rows, team) if storage is Storage.STORE else gram
