/* Products of rows with panels.
 *
 * A float32 sum begins at zero and joins its start at the end. Its partial sums are then small, and
 * so are their roundings. A float64 sum begins at its start, as those of a single row do. */

/* One row against a whole panel: eight sums in registers. */
#define ROW_ZERO(v) vec sum##v = v_set((real)0);
#define ROW_ADD(v) sum##v = v_fma(factor, v_load(line + v * LANES), sum##v);
#define ROW_STORE(v) v_store(result + v * LANES, sum##v);
#define ROW_START(v) v_add(start, v_load(columns + v * LANES))
#define ROW_BEGIN(v) vec sum##v = PICK(v_set(0.0f), ROW_START(v));
#define ROW_END(v) v_store(result + v * LANES, PICK(v_add(sum##v, ROW_START(v)), sum##v));

/* Six rows against TILE_VECTORS vectors of a panel. The sums stay in registers, and each load from
 * the panel serves all six rows. TILE_ here means this block, which is only a part of a wm_tile. */
#if TILE_VECTORS == 2
#define ACROSS(M, r) M(r, 0) M(r, 1)
#else
#define ACROSS(M, r) M(r, 0) M(r, 1) M(r, 2) M(r, 3)
#endif
#define CELL(r, v) (out + r * out_stride + v * LANES)
#define CELL_ZERO(r, v) vec sum##r##v = v_set((real)0);
#define CELL_JOIN(r, v, start) sum##r##v = PICK(v_add(sum##r##v, start), start);
#define CELL_START(r, v) \
    CELL_JOIN(r, v, v_add(v_set(row_start[r]), v_load(column_start + j + v * LANES)))
#define CELL_RESUME(r, v) CELL_JOIN(r, v, v_load(CELL(r, v)))
#define CELL_LINE(r, v) const vec line##v = v_load(panel + v * LANES);
#define CELL_ADD(r, v) sum##r##v = v_fma(factor, line##v, sum##r##v);
#define CELL_STORE(r, v) v_store(CELL(r, v), sum##r##v);
#define TILE_ZERO(r) ACROSS(CELL_ZERO, r)
#define TILE_START(r) ACROSS(CELL_START, r)
#define TILE_RESUME(r) ACROSS(CELL_RESUME, r)
#define TILE_JOIN if (row_start) { TIMES_6(TILE_START) } else { TIMES_6(TILE_RESUME) }
#define TILE_ADD(r) { const vec factor = v_set(rows[r * row_stride + f]); ACROSS(CELL_ADD, r) }
#define TILE_STORE(r) ACROSS(CELL_STORE, r)

LEAF void NAME(six_rows)(const real *rows, size_t row_stride, size_t depth, const real *strip,
                         size_t panel_stride, const real *row_start, const real *column_start,
                         real *out, size_t out_stride, uintptr_t next_slice) {
    /* Long rows come from beyond the second-level cache, so those of the next tile are fetched
     * meanwhile, as is a part of the panel's next slice. They may not exist, which is why the
     * addresses are numbers. */
    const uintptr_t next_tile = (uintptr_t)rows + WM_TILE_ROWS * row_stride * sizeof(real);
    for (size_t j = 0; j < WIDTH; j += TILE_VECTORS * LANES) {
        const real *panel = strip + j;
        TIMES_6(TILE_ZERO)
        PICK(, TILE_JOIN)
        for (size_t f = 0; f < depth; f++, panel += panel_stride) {
            ACROSS(CELL_LINE, 0)
            v_prefetch(next_tile + 6 * f * sizeof(real));
            v_prefetch_far(next_slice + f * LANES * sizeof(real));
            TIMES_6(TILE_ADD)
        }
        PICK(TILE_JOIN, )
        TIMES_6(TILE_STORE)
        out += TILE_VECTORS * LANES;
    }
}

LEAF void NAME(one_row)(const real *row, size_t depth, const real *line, size_t panel_stride,
                        const real *row_start, const real *column_start, real *result) {
    const vec start = v_set(row_start ? *row_start : 0);
    const real *columns = row_start ? column_start : result;
    TIMES_8(ROW_BEGIN)
    for (size_t f = 0; f < depth; f++, line += panel_stride) {
        const vec factor = v_set(row[f]);
        TIMES_8(ROW_ADD)
    }
    TIMES_8(ROW_END)
}

LEAF void NAME(dense_product)(const void *rows, size_t row_stride, size_t n_rows, size_t depth,
                              const void *panel, size_t panel_stride, const void *row_start,
                              const void *column_start, void *out, size_t out_stride) {
    /* A slice of the panel this deep stays in the first-level cache. */
    const size_t slice = WM_SLICE;
    size_t done = 0;
    do {
        const size_t part = depth - done < slice + slice / 4 ? depth - done : slice;
        const real *lines = (const real *)panel + done * panel_stride;
        uintptr_t next_slice = (uintptr_t)lines + part * panel_stride * sizeof(real);
        for (size_t i = 0; i < n_rows;) {
            const real *row = (const real *)rows + i * row_stride + done;
            const real *start = row_start && !done ? (const real *)row_start + i : NULL;
            real *result = (real *)out + i * out_stride;
            if (i + 6 <= n_rows) {
                NAME(six_rows)(row, row_stride, part, lines, panel_stride, start, column_start,
                               result, out_stride, next_slice);
                next_slice += part * LANES * sizeof(real);
                i += 6;
            } else {
                NAME(one_row)(row, part, lines, panel_stride, start, column_start, result);
                i += 1;
            }
        }
        done += part;
    } while (done < depth);
}

LEAF void NAME(sparse_product)(const void *values, const int32_t *features, const int64_t *bounds,
                               size_t n_rows, const int32_t *slots, const void *panel,
                               const void *row_start, const void *column_start, void *out) {
    for (size_t i = 0; i < n_rows; i++) {
        const vec start = v_set(row_start ? ((const real *)row_start)[i] : 0);
        real *result = (real *)out + i * WIDTH;
        const real *columns = row_start ? (const real *)column_start : result;
        TIMES_8(ROW_BEGIN)
        for (int64_t e = bounds[i]; e < bounds[i + 1]; e++) {
            const vec factor = v_set(((const real *)values)[e]);
            const real *line = (const real *)panel + (size_t)slots[features[e]] * WIDTH;
            TIMES_8(ROW_ADD)
        }
        TIMES_8(ROW_END)
    }
}

LEAF void NAME(weigh)(const void *coef, const int32_t *places, size_t n_terms, const void *tile,
                      double *sums, size_t n_columns) {
    real result[WIDTH];
    TIMES_8(ROW_ZERO)
    for (size_t e = 0; e < n_terms; e++) {
        const vec factor = v_set(((const real *)coef)[e]);
        const real *line = (const real *)tile + (size_t)places[e] * WIDTH;
        TIMES_8(ROW_ADD)
    }
    TIMES_8(ROW_STORE)
    for (size_t j = 0; j < n_columns; j++) sums[j] += result[j];
}

#define DOT_ADD(v) sum##v = v_fma(v_load(x + i + v * LANES), v_load(y + i + v * LANES), sum##v);

LEAF double NAME(dot)(const void *first, const void *second, size_t n) {
    const real *x = first, *y = second;
    real lanes[LANES];
    double total = 0;
    size_t i = 0;
    TIMES_4(ROW_ZERO)
    for (; i + 4 * LANES <= n; i += 4 * LANES) { TIMES_4(DOT_ADD) }
    for (; i + LANES <= n; i += LANES) { DOT_ADD(0) }
    v_store(lanes, v_add(v_add(sum0, sum1), v_add(sum2, sum3)));
    for (size_t lane = 0; lane < LANES; lane++) total += lanes[lane];
    for (; i < n; i++) total += x[i] * y[i];
    return total;
}

LEAF void NAME(axpy)(double factor, const void *source, void *destination, size_t n) {
    const real *x = source, scalar = (real)factor;
    real *y = destination;
    size_t i = 0;
    for (; i + LANES <= n; i += LANES)
        v_store(y + i, v_fma(v_set(scalar), v_load(x + i), v_load(y + i)));
    for (; i < n; i++) y[i] += scalar * x[i];
}
