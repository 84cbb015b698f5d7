/* The one body of the leaves. Their contracts are in leaves.h.
 *
 * Registers are spelled out by macros, because not every compiler unrolls a loop over them.
 * TIMES_n(M) is M(0) to M(n - 1), and a macro's argument `v` numbers the register. target.h
 * includes this file twice, with PICK(a, b) as a for float32 and then as b for float64. */
#define real PICK(float, double)
#define NAME(name) PICK(name##_32, name##_64)
#define LEAF static FEATURES
#define WIDTH (8 * LANES)
#define TIMES_2(M) M(0) M(1)
#define TIMES_4(M) TIMES_2(M) M(2) M(3)
#define TIMES_6(M) TIMES_4(M) M(4) M(5)
#define TIMES_8(M) TIMES_6(M) M(6) M(7)

#include "body_products.h"
#include "body_maps.h"
#include "body_smo.h"
#include "body_row.h"
#include "body_stored.h"

#define ENTRY(name) .name = NAME(name)
static const wm_leaves NAME(leaves) = {
    .lanes = LANES, .width = WIDTH, ENTRY(dense_product), ENTRY(sparse_product), ENTRY(weigh),
    ENTRY(stream),  ENTRY(maps),    ENTRY(step),          ENTRY(partner),        ENTRY(dot),
    ENTRY(axpy),    ENTRY(scatter), ENTRY(chains),        ENTRY(transpose),      ENTRY(accumulate),
    ENTRY(fetch),
};
