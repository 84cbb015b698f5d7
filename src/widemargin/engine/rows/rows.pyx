"""Rows as the kernel sees them.

On rows a and b that are centred and scaled, every built-in kernel is a map of the argument

    t = a.b + offset_a + offset_b.

For a kernel of the distance, the offset is -|a|^2 / 2, so that t = -|a - b|^2 / 2. For a kernel of
the product, the offset is a.lift + constant, which undoes the centring and adds coef0.

The RBF kernel's rows are scaled by sqrt(2 gamma / ln 2), so that exp(-gamma |x - z|^2) is 2^t.
"""

from cython cimport floating
from libc.math cimport INFINITY, fabs, isnan

import numpy as np

from widemargin.engine.runtime.costs cimport row_pass_cost
from widemargin.engine.runtime.jobs cimport Job
from widemargin.engine.runtime.simd cimport find_map, leaves, wm_tile
from .entries cimport centre_dense, dot_entries, nonzero_square, squared_distance

from widemargin.core.arrays import Csr
from widemargin.core.kernels import ErrorModel
from .magnitudes import LEAST_NONZERO_SQUARE

cdef enum:
    # Dense rows with up to this many entries are centred once and kept, which costs memory and
    # saves a pass each time that they are read.
    COPIED_ENTRIES = 4_000_000


cdef class Rows:
    """Either a dense table's rows `order`, less `centre`, times `scale`; or a sparse table that
    holds such rows already. Large dense tables are not copied: a row is worked out as it is read.
    In both cases they come from the rows `order` of `raw`.

    `sizes` bound the terms of a kernel's argument: the sum of their magnitudes is at most
    size_a + size_b. `largest_size` is infinite if any size is not finite.
    """

    def __init__(self, Table table not None, Table raw not None, order, centre, scale, spec,
                 unsigned degree, lift, double constant, team):
        self.raw = raw
        self.table, self.order, self.centre, self.scale = table, order, centre, scale
        self.n_rows, self.n_features, self.sparse = len(order), table.n_features, table.sparse
        self.spec, self.degree = spec, degree
        self.by_distance, self.map_index = spec.by_distance, find_map(spec.map.encode("ascii"))
        if self.map_index < 0:
            raise ValueError(f"The {spec.name} kernel's map, {spec.map!r}, is not in csrc.")
        self.least_square = LEAST_NONZERO_SQUARE if spec.scale_free else 0
        self.unit_diagonal = spec.unit_diagonal
        self.redoes_far_rows = spec.error_model is ErrorModel.EXPONENTIAL
        self.offset = self.offsets = np.empty(self.n_rows)
        self.size = self.sizes = np.empty(self.n_rows)
        self.mean_length = self.n_features
        if self.sparse:
            self.mean_length = table.n_entries / <double>max(self.n_rows, 1)
        cdef Measuring job = Measuring()
        job.rows, job.lift, job.constant = self, lift, constant
        job.scratch_bytes = max(table.longest, raw.longest) * sizeof(double)
        job.divide(self.n_rows, row_pass_cost(self.mean_length), 1)
        job.copying = not self.sparse and self.n_rows * self.n_features <= (
            COPIED_ENTRIES // 16 if table.narrow else COPIED_ENTRIES)
        if job.copying:
            self.copy = np.empty((self.n_rows, self.n_features))
        team.run(job)
        self.copied = job.copying
        cdef Py_ssize_t i
        cdef double largest = 0
        for i in range(self.n_rows):
            if not self.size[i] <= largest:
                largest = INFINITY if isnan(self.size[i]) else self.size[i]
        self.largest_size = largest

    def lengths(self, const Py_ssize_t[::1] rows):
        """The terms that each of these rows can add to a product."""
        result = np.empty(rows.shape[0], np.intp)
        cdef Py_ssize_t[::1] counts = result
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            counts[i] = self.length(rows[i])
        return result

    cdef Py_ssize_t length(self, Py_ssize_t row) noexcept nogil:
        if self.sparse:
            return self.table.indptr[row + 1] - self.table.indptr[row]
        return self.n_features

    cdef Py_ssize_t read(self, Py_ssize_t row, double* buffer, const double** values,
                         const int32_t** features) noexcept nogil:
        """As `Table.read`."""
        if self.copied:
            values[0], features[0] = &self.copy[row, 0], NULL
            return self.n_features
        if self.sparse:
            return self.table.read(row, buffer, values, features)
        write_entries(self, row, 0, self.n_features, buffer)
        values[0], features[0] = buffer, NULL
        return self.n_features

    cdef void write(self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t count, void* out,
                    bint precise) noexcept nogil:
        """Put `count` features of a dense row in `out`, as `read` gives them but in one pass."""
        if precise:
            write_entries(self, row, start, count, <double*>out)
        else:
            write_entries(self, row, start, count, <float*>out)

    cdef void fetch(self, Py_ssize_t row) noexcept nogil:
        """A hint that this row will soon be read. The CPU cannot foresee the order of the rows."""
        if not (self.sparse or self.copied):
            self.table.fetch(self.order[row])

    cdef void apply_map(self, void* values, Py_ssize_t n_rows, Py_ssize_t n_columns,
                        const void* row_offsets, const void* column_offsets,
                        bint precise) noexcept nogil:
        """Turn a tile of arguments into kernel values. Its columns must fill whole panels."""
        cdef wm_tile tile = wm_tile(
            values, n_rows, n_columns, row_offsets, column_offsets, self.degree)
        leaves(precise).maps[self.map_index].apply(&tile)

    cdef double exponent(self, Py_ssize_t row, const double* other, const int32_t* features,
                         Py_ssize_t count, double* buffer) noexcept nogil:
        """-|a - b|^2 / 2 for the raw entries of another row, from differences, which do not
        cancel. `buffer` has room for a row of `raw`."""
        cdef const double* values
        cdef const int32_t* own
        cdef Py_ssize_t length = self.raw.read(self.order[row], buffer, &values, &own)
        return -squared_distance(values, own, length, other, features, count, &self.scale[0]) / 2

    cdef double dot(self, Py_ssize_t row, const double* vector, double* buffer) noexcept nogil:
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t count = self.read(row, buffer, &values, &features)
        return dot_entries(values, features, count, vector)

    cdef void add_to(self, Py_ssize_t row, double factor, double* vector,
                     double* buffer) noexcept nogil:
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t e, count = self.read(row, buffer, &values, &features)
        if features == NULL:
            leaves(True).axpy(factor, values, vector, count)
        else:
            for e in range(count):
                vector[features[e]] += factor * values[e]

    def combine(self, rows, coef, starts, team):
        """out[k] = the sum of coef[i] * row rows[i], over starts[k] <= i < starts[k + 1]."""
        cdef AddingRows job = AddingRows()
        job.rows, job.index, job.coef, job.starts = self, rows, coef, starts
        job.out = out = np.zeros((len(starts) - 1, self.n_features))
        job.scratch_bytes = self.table.longest * sizeof(double)
        job.divide(len(out), row_pass_cost(self.mean_length) * len(rows) / max(len(out), 1), 1)
        team.run(job)
        return out

    def entries(self):
        """Sparse rows as they are held: centred and scaled."""
        arrays = [self.table.data64, self.table.indices, self.table.indptr]
        return Csr(*map(np.asarray, arrays), (self.n_rows, self.n_features))

    def project(self, rows, const double[:, ::1] vectors, team):
        """out[v, i] = vectors[v] . row rows[i]."""
        cdef Projecting job = Projecting()
        job.rows, job.index, job.vectors = self, rows, vectors
        job.out = out = np.empty((vectors.shape[0], len(rows)))
        job.scratch_bytes = self.table.longest * sizeof(double)
        job.divide(len(rows), row_pass_cost(self.mean_length) * vectors.shape[0], 1)
        team.run(job)
        return out


cdef void write_entries(Rows rows, Py_ssize_t row, Py_ssize_t start, Py_ssize_t count,
                        floating* out) noexcept nogil:
    cdef const double* centre = &rows.centre[start]
    cdef const double* scale = &rows.scale[start]
    cdef const double* copied
    cdef Py_ssize_t e, step
    if rows.copied:
        copied = &rows.copy[row, start]
        for e in range(count):
            out[e] = <floating>copied[e]
    elif rows.table.narrow:
        step = rows.table.dense32.strides[1] // <Py_ssize_t>sizeof(float)
        centre_dense(&rows.table.dense32[rows.order[row], start], step, count, centre, scale, out)
    else:
        step = rows.table.dense64.strides[1] // <Py_ssize_t>sizeof(double)
        centre_dense(&rows.table.dense64[rows.order[row], start], step, count, centre, scale, out)


cdef class Measuring(Job):
    """Finds each row's offset and size, and with `copying` keeps the centred and scaled row."""

    cdef Rows rows
    cdef const double[::1] lift
    cdef double constant
    cdef bint copying

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t row, count
        cdef double half_norm, offset
        for row in range(start, stop):
            self.rows.fetch(min(row + 1, stop - 1))
            count = self.rows.read(
                row, &self.rows.copy[row, 0] if self.copying else <double*>scratch, &values,
                &features)
            half_norm = leaves(True).dot(values, values, count) / 2
            if 2 * half_norm < self.rows.least_square:
                count = self.rows.raw.read(
                    self.rows.order[row], <double*>scratch, &values, &features)
                half_norm = nonzero_square(values, count, self.rows.least_square) / 2
            if self.rows.by_distance:
                offset = -half_norm
            else:
                offset = self.constant + self.rows.dot(row, &self.lift[0], <double*>scratch)
            self.rows.offset[row] = offset
            self.rows.size[row] = half_norm + fabs(offset)


cdef class Projecting(Job):
    cdef Rows rows
    cdef const Py_ssize_t[::1] index
    cdef const double[:, ::1] vectors
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i, v
        for v in range(self.vectors.shape[0]):
            for i in range(start, stop):
                self.out[v, i] = self.rows.dot(self.index[i], &self.vectors[v, 0], <double*>scratch)


cdef class AddingRows(Job):
    cdef Rows rows
    cdef const Py_ssize_t[::1] index, starts
    cdef const double[::1] coef
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t k, i
        for k in range(start, stop):
            for i in range(self.starts[k], self.starts[k + 1]):
                if self.coef[i] != 0:
                    self.rows.add_to(self.index[i], self.coef[i], &self.out[k, 0], <double*>scratch)
