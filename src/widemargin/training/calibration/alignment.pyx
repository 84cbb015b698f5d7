"""How far a model's scores lie above a fold's, on rows that neither was trained on.

A fold's own intercept cannot be trusted to line its values up with the model's. If the kernel is
nearly diagonal, or C is tiny, the intercept depends on little but the weight of each class, and
differs between the two fits by far more than the values of fresh rows vary.

So the scores are compared directly, on the support vectors of either fit. Row i's difference is

    model.scores[i] - fold.scores[i] = shift + pull * own[i] + noise,

where own[i] = (model.coef[i] - fold.coef[i]) K[i, i] is what the row adds to its own score, which
a fresh row lacks. `pull` is 1 for a diagonal kernel, and near 0 for a smooth one, where other rows
make up for the change. Both unknowns are fitted by least absolute deviations, so that the few rows
with a close neighbour do not outweigh the many without.
"""

from libc.math cimport fabs, fmax

import numpy as np

# Least squares, reweighted by 1 / |residual|, tends to the least absolute deviations.
cdef enum:
    REWEIGHTINGS = 6
cdef double LEAST_RESIDUAL = 1e-3  # as a share of the mean residual, to keep each weight finite


cdef struct Fitted:
    # A decision function on some rows. scores = K @ coef, which leaves out the intercept.
    const double* coef
    const double* scores


cdef struct Line:
    double shift, pull


cdef Line refit(Py_ssize_t size, const double* diagonal, Fitted model, Fitted fold, Line last,
                double floor, double* mean_residual) noexcept nogil:
    """Least squares with weights 1 / max(residual, floor), or equal ones if `floor` is 0.

    The residuals are those of the `last` line, and their mean is written out.
    """
    cdef double total = 0, sum_own = 0, sum_residual = 0, sum_squares = 0, sum_products = 0
    cdef double count = 0, sum_sizes = 0, own, residual, weight, variance, pull
    cdef Py_ssize_t i
    for i in range(size):
        if model.coef[i] == 0 and fold.coef[i] == 0:
            continue
        own = (model.coef[i] - fold.coef[i]) * diagonal[i]
        residual = model.scores[i] - fold.scores[i] - last.shift - last.pull * own
        weight = 1 / fmax(fabs(residual), floor) if floor else 1
        total += weight
        sum_own += weight * own
        sum_residual += weight * residual
        sum_squares += weight * own * own
        sum_products += weight * own * residual
        count += 1
        sum_sizes += fabs(residual)
    mean_residual[0] = sum_sizes / count
    variance = sum_squares - sum_own * sum_own / total
    pull = 0
    if variance > 1e-12 * sum_squares:
        pull = (sum_products - sum_own * sum_residual / total) / variance
    return Line(last.shift + (sum_residual - pull * sum_own) / total, last.pull + pull)


cdef double score_shift(Py_ssize_t size, const double* diagonal, Fitted model,
                        Fitted fold) noexcept nogil:
    cdef double mean_residual = 0
    cdef Line line = Line(0, 0)
    # The second pass finds the same line as the first, and measures its residuals.
    for _ in range(2):
        line = refit(size, diagonal, model, fold, line, 0, &mean_residual)
    for _ in range(REWEIGHTINGS):
        if not mean_residual > 1e-150:
            break
        line = refit(size, diagonal, model, fold, line, LEAST_RESIDUAL * mean_residual,
                     &mean_residual)
    return line.shift


def fold_shifts(const Py_ssize_t[::1] starts, const double[::1] diagonal, const double[::1] coef,
                const double[::1] scores, const double[::1] fold_coef,
                const double[::1] fold_scores):
    """What to add to each problem's fold scores to put them among the model's. Problem k has the
    entries `starts[k]:starts[k + 1]`, and must have some support."""
    result = np.empty(starts.shape[0] - 1)
    cdef double[::1] shifts = result
    cdef Py_ssize_t k, at
    with nogil:
        for k in range(shifts.shape[0]):
            at = starts[k]
            shifts[k] = score_shift(
                starts[k + 1] - at, &diagonal[at], Fitted(&coef[at], &scores[at]),
                Fitted(&fold_coef[at], &fold_scores[at]))
    return result
