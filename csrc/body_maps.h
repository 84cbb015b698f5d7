/* The maps, from a kernel's arguments to its values. core/kernels.py names them, and the list is at
 * the end. They take four vectors at a time, to hide the latency of each one's chain of steps. */

/* 2^x = 2^n * 2^r, with n the integer nearest x. Adding 1.5 * 2^mantissa leaves n in the low
 * bits. The polynomial is the Chebyshev interpolant of (2^r - 1) / r on [-1/2, 1/2]. */
#define ROUNDER v_set(PICK(12582912.0f, 6755399441055744.0))
#define EXP_SPLIT(v)                                                                     \
    const vec t##v = v_max(x##v, v_set(PICK(-64.0f, -300.0)));                           \
    const vec biased##v = v_add(t##v, ROUNDER);                                          \
    const vec r##v = v_sub(t##v, v_sub(biased##v, ROUNDER));                             \
    vec p##v = v_set(PICK(0.0013381302537320797f, 4.4549605981865186e-10));
#define HORNER(c)                          \
    p0 = v_fma(p0, r0, v_set((real)(c))); \
    p1 = v_fma(p1, r1, v_set((real)(c))); \
    p2 = v_fma(p2, r2, v_set((real)(c))); \
    p3 = v_fma(p3, r3, v_set((real)(c)));
#define HORNER_32 \
    HORNER(0.009666368515385448) HORNER(0.05550381013796457) HORNER(0.2402234903802036)
#define HORNER_64                                                                              \
    HORNER(7.072585949269223e-09) HORNER(1.0178062445845774e-07) HORNER(1.321544258792169e-06) \
    HORNER(1.525273382983612e-05) HORNER(0.0001540353044173605) HORNER(0.0013333558146416936)  \
    HORNER(0.009618129107606888) HORNER(0.0555041086648216) HORNER(0.24022650695910097)
#define EXP_JOIN(v) p##v = v_scale(p##v, biased##v);
/* p0..p3 = 2^x0..2^x3 */
#define EXP_FOUR \
    TIMES_4(EXP_SPLIT) PICK(HORNER_32, HORNER_64) HORNER(0.6931471805599453) HORNER(1) TIMES_4(EXP_JOIN)

#define MAP_LOAD(v) const vec x##v = v_load(at + v * LANES);
#define MAP_STORE(v) v_store(at + v * LANES, p##v);
#define EACH_FOUR                                                                    \
    for (real *at = tile->values, *end = at + tile->n_rows * tile->n_columns; at < end; \
         at += 4 * LANES)

LEAF void NAME(identity)(const wm_tile *tile) { (void)tile; }

/* 2^x for x < 64, with x raised to -64 in float32 and -300 in float64. Relative error 6u. */
LEAF void NAME(exp2)(const wm_tile *tile) {
    EACH_FOUR {
        TIMES_4(MAP_LOAD)
        EXP_FOUR
        TIMES_4(MAP_STORE)
    }
}

/* tanh |y| = (1 - e) / (1 + e), with e = exp(-2 |y|). */
#define TANH_LOAD(v)                                    \
    const vec y##v = v_load(at + v * LANES);            \
    const vec x##v = v_mul(v_max(y##v, v_sub(zero, y##v)), v_set((real)-2.8853900817779268));
#define TANH_JOIN(v)                                    \
    p##v = v_div(v_sub(one, p##v), v_add(one, p##v));   \
    p##v = v_above(zero, y##v, v_sub(zero, p##v), p##v);

/* tanh x. Absolute error 8u. */
LEAF void NAME(tanh)(const wm_tile *tile) {
    const vec zero = v_set((real)0), one = v_set((real)1);
    EACH_FOUR {
        TIMES_4(TANH_LOAD)
        EXP_FOUR
        TIMES_4(TANH_JOIN)
        TIMES_4(MAP_STORE)
    }
}

#define POWER_START(v) vec square##v = v_load(at + v * LANES), p##v = v_set((real)1);
#define POWER_TAKE(v) p##v = v_mul(p##v, square##v);
#define POWER_SQUARE(v) square##v = v_mul(square##v, square##v);

/* x^degree. Relative error degree * u. */
LEAF void NAME(power)(const wm_tile *tile) {
    const unsigned degree = tile->degree;
    EACH_FOUR {
        TIMES_4(POWER_START)
        for (unsigned left = degree;; left >>= 1) {
            if (left & 1) { TIMES_4(POWER_TAKE) }
            if (left <= 1) break;
            TIMES_4(POWER_SQUARE)
        }
        TIMES_4(MAP_STORE)
    }
}

/* a.b / (a.a + b.b - a.b) = (h + t) / (h - t), where the argument t is -|a - b|^2 / 2, and h is
 * (a.a + b.b) / 2, which is minus the sum of the offsets. Absolute error 5u.
 *
 * Two rows of zeros give 1, because h has a tiny number added. That vanishes in the rounding of
 * any other offset of at least 2^-90 in float32, or 1e-285 in float64. An h that has overflowed
 * gives 0, the limit as one row grows. */
#define TANIMOTO(v)                                                             \
    const vec t##v = v_load(at + v * LANES);                                    \
    const vec h##v = v_sub(own, v_load(offsets + column + v * LANES));          \
    const vec ratio##v = v_div(v_add(h##v, t##v), v_sub(h##v, t##v));           \
    const vec p##v = v_above(overflow, h##v, ratio##v, zero);

LEAF void NAME(tanimoto)(const wm_tile *tile) {
    /* Below `overflow`, h - t is finite, as it is at most 3h. */
    const vec zero = v_set((real)0), overflow = v_set(PICK(1e37f, 1e307));
    const real *offsets = tile->column_offsets;
    const size_t n_columns = tile->n_columns;
    real *at = tile->values;
    for (size_t row = 0; row < tile->n_rows; row++) {
        const vec own = v_set(PICK(1e-36f, 1e-305) - ((const real *)tile->row_offsets)[row]);
        for (size_t column = 0; column < n_columns; column += 4 * LANES, at += 4 * LANES) {
            TIMES_4(TANIMOTO)
            TIMES_4(MAP_STORE)
        }
    }
}

static const wm_map NAME(maps)[] = {
    {"identity", NAME(identity)},
    {"exp2", NAME(exp2)},
    {"tanh", NAME(tanh)},
    {"power", NAME(power)},
    {"tanimoto", NAME(tanimoto)},
    {NULL, NULL},
};
