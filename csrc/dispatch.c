/* Which targets this machine can run. */
#include "leaves.h"

#ifdef WM_X86
#ifdef _MSC_VER
#include <immintrin.h>
#include <intrin.h>
#else
#include <cpuid.h>
#endif

enum { EAX, EBX, ECX, EDX };

static unsigned cpu_register(unsigned leaf, int which) {
#ifdef _MSC_VER
    int found[4];
    __cpuidex(found, (int)leaf, 0);
#else
    unsigned found[4];
    __cpuid_count(leaf, 0, found[EAX], found[EBX], found[ECX], found[EDX]);
#endif
    return (unsigned)found[which];
}

/* XCR0: the registers that the OS saves. macOS turns AVX-512 on only at first use, so it runs
 * the AVX2 leaves. */
static unsigned saved_registers(void) {
#if defined(_MSC_VER) && !defined(__clang__)
    return (unsigned)_xgetbv(0);
#else
    unsigned low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
#endif
}

static int has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }
#endif

size_t wm_supported_targets(const wm_target **targets) {
    size_t count = 0;
#ifdef WM_X86
    const unsigned fma = 1u << 12, xsave = 1u << 27, avx = 1u << 28;
    const unsigned ymm_state = 0x06, zmm_state = 0xe6;
#ifdef _MSC_VER
    /* MSVC's /arch flags let it use more than the leaves name: BMI1 and BMI2 with AVX2, and the
     * DQ, CD, BW and VL parts of AVX-512. */
    const unsigned avx2 = 1u << 5 | 1u << 3 | 1u << 8;
    const unsigned avx512 = 1u << 16 | 1u << 17 | 1u << 28 | 1u << 30 | 1u << 31;
#else
    const unsigned avx2 = 1u << 5, avx512 = 1u << 16;
#endif
    if (cpu_register(0, EAX) >= 7 && has(cpu_register(1, ECX), fma | xsave | avx)) {
        const unsigned features = cpu_register(7, EBX), saved = saved_registers();
        if (has(features, avx2 | avx512) && has(saved, zmm_state)) targets[count++] = &wm_avx512;
        if (has(features, avx2) && has(saved, ymm_state)) targets[count++] = &wm_avx2;
    }
#endif
#ifdef WM_ARM
    targets[count++] = &wm_neon;
#endif
    targets[count++] = &wm_scalar;
    return count;
}
