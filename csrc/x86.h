/* What AVX2 and AVX-512 spell alike, given OP(name) and INTEGER(name). */
#include <immintrin.h>

/* WM_EMULATED is for tests that supply the intrinsics in portable C. */
#if (defined(__GNUC__) || defined(__clang__)) && !defined(WM_EMULATED)
#define FEATURES __attribute__((target(INSTRUCTIONS)))
#else
#define FEATURES
#endif

#ifndef WM_EMULATED
#define v_stream OP(stream)
#define v_streamed _mm_sfence
#define v_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define v_prefetch_far(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#endif
#define v_load OP(loadu)
#define v_store OP(storeu)
#define v_set OP(set1)
#define v_add OP(add)
#define v_sub OP(sub)
#define v_mul OP(mul)
#define v_div OP(div)
#define v_fma OP(fmadd)
#define v_max OP(max)
#define v_min OP(min)
#define v_scale(p, biased)                             \
    FROM_BITS(PICK(INTEGER(add_epi32), INTEGER(add_epi64))( \
        TO_BITS(p), PICK(INTEGER(slli_epi32), INTEGER(slli_epi64))(TO_BITS(biased), PICK(23, 52))))
