/* Moving kernel values to a matrix, and summing them from it. The contracts are in leaves.h. */

#define ROW_STREAM(v) v_stream(result + v * LANES, v_load(line + v * LANES));

LEAF void NAME(stream)(const void *tile, size_t n_rows, const ptrdiff_t *places, void *out,
                       size_t out_stride) {
    for (size_t i = 0; i < n_rows; i++) {
        const real *line = (const real *)tile + i * WIDTH;
        real *result = (real *)out + (size_t)places[i] * out_stride;
        TIMES_8(ROW_STREAM)
    }
    v_streamed();
}

/* A square of LANES vectors. Interleaving its top half with its bottom half rotates the bits of each
 * entry's index by one, so doing that log2(LANES) times swaps its row with its column. */
LEAF void NAME(transpose_square)(const real *in, size_t in_stride, real *out, size_t out_stride,
                                 int streaming) {
    vec rows[LANES], mixed[LANES];
    for (size_t i = 0; i < LANES; i++) rows[i] = v_load(in + i * in_stride);
    for (size_t done = 1; done < LANES; done *= 2) {
        for (size_t i = 0; i + 1 < LANES; i += 2) {
            mixed[i] = v_zip_low(rows[i / 2], rows[(i + LANES) / 2]);
            mixed[i + 1] = v_zip_high(rows[i / 2], rows[(i + LANES) / 2]);
        }
        for (size_t i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
    if (streaming) {
        for (size_t i = 0; i < LANES; i++) v_stream(out + i * out_stride, rows[i]);
    } else {
        for (size_t i = 0; i < LANES; i++) v_store(out + i * out_stride, rows[i]);
    }
}

LEAF void NAME(transpose)(const void *source, size_t in_stride, size_t n_rows, size_t n_columns,
                          void *destination, size_t out_stride, int streaming) {
    const real *in = source;
    real *out = destination;
    const size_t whole_rows = n_rows - n_rows % LANES, whole_columns = n_columns - n_columns % LANES;
    for (size_t j = 0; j < whole_columns; j += LANES)
        for (size_t i = 0; i < whole_rows; i += LANES)
            NAME(transpose_square)(in + i * in_stride + j, in_stride, out + j * out_stride + i,
                                   out_stride, streaming);
    for (size_t j = whole_rows < n_rows ? 0 : whole_columns; j < n_columns; j++)
        for (size_t i = j < whole_columns ? whole_rows : 0; i < n_rows; i++)
            out[j * out_stride + i] = in[i * in_stride + j];
    if (streaming) v_streamed();
}

#define ACCUMULATE_LOAD(v) \
    vec sum##v = v_load(sums + j + v * LANES), square##v = v_load(squares + j + v * LANES);
#define ACCUMULATE_ADD(v)                                       \
    const vec value##v = v_widen(lines[i] + j + v * LANES);     \
    sum##v = v_fma(factor, value##v, sum##v);                   \
    square##v = v_fma(weight, v_mul(value##v, value##v), square##v);
#define ACCUMULATE_STORE(v)                 \
    v_store(sums + j + v * LANES, sum##v); \
    v_store(squares + j + v * LANES, square##v);

LEAF void NAME(accumulate)(const float *const *lines, size_t n_lines, size_t n_columns,
                           const void *coef, const void *weights, void *first, void *second) {
    real *sums = first, *squares = second;
    for (size_t j = 0; j < n_columns; j += 4 * LANES) {
        TIMES_4(ACCUMULATE_LOAD)
        for (size_t i = 0; i < n_lines; i++) {
            const vec factor = v_set(((const real *)coef)[i]);
            const vec weight = v_set(((const real *)weights)[i]);
            TIMES_4(ACCUMULATE_ADD)
        }
        TIMES_4(ACCUMULATE_STORE)
    }
}

LEAF void NAME(fetch)(const void *start, size_t n_bytes) {
    for (size_t done = 0; done < n_bytes; done += 64) v_prefetch_far((uintptr_t)start + done);
}
