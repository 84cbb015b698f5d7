# Prediction without the GIL. The contracts are in widemargin.h, in `widemargin.get_include()`.

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t


cdef extern from "widemargin.h" nogil:
    const char* WM_CAPSULE_NAME

    ctypedef enum wm_status:
        WM_OK
        WM_WRONG_WIDTH
        WM_BAD_FEATURES
        WM_NOT_FINITE
        WM_OVERFLOW
        WM_NO_PROBABILITIES

    ctypedef enum wm_task:
        WM_CLASSIFY
        WM_REGRESS
        WM_OUTLIERS

    ctypedef struct wm_row:
        const void* values
        const int32_t* features
        size_t count
        ptrdiff_t stride
        bint is_float32
        bint is_sparse

    ctypedef struct wm_model:
        wm_task task
        size_t n_features
        size_t n_classes
        size_t n_values
        size_t scratch_bytes
        bint has_probabilities
        # Private.
        wm_status (*predict_)(const wm_model*, const wm_row*, void*, double*) noexcept nogil
        wm_status (*decision_)(const wm_model*, const wm_row*, void*, double*) noexcept nogil
        wm_status (*probabilities_)(const wm_model*, const wm_row*, void*, double*) noexcept nogil
        void* owner_

    wm_row wm_dense(const double* values, size_t count)
    wm_row wm_dense32(const float* values, size_t count)
    wm_row wm_sparse(const double* values, const int32_t* features, size_t count)
    wm_row wm_sparse32(const float* values, const int32_t* features, size_t count)

    wm_status wm_predict(const wm_model* model, wm_row row, void* scratch, double* prediction)
    wm_status wm_decision(const wm_model* model, wm_row row, void* scratch, double* values)
    wm_status wm_probabilities(const wm_model* model, wm_row row, void* scratch, double* out)
    const char* wm_status_message(wm_status status)


cdef extern from "widemargin.h":
    const wm_model* wm_borrow(object model) except NULL
