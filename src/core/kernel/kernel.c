#include "core/kernel/kernel.h"

const SmtKernel *smt_kernel(size_t index)
{
    const SmtKernel *usable[3];
    size_t count = 0;

#if defined(__x86_64__)
    /* These also ask whether the operating system saves the wide registers. */
    if (__builtin_cpu_supports("avx512f"))
        usable[count++] = &smt_avx512_kernel;
    if (__builtin_cpu_supports("avx2"))
        usable[count++] = &smt_avx2_kernel;
#elif defined(__AARCH64EL__)
    usable[count++] = &smt_neon_kernel;
#endif
    usable[count++] = &smt_portable_kernel;
    return index < count ? usable[index] : NULL;
}
