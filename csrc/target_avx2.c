/* AVX2 with FMA. */
#include "leaves.h"

#ifdef WM_X86
#define TARGET wm_avx2
#define TARGET_NAME "avx2"
#define INSTRUCTIONS "avx2,fma"
#define LANES PICK(8, 4)
#define TILE_VECTORS 2
#define vec PICK(__m256, __m256d)
#define OP(name) PICK(_mm256_##name##_ps, _mm256_##name##_pd)
#define INTEGER(name) _mm256_##name
#define TO_BITS PICK(_mm256_castps_si256, _mm256_castpd_si256)
#define FROM_BITS PICK(_mm256_castsi256_ps, _mm256_castsi256_pd)
#define v_above(a, b, x, y) OP(blendv)(y, x, OP(cmp)(a, b, _CMP_GT_OQ))
/* Unpacking interleaves within each half of a register, so the halves are then put in order. */
#define ZIP(a, b, halves) OP(permute2f128)(OP(unpacklo)(a, b), OP(unpackhi)(a, b), halves)
#define v_zip_low(a, b) ZIP(a, b, 0x20)
#define v_zip_high(a, b) ZIP(a, b, 0x31)
#define v_widen(p) PICK(_mm256_loadu_ps(p), _mm256_cvtps_pd(_mm_loadu_ps(p)))
#include "x86.h"
#include "target.h"
#endif
