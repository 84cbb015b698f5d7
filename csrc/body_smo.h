/* The two passes of an SMO step: `partner` chooses the second variable, and `step` updates the
 * gradients. Their contracts are in leaves.h.
 *
 * Each lane keeps its best value and the `position` of the loop at which it was met, so its index
 * is that position plus the lane. Positions are held as reals, to be selected by the same vector
 * operations as the values. Float32 counts exactly only to 2^24, which is the limit on n. */

/* The lines of a large block come from memory, so they are fetched this many bytes ahead. */
#define AHEAD 2048

#define BEST_START(v) vec best##v = v_set((real)-INFINITY), place##v = v_set((real)0);
#define BEST_OFFER(v, value)                                \
    place##v = v_above(value, best##v, position, place##v); \
    best##v = v_max(value, best##v);
#define BEST_STORE(v)                      \
    v_store(values + v * LANES, best##v); \
    v_store(places + v * LANES, place##v);

LEAF size_t NAME(best_lane)(const real *values) {
    size_t best = 0;
    real top = values[0];
    for (size_t lane = 1; lane < 2 * LANES; lane++) {
        best = values[lane] > top ? lane : best;
        top = values[lane] > top ? values[lane] : top;
    }
    return best;
}

#define STEP(v)                                                                 \
    {                                                                           \
        const size_t k = i + v * LANES;                                         \
        v_prefetch((uintptr_t)(y + k) + AHEAD);                                 \
        const vec change = v_sub(v_load(y + k), v_load(x + k));                 \
        const vec up = v_fma(size, change, v_load(ups + k));                    \
        const vec down = v_fma(size, change, v_load(downs + k));                \
        v_store(ups + k, up);                                                   \
        v_store(downs + k, down);                                               \
        BEST_OFFER(v, up)                                                       \
        low##v = v_min(down, low##v);                                           \
    }

LEAF void NAME(step)(void *rise, void *fall, const void *first, const void *second, double step,
                     size_t n, wm_extremes *found) {
    real *ups = rise, *downs = fall, values[2 * LANES], places[2 * LANES], lows[LANES], bottom;
    const real *x = first, *y = second;
    const vec size = v_set((real)step);
    vec position = v_set((real)0), low0 = v_set((real)INFINITY), low1 = low0;
    size_t lane;
    TIMES_2(BEST_START)
    for (size_t i = 0; i < n; i += 2 * LANES) {
        TIMES_2(STEP)
        position = v_add(position, v_set((real)(2 * LANES)));
    }
    TIMES_2(BEST_STORE)
    v_store(lows, v_min(low0, low1));
    bottom = lows[0];
    for (lane = 1; lane < LANES; lane++) bottom = lows[lane] < bottom ? lows[lane] : bottom;
    lane = NAME(best_lane)(values);
    found->top = values[lane];
    found->top_index = (size_t)(int32_t)places[lane] + lane;
    found->bottom = bottom;
}

#define PARTNER(v)                                                                              \
    {                                                                                           \
        const size_t k = i + v * LANES;                                                         \
        v_prefetch((uintptr_t)((const real *)row + k) + AHEAD);                                 \
        const vec lead = v_sub(v_set((real)top), v_load((const real *)fall + k));               \
        const vec slope = v_max(lead, v_set((real)0));                                          \
        const vec both = v_add(v_set((real)own), v_load((const real *)diagonal + k));           \
        const vec curvature = v_fma(v_set((real)-2), v_load((const real *)row + k), both);      \
        const vec gain = v_div(v_mul(slope, slope), v_max(curvature, v_set((real)least)));      \
        BEST_OFFER(v, gain)                                                                     \
    }

LEAF size_t NAME(partner)(const void *fall, const void *row, const void *diagonal, double top,
                          double own, double least, size_t n) {
    real values[2 * LANES], places[2 * LANES];
    vec position = v_set((real)0);
    size_t lane;
    TIMES_2(BEST_START)
    for (size_t i = 0; i < n; i += 2 * LANES) {
        TIMES_2(PARTNER)
        position = v_add(position, v_set((real)(2 * LANES)));
    }
    TIMES_2(BEST_STORE)
    lane = NAME(best_lane)(values);
    return (size_t)(int32_t)places[lane] + lane;
}
