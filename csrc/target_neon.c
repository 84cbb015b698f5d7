/* NEON, which every 64-bit Arm CPU has. */
#include "leaves.h"

#ifdef WM_ARM
#include <arm_neon.h>

#define TARGET wm_neon
#define TARGET_NAME "neon"
#define FEATURES
#define LANES PICK(4, 2)
#define TILE_VECTORS 4
#define vec PICK(float32x4_t, float64x2_t)
#define OP(name) PICK(name##_f32, name##_f64)
#define INTEGER(name) PICK(name##_s32, name##_s64)
#define TO_BITS PICK(vreinterpretq_s32_f32, vreinterpretq_s64_f64)
#define FROM_BITS PICK(vreinterpretq_f32_s32, vreinterpretq_f64_s64)
#define v_load OP(vld1q)
#define v_store OP(vst1q)
#define v_set OP(vdupq_n)
#define v_add OP(vaddq)
#define v_sub OP(vsubq)
#define v_mul OP(vmulq)
#define v_div OP(vdivq)
#define v_fma(a, b, c) OP(vfmaq)(c, a, b)
#define v_max OP(vmaxq)
#define v_min OP(vminq)
#define v_above(a, b, x, y) OP(vbslq)(OP(vcgtq)(a, b), x, y)
#define v_zip_low OP(vzip1q)
#define v_zip_high OP(vzip2q)
#define v_widen(p) PICK(vld1q_f32(p), vcvt_f64_f32(vld1_f32(p)))
#define v_scale(p, biased) \
    FROM_BITS(INTEGER(vaddq)(TO_BITS(p), INTEGER(vshlq_n)(TO_BITS(biased), PICK(23, 52))))
#include "target.h"
#endif
