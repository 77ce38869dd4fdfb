#include "support/kernels.h"

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/cmple.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/sub.h>

#define AVX512
#define smt_avx512_kernel emulated_avx512_kernel
#include "core/kernel/avx512.c" /* NOLINT(bugprone-suspicious-include) */

const SmtKernel *test_kernel(size_t index)
{
    return index == 0 ? &emulated_avx512_kernel : smt_kernel(index - 1);
}
