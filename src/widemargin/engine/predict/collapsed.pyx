"""Kernels whose support vectors collapse into one set of weights for each decision value."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from widemargin.embedding cimport WM_OK, wm_row, wm_status
from widemargin.engine.rows.entries cimport Query
from widemargin.engine.rows.products cimport Panels
from widemargin.engine.rows.rows cimport Rows
from widemargin.engine.runtime.costs cimport avx2_monomials_cost, weighted_sums_cost
from widemargin.engine.runtime.simd cimport leaves
from .evaluator cimport Evaluator
from .query_row cimport QueryTransform, dot

from math import comb

import numpy as np

cdef enum:
    MOST_DEGREE = 4
    MOST_MONOMIALS = 20_000


cdef class WeightedSums(Evaluator):
    """The linear kernel: sum p is weights[p] . the transformed query + constants[p]."""

    cdef QueryTransform transform
    cdef Panels panels
    cdef const double[:, ::1] weights
    cdef const double[::1] constants
    cdef bint few
    cdef size_t query_at, products_at

    def __init__(self, shape, QueryTransform transform not None, weights, constants, double length):
        Evaluator.__init__(self, *shape)
        self.transform, self.constants = transform, constants
        self.query_at = self.reserve(transform.scratch_bytes)
        self.cost += weighted_sums_cost(length * self.n_values)
        # With more, the sums lie across the vector lanes.
        self.few = self.n_values <= 3
        self.weights = np.ascontiguousarray(
            weights.T if transform.sparse and not self.few else weights)
        cdef Py_ssize_t pair
        if not (self.few or transform.sparse):
            self.panels = Panels(self.n_values, transform.width, True)
            self.products_at = self.reserve(self.panels.n_padded * sizeof(double))
            for pair in range(self.n_values):
                self.panels.put(pair, &self.weights[pair, 0], 0)

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        cdef Query query = self.transform.apply(row, scratch + self.query_at)
        cdef const double* products = sums
        cdef Py_ssize_t pair, e
        if self.few:
            for pair in range(self.n_values):
                sums[pair] = dot(&query, &self.weights[pair, 0])
        elif self.transform.sparse:
            for e in range(query.count):
                leaves(True).axpy(
                    query.values[e], &self.weights[query.features[e], 0], sums, self.n_values)
        else:
            products = <double*>(scratch + self.products_at)
            self.panels.multiply(&query, 0, <double*>products)
        cdef const double* constants = &self.constants[0]
        for pair in range(self.n_values):
            sums[pair] = products[pair] + constants[pair]
        return WM_OK


def collapse(Rows rows not None, const double[:, :] coef, const Py_ssize_t[::1] segments,
             const Py_ssize_t[:, ::1] outputs, Py_ssize_t n_outputs):
    """For each sum of an `Expansion`: its rows times their coefficients, added up; the total of
    those coefficients; and the total of their magnitudes."""
    arrays = np.zeros((n_outputs, rows.n_features)), np.zeros(n_outputs), np.zeros(n_outputs)
    cdef double[:, ::1] weights = arrays[0]
    cdef double[::1] totals = arrays[1], sizes = arrays[2]
    cdef double[::1] buffer = np.empty(rows.table.longest + 1)
    cdef Py_ssize_t segment, line, row, output
    with nogil:
        for segment in range(outputs.shape[0]):
            for line in range(outputs.shape[1]):
                output = outputs[segment, line]
                for row in range(segments[segment], segments[segment + 1]):
                    if coef[line, row] != 0:
                        rows.add_to(row, coef[line, row], &weights[output, 0], &buffer[0])
                        totals[output] += coef[line, row]
                        sizes[output] += abs(coef[line, row])
    return arrays


cdef class Polynomial(Evaluator):
    """The polynomial kernel, multiplied out.

    With x = (1, query row), the kernel of support vector a is (A.x)^degree, where
    A = (offset_a + constant, a + lift). So a sum has one weight for each monomial m of that
    degree: m's multinomial coefficient times sum_a coef_a m(A).

    Monomials are listed by their last variable. Those of degree d that end in x[j] are x[j] times
    the first `ends[d - 1, j]` of degree d - 1, so the highest degree is never written out.
    """

    cdef QueryTransform transform
    cdef Py_ssize_t degree, n_variables
    cdef const Py_ssize_t[:, ::1] ends
    cdef double[:, ::1] weights
    cdef size_t query_at, variables_at, monomials_at

    def __init__(self, shape, QueryTransform transform not None, Rows rows not None, coefficients):
        Evaluator.__init__(self, *shape)
        self.transform, self.degree, self.n_variables = transform, rows.degree, rows.n_features + 1
        self.ends, multinomials = list_monomials(self.n_variables, self.degree)
        cdef Py_ssize_t n_lower = np.asarray(self.ends)[:self.degree, self.n_variables - 1].sum()
        self.query_at = self.reserve(transform.scratch_bytes)
        self.variables_at = self.reserve(self.n_variables * sizeof(double))
        self.monomials_at = self.reserve(n_lower * sizeof(double))
        self.cost += polynomial_cost(rows, self.n_values)
        self.weights = weights = np.zeros((self.n_values, len(multinomials)))
        self.add_rows(rows, coefficients.coef, coefficients.segments, coefficients.outputs,
                      np.empty(self.n_variables), np.empty(n_lower), np.empty(rows.n_features))
        weights *= multinomials

    cdef add_rows(self, Rows rows, const double[:, :] coef, const Py_ssize_t[::1] segments,
                  const Py_ssize_t[:, ::1] outputs, double[::1] variables, double[::1] monomials,
                  double[::1] buffer):
        cdef const Py_ssize_t* counts = &self.ends[self.degree - 1, 0]
        cdef const double* lower
        cdef double* weights
        cdef Py_ssize_t segment, row, line, j
        for segment in range(outputs.shape[0]):
            for row in range(segments[segment], segments[segment + 1]):
                variables[0] = rows.offset[row] + self.transform.constant
                memcpy(&variables[1], &self.transform.lift[0], rows.n_features * sizeof(double))
                rows.add_to(row, 1, &variables[1], &buffer[0])
                lower = self.lower_monomials(&variables[0], &monomials[0])
                for line in range(outputs.shape[1]):
                    weights = &self.weights[outputs[segment, line], 0]
                    for j in range(self.n_variables if coef[line, row] else 0):
                        leaves(True).axpy(coef[line, row] * variables[j], lower, weights, counts[j])
                        weights += counts[j]

    cdef const double* lower_monomials(self, const double* x, double* out) noexcept nogil:
        """Those of one degree less than the kernel's."""
        cdef const double* lower = x
        cdef Py_ssize_t degree, j, m
        cdef double factor
        for degree in range(2, self.degree):
            for j in range(self.n_variables):
                factor = x[j]
                for m in range(self.ends[degree - 1, j]):
                    out[m] = factor * lower[m]
                out += self.ends[degree - 1, j]
            lower = out - self.ends[degree, self.n_variables - 1]
        return lower

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        cdef Query query = self.transform.apply(row, scratch + self.query_at)
        cdef double* x = <double*>(scratch + self.variables_at)
        x[0] = 1
        memcpy(x + 1, query.values, query.count * sizeof(double))
        cdef const double* lower = self.lower_monomials(x, <double*>(scratch + self.monomials_at))
        cdef const Py_ssize_t* counts = &self.ends[self.degree - 1, 0]
        cdef const double* weights = &self.weights[0, 0]
        cdef Py_ssize_t pair, j
        for pair in range(self.n_values):
            for j in range(self.n_variables):
                if x[j] != 0:
                    sums[pair] += x[j] * leaves(True).dot(weights, lower, counts[j])
                weights += counts[j]
        return WM_OK


cdef tuple list_monomials(Py_ssize_t n_variables, Py_ssize_t top_degree):
    """ends[d, j], which counts the monomials of degree d in x[:j + 1], and the multinomial
    coefficients of the top degree."""
    ends = np.ones((top_degree + 1, n_variables), np.intp)
    last, repeats, multinomials = np.array([-1]), np.array([0]), np.ones(1)
    for degree in range(1, top_degree + 1):
        counts = ends[degree - 1]
        ends[degree] = counts.cumsum()
        variable = np.arange(n_variables).repeat(counts)
        parent = np.arange(len(variable)) - (ends[degree] - counts).repeat(counts)
        last, repeats = variable, np.where(last[parent] == variable, repeats[parent], 0) + 1
        multinomials = multinomials[parent] * degree / repeats
    return ends, multinomials


cpdef double polynomial_cost(Rows rows, Py_ssize_t n_values) noexcept:
    """Roughly a `Polynomial`'s cycles for one row on AVX2. Infinite where it would take long to
    build, or where the degree is so high that its terms could cancel badly."""
    if not 2 <= rows.degree <= MOST_DEGREE:
        return INFINITY
    cdef double count = comb(rows.n_features + rows.degree, rows.degree)
    if count > MOST_MONOMIALS:
        return INFINITY
    return n_values * avx2_monomials_cost(count, rows.n_features)
