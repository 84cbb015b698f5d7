# cython: language_level=3, boundscheck=False, wraparound=False
"""A widemargin model inside compiled loops that hold no GIL."""

from libc.stdint cimport int32_t

from widemargin.embedding cimport (
    WM_OK,
    wm_borrow,
    wm_decision,
    wm_dense,
    wm_model,
    wm_predict,
    wm_probabilities,
    wm_sparse,
    wm_status,
    wm_status_message,
)

import numpy as np


cdef class Scorer:
    """It has one piece of scratch memory, so make one for each thread."""

    cdef object owner  # keeps `model` valid
    cdef const wm_model* model
    cdef unsigned char[::1] scratch

    def __cinit__(self, model):
        self.owner, self.model = model, wm_borrow(model)
        self.scratch = bytearray(self.model.scratch_bytes)

    def predict(self, const double[:, ::1] rows):
        """For each row: its place in `model.classes`, its regression output, or +1 or -1."""
        cdef double[::1] out = np.empty(rows.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(rows.shape[0]):
                check(wm_predict(self.model, wm_dense(&rows[i, 0], rows.shape[1]),
                                 &self.scratch[0], &out[i]))
        return np.asarray(out)

    def probabilities(self, const double[::1] row):
        cdef double[::1] out = np.empty(self.model.n_classes)
        with nogil:
            check(wm_probabilities(self.model, wm_dense(&row[0], row.shape[0]),
                                   &self.scratch[0], &out[0]))
        return np.asarray(out)

    def sparse_decision(self, const double[::1] values, const int32_t[::1] features):
        if values.shape[0] != features.shape[0]:
            raise ValueError("there must be one feature for each value")
        cdef double[::1] out = np.empty(self.model.n_values)
        with nogil:
            check(wm_decision(self.model, wm_sparse(&values[0], &features[0], values.shape[0]),
                              &self.scratch[0], &out[0]))
        return np.asarray(out)


cdef int check(wm_status status) except -1 nogil:
    if status != WM_OK:
        with gil:
            raise ValueError(wm_status_message(status).decode())
    return 0
