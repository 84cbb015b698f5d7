/* Compiles the body in both precisions for the target that includes this file.
 *
 * That target defines TARGET and TARGET_NAME, FEATURES (a function attribute), LANES,
 * TILE_VECTORS (2 or 4), the type `vec` and the v_ operations, each as PICK(float32, float64).
 *   v_fma(a, b, c)         a * b + c
 *   v_above(a, b, x, y)    a > b ? x : y
 *   v_scale(p, biased)     p * 2^n, where the integer n is in the low bits of `biased`
 */
#include <math.h>

#define PICK(narrow, wide) narrow
#include "body.h"
#undef PICK
#define PICK(narrow, wide) wide
#include "body.h"

const wm_target TARGET = {TARGET_NAME, &leaves_32, &leaves_64};
