/* Prediction with a widemargin model from C, C++ or Cython.
 *
 * The functions need no GIL, allocate nothing and keep no state. Any number of threads may share
 * a model, each with scratch memory of its own. Results have the very bits of the Model's methods.
 * There is nothing to link against: the model carries pointers to the code.
 */
#ifndef WIDEMARGIN_H
#define WIDEMARGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The name of `Model.capsule`. It changes whenever the structures below do. */
#define WM_CAPSULE_NAME "widemargin.model.v1"

typedef enum {
    WM_OK = 0,
    WM_WRONG_WIDTH,
    WM_BAD_FEATURES,
    WM_NOT_FINITE,
    WM_OVERFLOW,
    WM_NO_PROBABILITIES
} wm_status;

typedef enum { WM_CLASSIFY, WM_REGRESS, WM_OUTLIERS } wm_task;

/* A view of one row, in the units of the training data. The four functions below make one. */
typedef struct {
    const void *values;
    const int32_t *features; /* of a sparse row: they count from 0 and strictly increase */
    size_t count;
    ptrdiff_t stride; /* from one value to the next, in values */
    int is_float32, is_sparse;
} wm_row;

typedef struct wm_model wm_model;
typedef wm_status (*wm_function)(const wm_model *, const wm_row *, void *, double *);

struct wm_model {
    wm_task task;
    size_t n_features;
    size_t n_classes;     /* 0 unless the task is WM_CLASSIFY */
    size_t n_values;      /* one for each pair of classes, or 1 */
    size_t scratch_bytes; /* what a call needs: any alignment, any contents */
    int has_probabilities;
    /* Private. */
    wm_function predict_, decision_, probabilities_;
    void *owner_;
};

static inline wm_row wm_dense(const double *values, size_t count) {
    const wm_row row = {values, NULL, count, 1, 0, 0};
    return row;
}

static inline wm_row wm_dense32(const float *values, size_t count) {
    const wm_row row = {values, NULL, count, 1, 1, 0};
    return row;
}

static inline wm_row wm_sparse(const double *values, const int32_t *features, size_t count) {
    const wm_row row = {values, features, count, 1, 0, 1};
    return row;
}

static inline wm_row wm_sparse32(const float *values, const int32_t *features, size_t count) {
    const wm_row row = {values, features, count, 1, 1, 1};
    return row;
}

/* Each of these three returns WM_OK, or else leaves its output unspecified. */

/* Writes one number: the label's place in `Model.classes`, the regression output, or +1 for an
 * inlier and -1 for an outlier. */
static inline wm_status wm_predict(const wm_model *model, wm_row row, void *scratch,
                                   double *prediction) {
    return model->predict_(model, &row, scratch, prediction);
}

/* Writes the n_values of `Model.decision_function(row, shape="ovo")`. */
static inline wm_status wm_decision(const wm_model *model, wm_row row, void *scratch,
                                    double *values) {
    return model->decision_(model, &row, scratch, values);
}

/* Writes the n_classes probabilities of `Model.predict_proba(row)`. */
static inline wm_status wm_probabilities(const wm_model *model, wm_row row, void *scratch,
                                         double *probabilities) {
    return model->probabilities_(model, &row, scratch, probabilities);
}

static inline const char *wm_status_message(wm_status status) {
    switch (status) {
    case WM_OK: return "no error";
    case WM_WRONG_WIDTH: return "a dense row must have the model's number of features";
    case WM_BAD_FEATURES: return "a sparse row's features must increase, within the model's range";
    case WM_NOT_FINITE: return "the row contains NaN or infinity";
    case WM_OVERFLOW: return "the row has values so large that the kernel is not finite";
    case WM_NO_PROBABILITIES: return "the model was trained without probability=True";
    }
    return "unknown status";
}

#ifdef Py_PYTHON_H
/* The view of a `widemargin.Model`, valid while that Model lives; or NULL, with an exception set.
 * This function alone needs the GIL, and Python.h included first. */
static inline const wm_model *wm_borrow(PyObject *model) {
    const wm_model *view;
    PyObject *capsule = PyObject_GetAttrString(model, "capsule");
    if (capsule == NULL) {
        if (PyErr_ExceptionMatches(PyExc_AttributeError))
            PyErr_SetString(PyExc_TypeError,
                            "Expected a widemargin.Model. An estimator holds one as model_.");
        return NULL;
    }
    view = (const wm_model *)PyCapsule_GetPointer(capsule, WM_CAPSULE_NAME);
    Py_DECREF(capsule);
    if (view == NULL)
        PyErr_SetString(PyExc_ImportError, "This extension was compiled against another version "
                                           "of widemargin.h. Compile it again.");
    return view;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
