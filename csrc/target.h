/* Compiles the body in both precisions for the target that includes this file.
 *
 * That target defines TARGET and TARGET_NAME, FEATURES (a function attribute), LANES,
 * TILE_VECTORS (2 or 4), the type `vec` and the v_ operations, each as PICK(float32, float64).
 *   v_fma(a, b, c)         a * b + c
 *   v_above(a, b, x, y)    a > b ? x : y
 *   v_scale(p, biased)     p * 2^n, where the integer n is in the low bits of `biased`
 *   v_zip_low(a, b)        a[0], b[0], a[1], b[1] and so on, from the low halves; or v_zip_high
 *   v_widen(p)             LANES float32 values from p, in the precision of `vec`
 * It may define v_stream, a store past the caches, and v_streamed(), which orders such stores.
 * It may define v_prefetch(address) too, a hint that cannot fault, and v_prefetch_far(address),
 * which fills only the outer caches.
 */
#include <math.h>

#ifndef v_stream
#define v_stream v_store
#define v_streamed() (void)0
#endif

#if !defined(v_prefetch) && defined(__GNUC__)
#define v_prefetch(address) __builtin_prefetch((const void *)(address))
#elif !defined(v_prefetch)
#define v_prefetch(address) (void)(address)
#endif

#ifndef v_prefetch_far
#define v_prefetch_far v_prefetch
#endif

#define PICK(narrow, wide) narrow
#include "body.h"
#undef PICK
#define PICK(narrow, wide) wide
#include "body.h"

const wm_target TARGET = {TARGET_NAME, &leaves_32, &leaves_64};
