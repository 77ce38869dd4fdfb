/* Every kernel that this CPU can run, and the AVX-512 one on emulated instructions. */
#ifndef TEST_KERNELS_H
#define TEST_KERNELS_H

#include "core/kernel/kernel.h"

/* NULL past the last. */
const SmtKernel *test_kernel(size_t index);

#endif
