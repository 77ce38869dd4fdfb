#include "support/kernels.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/cmple.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/set1.h>

/* The instruction wraps, but SIMDe subtracts with sign, which overflows. */
typedef uint32_t Lanes __attribute__((vector_size(64)));
#undef _mm512_sub_epi32
#define _mm512_sub_epi32(a, b) ((__m512i)((Lanes)(a) - (Lanes)(b)))

#define AVX512
#define smt_avx512_kernel emulated_avx512_kernel
#include "core/kernel/avx512.c" /* NOLINT(bugprone-suspicious-include) */

const SmtKernel *test_kernel(size_t index)
{
    return index == 0 ? &emulated_avx512_kernel : smt_kernel(index - 1);
}
