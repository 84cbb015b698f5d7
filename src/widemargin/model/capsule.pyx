"""The functions behind widemargin.h."""

from cpython.object cimport PyObject
from cpython.pycapsule cimport (
    PyCapsule_Destructor,
    PyCapsule_GetContext,
    PyCapsule_New,
    PyCapsule_SetContext,
)
from cpython.ref cimport Py_DECREF, Py_INCREF

from widemargin.embedding cimport (
    WM_CAPSULE_NAME,
    WM_CLASSIFY,
    WM_NO_PROBABILITIES,
    WM_OK,
    WM_OUTLIERS,
    WM_REGRESS,
    wm_model,
    wm_row,
    wm_status,
)
from widemargin.engine.predict.coupling cimport couple
from widemargin.engine.predict.evaluator cimport CACHE_LINE, Evaluator

import numpy as np

from .probabilities import PROBABILITY_FLOOR


cdef class Owner:
    """Everything that a `wm_model` points to."""

    cdef wm_model view
    cdef Evaluator evaluator
    cdef const double[::1] slope, offset
    cdef double floor


cdef inline char* aligned(void* scratch) noexcept nogil:
    return <char*>scratch + (CACHE_LINE - <size_t>scratch % CACHE_LINE) % CACHE_LINE


cdef wm_status decision(const wm_model* model, const wm_row* row, void* scratch,
                        double* out) noexcept nogil:
    return (<Owner>model.owner_).evaluator.evaluate(row, aligned(scratch), out)


cdef wm_status predict(const wm_model* model, const wm_row* row, void* scratch,
                       double* out) noexcept nogil:
    if model.task == WM_REGRESS:
        return decision(model, row, scratch, out)
    cdef Py_ssize_t winner = 0
    cdef wm_status status = (<Owner>model.owner_).evaluator.choose(row, aligned(scratch), &winner)
    out[0] = 2 * winner - 1 if model.task == WM_OUTLIERS else winner
    return status


cdef wm_status probabilities(const wm_model* model, const wm_row* row, void* scratch,
                             double* out) noexcept nogil:
    if not model.has_probabilities:
        return WM_NO_PROBABILITIES
    cdef double* values = <double*>(
        aligned(scratch) + (<Owner>model.owner_).evaluator.scratch_bytes
    )
    cdef wm_status status = decision(model, row, scratch, values)
    if status == WM_OK:
        couple(model.n_classes, values, &(<Owner>model.owner_).slope[0],
               &(<Owner>model.owner_).offset[0], (<Owner>model.owner_).floor, out,
               values + model.n_values)
    return status


cdef void disown(PyObject* capsule) noexcept:
    Py_DECREF(<object>PyCapsule_GetContext(<object>capsule))


def make_capsule(Evaluator evaluator not None, task, calibration):
    """A capsule of a `wm_model`, which lives as long as the capsule does."""
    cdef Owner owner = Owner()
    cdef wm_model* view = &owner.view
    owner.evaluator = evaluator
    view.task = {"classify": WM_CLASSIFY, "regress": WM_REGRESS, "outliers": WM_OUTLIERS}[task]
    view.n_features, view.n_classes = evaluator.n_features, evaluator.n_classes
    view.n_values = evaluator.n_values
    view.scratch_bytes = evaluator.scratch_bytes + CACHE_LINE
    view.has_probabilities = calibration is not None
    if view.has_probabilities:
        owner.slope = np.ascontiguousarray(calibration.slope, np.float64)
        owner.offset = np.ascontiguousarray(calibration.offset, np.float64)
        owner.floor = PROBABILITY_FLOOR
        view.scratch_bytes += (4 * view.n_classes + 2 * view.n_values) * sizeof(double)
    view.predict_, view.decision_, view.probabilities_ = predict, decision, probabilities
    view.owner_ = <void*>owner
    capsule = PyCapsule_New(view, WM_CAPSULE_NAME, <PyCapsule_Destructor>disown)
    PyCapsule_SetContext(capsule, view.owner_)
    Py_INCREF(owner)
    return capsule
