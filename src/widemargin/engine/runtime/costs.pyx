"""The part of the cost model that Python reads. costs.pxd has the rest, and explains the units."""

# Threads. Measure these on small fits, with two threads or more.

# The work that pays for waking one more thread. Less uses more threads on short jobs, where they
# arrive too late to help.
WAKE_COST = 250_000
# The shareable work that a call does alone before it starts its pool. Small fits never do.
POOL_START_COST = 3_000_000

# Rounds of the solver. Measure these on the fits with a large C.

# A round may take this long, and a further effort for each entry of its block. A longer round saves
# blocks, but refines variables whose gradients the next round will change. In float32 the effort
# starts low, since a long round may be fitting the block's rounding.
ROUND_BASE_COST = 3e7
FULL_EFFORT = 2000.0
FIRST_FLOAT32_EFFORT = 125.0
# Polishing a small problem beyond its tolerance may take this long, which no caller notices.
POLISH_COST = 2e5

# A small problem that takes longer than this is left to the methods for hard ones.
SMALL_PROBLEM_COST = 1e8

# Keeping kernel values. Each threshold is on the cycles that one value takes on AVX2, and is not
# scaled, since what it is weighed against waits for memory. Measure them on wide rows and searches.

# To read a stored value, and to get one from a user's function.
STORED_VALUE_COST = 2.0
CALLED_VALUE_COST = 50.0
# Above this, a block computes one triangle and transposes it.
WORTH_TRANSPOSING_COST = 3
# Above this, reading a cached value is well worth the memory.
WORTH_CACHING_COST = 6
# Above these, it pays to store the whole matrix in float64. Small problems would compute their
# values in float64 anyway, a search would compute them again in float32, and a large matrix takes
# long to move.
WORTH_STORING_SMALL_COST = 3
WORTH_STORING_SEARCH_COST = 4
WORTH_STORING_LARGE_COST = 24
# Kept rows are computed from lists of each feature's rows if that looks this many times cheaper.
LISTING_GAIN = 1.5
# To be given a byte that the process has not used before. That is a tenth of a cycle on bare metal,
# and up to ten in a virtual machine whose host must supply it too.
FRESH_BYTE_COST = 1.0
# To store a run of classes by itself, beyond its values: its jobs are too short to share out well.
STORED_RUN_COST = 3e6
# A fit whose whole matrix would take longer than this first solves a sample, to see how to keep it.
# It solves one more, up to a limit, each time that the matrix would take FORECAST_SPACING_COST.
WORTH_FORECASTING_COST = 3e7
FORECAST_SPACING_COST = 2e8

# Prediction. These choose between two routes that give the same bits. Measure them by timing
# `decision_function` on 1, 10, 100 and 1000 rows, with each route forced in turn.

# To set up a batch, however few its queries.
BATCH_SET_UP_COST = 120_000
# To check and transform one query, on either route.
cdef double QUERY_COST = 100


def target_scale(bint precise):
    """The cycles on this target for vector work that takes one cycle on AVX2."""
    return vector_scale(precise)


def panel_queries(bint precise):
    """The queries in a panel. A batch of fewer does the work of this many."""
    return leaves(precise).width


def batch_query_cost(double length, double values_cost, double n_terms, double n_sums,
                     double scale):
    """One query of a large batch. Its kernel values take `values_cost` on AVX2, and `scale` is
    the `target_scale` to convert that by."""
    cdef double per_entry = 4, terms_per_cycle = 6, per_sum = 3
    cdef double weighing = scale * n_terms / terms_per_cycle + per_sum * n_sums
    return QUERY_COST + per_entry * length + scale * values_cost + weighing


def exact_query_cost(double products_cost, double n_vectors, double n_terms):
    """One query on its own, in float64: its products, their map, and the sums' terms."""
    cdef double per_map = 2.5 * vector_scale(True), per_term = 1.5
    return QUERY_COST + products_cost + per_map * n_vectors + per_term * n_terms


def screened_query_cost(double products_cost, double n_vectors):
    """One query on its own, in float32, where the map and the sum take a cycle a vector on AVX2."""
    return QUERY_COST + products_cost + vector_scale(False) * n_vectors


def screening_pays(double products_cost, double n_vectors):
    """Whether one query's float64 sum takes long enough for a float32 screen to save anything."""
    cdef double per_vector = 4, least_cost = 2000
    return products_cost + per_vector * n_vectors > least_cost


# One query's products with many rows. Each row's entry is loaded for a single term, so these wait
# for the cache and are not scaled. Measure them by timing `Products.multiply`.

def dense_products_cost(double n_rows, double n_features, bint precise):
    """With dense rows, whose offsets count as two more terms."""
    cdef double offset_terms = 2, terms_per_cycle = 3.5 if precise else 7
    return n_rows * (offset_terms + n_features) / terms_per_cycle


def line_cost(double n_rows, bint precise):
    """With sparse rows, for a pass over a line that has a place for every row."""
    cdef double terms_per_cycle = 2.5 if precise else 5
    return n_rows / terms_per_cycle


# With sparse rows, to look up a feature of the query, and for each row that is listed under it.
FEATURE_LOOKUP_COST = 40
POSTING_COST = 2
