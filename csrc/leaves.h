/* The vector leaves: the few loops that need vector registers.
 *
 * A table holds them for one instruction set and one precision. Every `void *` points to values
 * of that precision, at any alignment. No leaf allocates or keeps state, and outputs must not
 * overlap inputs. Below, u is the unit roundoff: 2^-24 or 2^-53.
 *
 * A panel is a matrix of `width` columns. Products add their terms in order, one multiply-add
 * each, so a result does not depend on its row's or its column's place.
 */
#ifndef WM_LEAVES_H
#define WM_LEAVES_H

#include <stddef.h>
#include <stdint.h>

/* The sums that `chains` keeps going side by side. */
#define WM_CHAINS 4

/* The features that a product takes at a time: so many lines of a panel stay in the first-level
 * cache. */
#define WM_SLICE 80

/* The most rows in a tile. */
#define WM_TILE_ROWS 48

typedef struct {
    double top;       /* the largest of `rise` */
    double bottom;    /* the smallest of `fall` */
    size_t top_index;
} wm_extremes;

/* The arguments of a kernel, a row after another, and what else a map may read. An argument is
 * a dot product plus the offsets of its row and its column. */
typedef struct {
    void *values;
    size_t n_rows;
    size_t n_columns; /* a multiple of `width` */
    const void *row_offsets;
    const void *column_offsets;
    unsigned degree;
} wm_tile;

/* A map turns a tile's arguments into kernel values, in place. Swapping a row with a column must
 * not change a bit. Each map's contract is beside it, in body_maps.h. */
typedef struct {
    const char *name;
    void (*apply)(const wm_tile *tile);
} wm_map;

typedef struct {
    size_t lanes;
    size_t width; /* 8 * lanes */

    /* out[i][j] = start + sum_f rows[i][f] * panel[f][j], for i < n_rows, f < depth, j < width.
     * start is row_start[i] + column_start[j], or out[i][j] itself if row_start is NULL.
     * In float32, each WM_SLICE terms (the last, up to a quarter more) are summed from zero and
     * then added in, which keeps the error of a long sum small. */
    void (*dense_product)(const void *rows, size_t row_stride, size_t n_rows, size_t depth,
                          const void *panel, size_t panel_stride, const void *row_start,
                          const void *column_start, void *out, size_t out_stride);

    /* The same, in one sum, for compressed rows: entry e of row i, for
     * bounds[i] <= e < bounds[i + 1], adds values[e] * panel[slots[features[e]]][j]. Both strides
     * are `width`. */
    void (*sparse_product)(const void *values, const int32_t *features, const int64_t *bounds,
                           size_t n_rows, const int32_t *slots, const void *panel,
                           const void *row_start, const void *column_start, void *out);

    /* sums[j] += sum_e coef[e] * tile[places[e]][j], for j < n_columns <= width. The inner sum
     * starts at 0 and has the table's precision; `sums` is always float64. */
    void (*weigh)(const void *coef, const int32_t *places, size_t n_terms, const void *tile,
                  double *sums, size_t n_columns);

    /* The maps, up to one whose name is NULL. Both precisions list them in the same order. */
    const wm_map *maps;

    /* One SMO step, for n a multiple of 2 * lanes, under 2^24: subtract step * (first - second)
     * from `rise` and from `fall`, whose entries may be infinite, and find their extremes. */
    void (*step)(void *rise, void *fall, const void *first, const void *second, double step,
                 size_t n, wm_extremes *found);

    /* The j that maximises max(top - fall[j], 0)^2 / max(own + diagonal[j] - 2 row[j], least).
     * That is twice the gain of an SMO step on i and j, where variable i has the gradient `top`,
     * `row` is K[i] and `own` is K[i][i]. n is as for `step`. */
    size_t (*partner)(const void *fall, const void *row, const void *diagonal, double top,
                      double own, double least, size_t n);

    /* For any n: sum_i x[i] * y[i], and y += factor * x. */
    double (*dot)(const void *x, const void *y, size_t n);
    void (*axpy)(double factor, const void *x, void *y, size_t n);

    /* out[places[e]] += factor * values[e], for e < n, rounded as a float64 product's
     * term is. */
    void (*scatter)(double factor, const void *values, const int32_t *places, size_t n, void *out);

    /* Sums that are rounded as `weigh`'s inner sum is, WM_CHAINS at a time. For b < n_bundles and
     * c < WM_CHAINS, totals[b * WM_CHAINS + c] = sum_e coef[e] * values[places[e]], over every
     * WM_CHAINS-th e from bounds[b] + c to bounds[b + 1]. Bounds are multiples of WM_CHAINS. */
    void (*chains)(const void *coef, const int32_t *places, const int64_t *bounds,
                   size_t n_bundles, const void *values, void *totals);

    /* Copy row i of a tile to row places[i] of `out`, past the caches where the CPU can.
     * The rows of `out` must start on 64-byte boundaries. */
    void (*stream)(const void *tile, size_t n_rows, const ptrdiff_t *places, void *out,
                   size_t out_stride);

    /* out[j][i] = in[i][j], for any i < n_rows and j < n_columns. If `streaming`, it goes past the
     * caches where the CPU can, and the rows of `out` must start on 64-byte boundaries. */
    void (*transpose)(const void *in, size_t in_stride, size_t n_rows, size_t n_columns, void *out,
                      size_t out_stride, int streaming);

    /* With k = lines[i][j], sums[j] += sum_i coef[i] * k and squares[j] += sum_i weights[i] * k^2,
     * in order of i, for j < n_columns, a multiple of 4 * lanes. The lines are float32 in both
     * tables, so the float64 one sums them with next to no further rounding. */
    void (*accumulate)(const float *const *lines, size_t n_lines, size_t n_columns,
                       const void *coef, const void *weights, void *sums, void *squares);

    /* A hint that so many bytes will soon be read. */
    void (*fetch)(const void *start, size_t n_bytes);
} wm_leaves;

typedef struct {
    const char *name;
    const wm_leaves *float32;
    const wm_leaves *float64;
} wm_target;

/* Fill `targets` with those that this CPU and its OS can run, best first. Returns how many. */
#define WM_MAX_TARGETS 3
size_t wm_supported_targets(const wm_target **targets);

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define WM_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define WM_ARM 1
#endif

extern const wm_target wm_scalar, wm_avx2, wm_avx512, wm_neon;

#endif
