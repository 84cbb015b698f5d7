/* Calls widemargin.h from plain C, for test_embedding.py. It includes no Python header. */
#include <pthread.h>
#include <string.h>

#include "widemargin.h"

typedef struct {
    const wm_model *model;
    wm_row row;
    void *scratch;
    double *out;
    int statuses[3];
} call;

static void *run(void *argument) {
    call *c = (call *)argument;
    c->statuses[0] = wm_predict(c->model, c->row, c->scratch, c->out);
    c->statuses[1] = wm_decision(c->model, c->row, c->scratch, c->out + 1);
    c->statuses[2] = wm_probabilities(c->model, c->row, c->scratch, c->out + 1 + c->model->n_values);
    return NULL;
}

size_t scratch_bytes(const wm_model *model) { return model->scratch_bytes; }

/* Writes the prediction, the values and the probabilities, on a thread that Python does not know. */
int score(const wm_model *model, const void *values, const int32_t *features, size_t count,
          int is_float32, ptrdiff_t stride, void *scratch, double *out, int *statuses) {
    const double *wide = (const double *)values;
    const float *narrow = (const float *)values;
    pthread_t thread;
    call c;
    c.model = model, c.scratch = scratch, c.out = out;
    if (features)
        c.row = is_float32 ? wm_sparse32(narrow, features, count) : wm_sparse(wide, features, count);
    else
        c.row = is_float32 ? wm_dense32(narrow, count) : wm_dense(wide, count);
    c.row.stride = stride;
    if (pthread_create(&thread, NULL, run, &c) || pthread_join(thread, NULL)) return -1;
    memcpy(statuses, c.statuses, sizeof c.statuses);
    return 0;
}
