"""From a decision value for each pair of classes to a probability for each class.

With r[i, j] the probability of class i given that it is i or j, the second method of Wu, Lin and
Weng (2004) minimises the sum over pairs of (r[j, i] p[i] - r[i, j] p[j])^2 = p'Qp, with sum(p) = 1.
Its solution is proportional to that of (Q + 11') x = 1, a positive definite system.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport exp, fmax, fmin, sqrt

import numpy as np

cdef enum:
    VALUES_BETWEEN_SIGNAL_CHECKS = 1 << 18


cdef inline double sigmoid(double logit, double floor) noexcept nogil:
    return fmin(fmax(1 / (1 + exp(-logit)), floor), 1 - floor)


# product = (Q + 11') x. `links` holds -Q[i, j] for the pairs i < j in order.
cdef void multiply(Py_ssize_t n_classes, const double *diagonal, const double *links,
                   const double *x, double *product) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double total = 0, row_sum
    for i in range(n_classes):
        total += x[i]
    for i in range(n_classes):
        product[i] = diagonal[i] * x[i] + total
    for i in range(n_classes):
        row_sum = 0
        for j in range(i + 1, n_classes):
            row_sum += links[0] * x[j]
            product[j] -= links[0] * x[i]
            links += 1
        product[i] -= row_sum


# Conjugate gradients. Scaled by its diagonal the matrix is close to the identity plus a term of
# low rank, so a few dozen products reach rounding error where a factorisation would be cubic.
cdef void solve(Py_ssize_t n_classes, const double *diagonal, const double *links,
                double *x, double *work) noexcept nogil:
    cdef double *residual = work
    cdef double *direction = work + n_classes
    cdef double *product = work + 2 * n_classes
    cdef double error, last_error = 1, curvature, length
    cdef Py_ssize_t i
    for i in range(n_classes):
        x[i], residual[i], direction[i] = 0, 1, 0
    for _ in range(2 * n_classes + 10):
        error = 0
        for i in range(n_classes):
            error += residual[i] * residual[i] / (diagonal[i] + 1)
        if error < 1e-30:
            break
        for i in range(n_classes):
            direction[i] = residual[i] / (diagonal[i] + 1) + error / last_error * direction[i]
        multiply(n_classes, diagonal, links, direction, product)
        curvature = 0
        for i in range(n_classes):
            curvature += direction[i] * product[i]
        length = error / curvature
        for i in range(n_classes):
            x[i] += length * direction[i]
            residual[i] -= length * product[i]
        last_error = error


cdef void couple(Py_ssize_t n_classes, const double *values, const double *slope,
                 const double *offset, double floor, double *out, double *work) noexcept nogil:
    cdef double *diagonal = work + 3 * n_classes
    cdef double *links = work + 4 * n_classes
    cdef double first, second, total = 0
    cdef Py_ssize_t i, j, pair = 0
    if n_classes == 2:
        out[0] = sigmoid(-(slope[0] * values[0] + offset[0]), floor)
        out[1] = sigmoid(slope[0] * values[0] + offset[0], floor)
        return
    for i in range(n_classes):
        diagonal[i] = 0
    for i in range(n_classes):
        for j in range(i + 1, n_classes):
            first = sigmoid(slope[pair] * values[pair] + offset[pair], floor)
            second = 1 - first
            diagonal[i] += second * second
            diagonal[j] += first * first
            links[pair] = first * second
            pair += 1
    solve(n_classes, diagonal, links, out, work)
    for i in range(n_classes):
        # The exact solution is positive, but rounding may take a tiny entry past zero.
        out[i] = fmax(out[i], floor * floor)
        total += out[i]
    for i in range(n_classes):
        out[i] /= total


def class_probabilities(const double[:, ::1] values, const double[::1] slope,
                        const double[::1] offset, double floor):
    """Shape (rows, classes). Each pair's probabilities are kept within [floor, 1 - floor]."""
    cdef Py_ssize_t n_rows = values.shape[0], n_pairs = values.shape[1], start = 0, stop, row
    cdef Py_ssize_t n_classes = <Py_ssize_t>sqrt(2.0 * n_pairs) + 1
    if not 0 < n_pairs == slope.shape[0] == offset.shape[0] == n_classes * (n_classes - 1) // 2:
        raise ValueError("There must be one value, slope and offset for each pair of classes.")
    result = np.empty((n_rows, n_classes))
    cdef double[:, ::1] out = result
    cdef double[::1] work = np.empty(4 * n_classes + n_pairs)
    while start < n_rows:
        stop = min(n_rows, start + 1 + VALUES_BETWEEN_SIGNAL_CHECKS // n_pairs)
        with nogil:
            for row in range(start, stop):
                couple(n_classes, &values[row, 0], &slope[0], &offset[0], floor,
                       &out[row, 0], &work[0])
        PyErr_CheckSignals()
        start = stop
    return result
