/* AVX-512, foundation instructions only. */
#include "leaves.h"

#ifdef WM_X86
#define TARGET wm_avx512
#define TARGET_NAME "avx512"
#define INSTRUCTIONS "avx512f,avx2,fma"
#define LANES PICK(16, 8)
#define TILE_VECTORS 4
#define vec PICK(__m512, __m512d)
#define OP(name) PICK(_mm512_##name##_ps, _mm512_##name##_pd)
#define INTEGER(name) _mm512_##name
#define TO_BITS PICK(_mm512_castps_si512, _mm512_castpd_si512)
#define FROM_BITS PICK(_mm512_castsi512_ps, _mm512_castsi512_pd)
#define v_above(a, b, x, y) \
    OP(mask_blend)(PICK(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(a, b, _CMP_GT_OQ), y, x)
/* An index under LANES picks from a, and one above it from b. n is the first lane to take. */
#define ZIP_32(n)                                                                              \
    _mm512_setr_epi32(n, n + 16, n + 1, n + 17, n + 2, n + 18, n + 3, n + 19, n + 4, n + 20, \
                      n + 5, n + 21, n + 6, n + 22, n + 7, n + 23)
#define ZIP_64(n) _mm512_setr_epi64(n, n + 8, n + 1, n + 9, n + 2, n + 10, n + 3, n + 11)
#define v_zip_low(a, b) OP(permutex2var)(a, PICK(ZIP_32(0), ZIP_64(0)), b)
#define v_zip_high(a, b) OP(permutex2var)(a, PICK(ZIP_32(8), ZIP_64(4)), b)
#define v_widen(p) PICK(_mm512_loadu_ps(p), _mm512_cvtps_pd(_mm256_loadu_ps(p)))
#include "x86.h"
#include "target.h"
#endif
