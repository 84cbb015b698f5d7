"""One way to read rows, whatever their layout and precision."""

import numpy as np

from widemargin.engine.runtime.simd cimport leaves

from widemargin.core.arrays import Csr

cdef enum:
    MOST_FETCHED_BYTES = 8192


cdef class Table:
    """A view of a float32 or float64 array, with any strides, or of a `Csr`."""

    def __init__(self, matrix):
        self.n_rows, self.n_features = matrix.shape
        self.sparse = isinstance(matrix, Csr)
        self.narrow = matrix.dtype == np.float32
        if self.sparse:
            self.indices, self.indptr = matrix.indices, matrix.indptr
            self.n_entries = self.indptr[self.n_rows]
            self.longest = np.diff(matrix.indptr).max(initial=0)
            if self.narrow:
                self.data32 = matrix.data
            else:
                self.data64 = matrix.data
        else:
            self.n_entries = self.n_rows * self.n_features
            self.longest = self.n_features
            if self.narrow:
                self.dense32 = matrix
            else:
                self.dense64 = matrix

    cdef Py_ssize_t read(self, Py_ssize_t row, double* buffer, const double** values,
                         const int32_t** features) noexcept nogil:
        """Point to a row's entries, and count them. `features` is NULL for a dense row.

        `buffer` has room for `longest` values, and is used if they need converting.
        """
        cdef Py_ssize_t e, start, count = self.n_features
        cdef const float* narrow = NULL
        values[0], features[0] = buffer, NULL
        if self.sparse:
            start = self.indptr[row]
            count = self.indptr[row + 1] - start
            if count == 0:
                features[0] = <const int32_t*>buffer
                return 0
            features[0] = &self.indices[start]
            if self.narrow:
                narrow = &self.data32[start]
            else:
                values[0] = &self.data64[start]
        elif not self.narrow:
            if self.dense64.strides[1] == sizeof(double):
                values[0] = &self.dense64[row, 0]
            else:
                for e in range(count):
                    buffer[e] = self.dense64[row, e]
        elif self.dense32.strides[1] == sizeof(float):
            narrow = &self.dense32[row, 0]
        else:
            for e in range(count):
                buffer[e] = self.dense32[row, e]
        if narrow != NULL:
            for e in range(count):
                buffer[e] = narrow[e]
        return count

    cdef void fetch(self, Py_ssize_t row) noexcept nogil:
        """Start to bring a dense row into the cache, or enough of it for the CPU to go on."""
        cdef Py_ssize_t item = sizeof(float) if self.narrow else sizeof(double)
        cdef Py_ssize_t n_bytes = min(self.n_features * item, MOST_FETCHED_BYTES)
        if self.narrow and self.dense32.strides[1] == item:
            leaves(False).fetch(&self.dense32[row, 0], n_bytes)
        elif not self.narrow and self.dense64.strides[1] == item:
            leaves(True).fetch(&self.dense64[row, 0], n_bytes)
