/* Sums for a single row. They use one lane of v_fma, so that they round as the products do. */

LEAF real NAME(first_lane)(vec x) {
    real lanes[LANES];
    v_store(lanes, x);
    return lanes[0];
}

LEAF void NAME(scatter)(double factor, const void *values, const int32_t *places, size_t n,
                        void *out) {
    const vec scale = v_set((real)factor);
    for (size_t e = 0; e < n; e++) {
        real *sum = (real *)out + places[e];
        *sum = NAME(first_lane)(v_fma(v_set(((const real *)values)[e]), scale, v_set(*sum)));
    }
}

#define CHAIN_ADD(v)                                      \
    sum##v = v_fma(v_set(((const real *)coef)[e + v]),    \
                   v_set(((const real *)values)[places[e + v]]), sum##v);
#define CHAIN_STORE(v) ((real *)totals)[b * WM_CHAINS + v] = NAME(first_lane)(sum##v);

LEAF void NAME(chains)(const void *coef, const int32_t *places, const int64_t *bounds,
                       size_t n_bundles, const void *values, void *totals) {
    for (size_t b = 0; b < n_bundles; b++) {
        TIMES_4(ROW_ZERO)
        for (int64_t e = bounds[b]; e < bounds[b + 1]; e += WM_CHAINS) { TIMES_4(CHAIN_ADD) }
        TIMES_4(CHAIN_STORE)
    }
}
