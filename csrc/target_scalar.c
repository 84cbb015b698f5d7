/* Plain C, for any CPU. */
#include <string.h>

#include "leaves.h"

static float scale_float(float p, float biased) {
    uint32_t bits, exponent;
    memcpy(&bits, &p, sizeof bits);
    memcpy(&exponent, &biased, sizeof bits);
    bits += exponent << 23;
    memcpy(&p, &bits, sizeof bits);
    return p;
}

static double scale_double(double p, double biased) {
    uint64_t bits, exponent;
    memcpy(&bits, &p, sizeof bits);
    memcpy(&exponent, &biased, sizeof bits);
    bits += exponent << 52;
    memcpy(&p, &bits, sizeof bits);
    return p;
}

#define TARGET wm_scalar
#define TARGET_NAME "scalar"
#define FEATURES
#define LANES 1
#define TILE_VECTORS 4
#define vec PICK(float, double)
#define v_load(p) (*(p))
#define v_store(p, x) (*(p) = (x))
#define v_set(x) (x)
#define v_add(a, b) ((a) + (b))
#define v_sub(a, b) ((a) - (b))
#define v_mul(a, b) ((a) * (b))
#define v_div(a, b) ((a) / (b))
#define v_fma(a, b, c) ((a) * (b) + (c))
#define v_max(a, b) ((a) > (b) ? (a) : (b))
#define v_min(a, b) ((a) < (b) ? (a) : (b))
#define v_above(a, b, x, y) ((a) > (b) ? (x) : (y))
#define v_zip_low(a, b) (a)
#define v_zip_high(a, b) (b)
#define v_widen(p) ((vec)*(p))
#define v_scale PICK(scale_float, scale_double)
#include "target.h"
