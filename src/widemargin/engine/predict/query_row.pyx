"""A `RowTransform` for one raw row, giving the very bits that a batch of `Rows` has."""

from libc.math cimport sqrt
from libc.string cimport memset

from widemargin.engine.rows.entries cimport centre_and_scale, keep_off_centre, nonzero_square
from widemargin.engine.runtime.simd cimport leaves
from .evaluator cimport entry

import numpy as np

from widemargin.engine.rows.magnitudes import LEAST_NONZERO_SQUARE

cdef double SMALLEST_DOUBLE = 5e-324


cdef class QueryTransform:
    """Given `used`, the transform has those columns, and one more for a row's length in the rest.

    A `plain` transform neither centres nor scales, and may give the caller's own memory.
    """

    def __init__(self, transform, used, bint sparse, bint plain=False):
        self.width, self.sparse, self.plain = len(transform.centre), sparse, plain
        self.centre = centre = np.zeros(self.width) if plain else transform.centre
        self.scale, self.unit = transform.scale, transform.unit
        self.least_square = LEAST_NONZERO_SQUARE if transform.spec.scale_free else 0
        self.lift, self.constant = transform.lift, transform.constant
        self.lifted = transform.lift is not None
        # Both lists of columns end in one that no row has.
        self.shifted = np.append(np.flatnonzero(centre), self.width).astype(np.int32)
        self.narrows = used is not None
        if self.narrows:
            self.used = np.append(used, np.int32(-1)).astype(np.int32)
        self.scratch_bytes = 2 * (self.width + 1) * (sizeof(double) + sizeof(int32_t))

    cdef Query apply(self, const wm_row* row, char* scratch) noexcept nogil:
        cdef Py_ssize_t e, room = self.width + 1, count = row.count
        cdef double* spare = <double*>scratch + room
        cdef int32_t* spare_columns = <int32_t*>(spare + room)
        cdef const double* raw = <const double*>row.values
        cdef const int32_t* columns = NULL
        cdef const double* centre = &self.centre[0]
        cdef const double* scale = &self.scale[0]
        if self.narrows:
            count, raw, columns = self.narrow(row, spare, spare_columns), spare, spare_columns
        else:
            if row.is_sparse:
                columns = row.features if count else spare_columns
            if row.is_float32 or row.stride != 1:
                for e in range(count):
                    spare[e] = entry(row, e)
                raw = spare
        if self.plain and self.sparse == (columns != NULL):
            return Query(<double*>raw, <int32_t*>columns, count, raw, columns, count)
        cdef Query query = Query(<double*>scratch, NULL, self.width, raw, columns, count)
        if self.sparse:
            query.features = spare_columns + room
            query.count = keep_off_centre(raw, columns, count, centre, &self.shifted[0],
                                          self.width, query.values, query.features)
            raw = query.values
        elif columns != NULL:
            memset(query.values, 0, self.width * sizeof(double))
            for e in range(count):
                query.values[columns[e]] = raw[e]
            raw = query.values
        if not self.plain:
            centre_and_scale(raw, query.features, query.count, centre, scale, query.values)
        return query

    cdef double offset(self, const Query* query) noexcept nogil:
        if self.lifted:
            return self.constant + dot(query, &self.lift[0])
        cdef double square = leaves(True).dot(query.values, query.values, query.count)
        if square < self.least_square:
            square = nonzero_square(query.raw, query.raw_count, self.least_square)
        return -square / 2

    cdef Py_ssize_t narrow(self, const wm_row* row, double* values,
                           int32_t* columns) noexcept nogil:
        cdef Py_ssize_t e, feature, column = 0, count = 0, last = self.width - 1
        cdef double value, rest = 0
        for e in range(<Py_ssize_t>row.count):
            value = entry(row, e)
            if value == 0:
                continue
            feature = row.features[e] if row.is_sparse else e
            column = search(&self.used[0], column, last, feature)
            if self.used[column] == feature:
                values[count], columns[count] = value, column
                count += 1
            else:
                value *= self.unit
                value *= value
                rest += SMALLEST_DOUBLE if value == 0 else value  # Underflow must not hide it.
        values[count], columns[count] = sqrt(rest) / self.unit, last
        return count + 1
