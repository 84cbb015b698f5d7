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
#include "x86.h"
#include "target.h"
#endif
