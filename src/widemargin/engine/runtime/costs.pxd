# The cost model: how many CPU cycles each piece of work takes, and what is worth how many.
#
# Costs come from sizes and never from the clock, so a fit is repeatable. They choose between ways
# that are all correct, so an estimate that is off by half loses a little time and nothing else.
# Those that compiled code reads are inline here, and those that Python reads are in costs.pyx.
#
# Every number is for one AVX2 core. `vector_scale` converts the work that the leaves do to the
# target in use. Scalar loops, and passes that wait for memory, cost the same on every target.
#
# To measure an estimate again, time the code that it names at two or three sizes, on one thread
# with WIDEMARGIN_SIMD=avx2, multiply by the clock rate, and fit the terms. To measure a threshold
# again, halve it and double it, and compare the cases that it names under `make bench`.

from .simd cimport leaves


cdef inline double vector_scale(bint precise) noexcept nogil:
    """The cycles on this target for vector work that takes one cycle on AVX2."""
    cdef double avx2_lanes = 4 if precise else 8
    return avx2_lanes / leaves(precise).lanes


# Threads and the GIL. Measure these on small fits and small batches, with two threads or more.

cdef enum:
    # The work in one task of a job. Smaller tasks share out more evenly, but each takes a lock.
    TASK_COST = 40_000
    # The work between checks for Ctrl-C. Less answers sooner, but each check takes the GIL.
    POLL_COST = 10_000_000
    # A job of up to this keeps the GIL, since taking it back could cost more than the job does.
    JOB_KEEPS_GIL_COST = 60_000
    # A prediction of less than this keeps the GIL. It is over before another thread could use it.
    PREDICTION_KEEPS_GIL_COST = 10_000
    # A prediction of up to this makes no team. It needs neither threads nor a check for Ctrl-C.
    PREDICTION_ALONE_COST = 1_000_000
    # A pass of the primal method below this stays on its thread, and so need not take the GIL.
    SHARED_PASS_COST = 500_000


# Passes over rows of `length` entries. These size a job's tasks and choose its number of threads.
# Measure each by timing its job on narrow rows and on wide ones.

cdef inline double scan_cost(double length) noexcept nogil:
    """To hash or compress a row of the input, or to add it to the columns' moments."""
    cdef double per_row = 20, per_entry = 2
    return per_row + per_entry * length


cdef inline double row_pass_cost(double length) noexcept nogil:
    """To centre and scale a row, and take its product with one vector."""
    cdef double per_row = 30, per_entry = 2
    return per_row + per_entry * length


# Kernel values. Measure these by timing `Gram.sums` and `Gram.block` on a few thousand rows.

cdef inline double avx2_value_cost(double length, bint sparse, bint compact,
                                   bint precise) noexcept nogil:
    """One kernel value of rows with `length` entries, on AVX2 whatever the target.

    It is counted in terms of a dense product. A sparse term also looks up its line, which takes
    longer in a compact panel. The map and the weighted sum together count as `map_terms`.
    """
    cdef double sparse_term = 1.5, compact_term = 3.5, map_terms = 14
    cdef double terms_per_cycle = 7 if precise else 16, term = 1
    if sparse:
        term = compact_term if compact else sparse_term
    return (map_terms + length * term) / terms_per_cycle


cdef inline double panel_row_cost(double length) noexcept nogil:
    """To transpose one row into a panel."""
    cdef double per_row = 30, per_entry = 3
    return per_row + per_entry * length


cdef inline double tile_sums_cost(double n_terms, bint precise) noexcept nogil:
    """To add one row's kernel values to its sums, with `n_terms` coefficients in all."""
    cdef double terms_per_cycle = 8
    return vector_scale(precise) * n_terms / terms_per_cycle


cdef inline double value_write_cost() noexcept nogil:
    """To write one computed value into a block or a stored matrix."""
    return 0.5


cdef enum:
    # For each value of a stored matrix: to copy it from a scattered place, to add it to a sum from
    # there, and to add it to a sum when whole rows are read in order. All three wait for memory.
    STORED_COPY_COST = 3
    STORED_SUM_COST = 2
    STORED_STREAM_COST = 1
    PAGE_BYTE_COST = 1  # to clear a byte of fresh memory, rounded up


# SMO and Newton steps. Their ratio decides when a Newton step is tried: too low a price wastes
# factorisations, and too high a one leaves SMO to crawl. Measure them by timing
# `WorkingSet.optimise`, and their thresholds on the fits with a large C.

cdef enum:
    # A Newton step may always cost this much, however little SMO has spent so far.
    AFFORDABLE_NEWTON_COST = 1_000_000
    # A Newton step may spend this on holding variables, beyond its share of factorisations.
    # More finishes hard working sets in fewer steps, but wastes more on a step that leads nowhere.
    EXTRA_HOLDING_COST = 30_000_000


cdef inline double smo_step_cost(Py_ssize_t size, bint precise) noexcept nogil:
    """To choose and move one pair, and to update the gradients of `size` variables."""
    cdef double per_step = 150, per_vector = 7
    return per_step + per_vector * size / leaves(precise).lanes


cdef inline double small_problem_cost(double n_values) noexcept nogil:
    """To solve a small problem: `n_values` kernel values, with the steps that use them."""
    cdef double set_up = 3000, per_value = 8
    return set_up + per_value * n_values


cdef inline double factor_cost(Py_ssize_t size) noexcept nogil:
    """To gather a Hessian of size^2 entries, and for the size^3 / 6 terms of its factor.

    Vectors wider than AVX2's get no discount. On AVX-512 the extra Newton steps that it would
    allow lose more time than they save.
    """
    cdef double scale = max(vector_scale(True), 1.0)
    cdef double set_up = 2000, per_entry = 8, cubed_per_cycle = 30
    return set_up + <double>size * size * (per_entry + scale * size / cubed_per_cycle)


cdef inline double elimination_cost(double n_terms) noexcept nogil:
    """For so many multiply-adds within a factorisation. It only spaces the checks for Ctrl-C."""
    cdef double terms_per_cycle = 4
    return vector_scale(True) * n_terms / terms_per_cycle


cdef inline double hold_cost(Py_ssize_t size) noexcept nogil:
    """To hold one more variable on its bound, which takes two triangular solves. Those read each
    entry of the factor once, so they wait for memory."""
    cdef double per_row = 60, per_entry = 0.5
    return size * (per_row + per_entry * size)


# The primal method of the linear kernel. These weigh conjugate gradients against a new factor.
# Measure them by timing `ExtendedRows.scores` and `NewtonSystem.factor_all`.

cdef enum:
    # To pack a row, or to add it to a compensated sum, costs as much as this many of its products.
    SLOW_PASS_PRODUCTS = 4
    # For each weight, to clear one thread's partial sum and to add it to the total afterwards.
    PARTIAL_SUM_COST = 24
    # For each variable, to try one length in a line search.
    LINE_SEARCH_COST = 8


cdef inline double primal_row_cost(double length, bint sparse) noexcept nogil:
    """A row's product with the weights. Short rows take a scalar loop, and long ones wait for
    memory."""
    cdef double per_row = 15, per_entry = 2 if sparse else 1
    return per_row + length * per_entry


cdef inline double outer_product_cost(double length, bint sparse) noexcept nogil:
    """To add a row's outer product to the Hessian. Only dense rows go through a leaf."""
    cdef double per_row = 60, per_entry = 4, per_pair = 1 if sparse else 0.08 * vector_scale(True)
    return per_row + length * (per_entry + length * per_pair)


cdef inline double iteration_cost(Py_ssize_t size, bint factored) noexcept nogil:
    """An iteration of conjugate gradients on `size` weights, without its pass over the rows. With
    a factor, it has two triangular solves."""
    cdef double per_weight = 5, per_entry = 0.6
    return size * (per_weight + per_entry * size * factored)


# Prediction a row at a time. These decide whether a call keeps the GIL, and its number of threads.
# Measure them by timing `Evaluator.answer` on a few hundred rows.

cdef inline double answer_cost(Py_ssize_t n_values) noexcept nogil:
    """To check one query, and to turn its `n_values` sums into an answer."""
    cdef double per_query = 50, per_value = 2
    return per_query + per_value * n_values


cdef inline double reading_cost(double n_bytes) noexcept nogil:
    """To read a query from the caller's memory."""
    cdef double bytes_per_cycle = 8
    return n_bytes / bytes_per_cycle


cdef inline double given_sums_cost(Py_ssize_t n_vectors, Py_ssize_t n_terms,
                                   Py_ssize_t n_groups) noexcept nogil:
    """To pick `n_vectors` values out of a precomputed row, and add up their groups of terms."""
    cdef double per_vector = 2, per_term = 1, per_group = 3
    return per_vector * n_vectors + per_term * n_terms + per_group * n_groups


cdef inline double weighted_sums_cost(double n_terms) noexcept nogil:
    """For the products of a query with a linear model's weights."""
    cdef double terms_per_cycle = 4
    return vector_scale(True) * n_terms / terms_per_cycle


cdef inline double avx2_monomials_cost(double n_monomials, Py_ssize_t n_features) noexcept nogil:
    """For one decision value of a polynomial kernel that has been multiplied out, on AVX2."""
    cdef double per_monomial = 0.3, per_feature = 25
    return per_monomial * n_monomials + per_feature * n_features
