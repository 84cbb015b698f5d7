/* Stands in for the compiler's header, with SIMDe's portable intrinsics under Intel's names. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>
#include <simde/x86/fma.h>
