#include "core/kernel/kernel.h"

/* The tests define AVX512 themselves, to run this on emulated instructions as well. */
#if defined(__x86_64__) && !defined(AVX512)
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f")))
#endif

#ifdef AVX512
AVX512 static inline __m512i splat(uint32_t value)
{
    return _mm512_set1_epi32((int32_t)value);
}

AVX512 static inline uint64_t within(__m512i value, __m512i start, __m512i size)
{
    return _mm512_cmple_epu32_mask(_mm512_sub_epi32(value, start), size);
}

AVX512 static uint64_t overlapping(const SmtBoxGroup *boxes, uint32_t count, SmtBox box)
{
    __m512i west = splat((uint32_t)box.west);
    __m512i width = splat(smt_eastward(box.west, box.east));
    __m512i south = splat((uint32_t)box.south);
    __m512i height = splat((uint32_t)box.north - (uint32_t)box.south);
    uint64_t bits = 0;

    for (uint32_t i = 0; i < count; i += 16) {
        __m512i wests = _mm512_loadu_si512(boxes->west + i);
        __m512i souths = _mm512_loadu_si512(boxes->south + i);
        uint64_t in_lon =
            within(wests, west, width) | within(west, wests, _mm512_loadu_si512(boxes->width + i));
        uint64_t in_lat = within(souths, south, height) |
                          within(south, souths, _mm512_loadu_si512(boxes->height + i));

        bits |= (in_lon & in_lat) << i;
    }
    return bits;
}

/* All 64 points stay in eight registers, whatever their count. */
AVX512 static void match(const SmtBoxGroup *boxes, uint64_t chosen, const SmtPointGroup *points,
                         uint32_t count, uint64_t *masks)
{
    __m512i lons[4];
    __m512i lats[4];

    (void)count;
    for (size_t i = 0; i < 4; i++) {
        lons[i] = _mm512_loadu_si512(points->lon + 16 * i);
        lats[i] = _mm512_loadu_si512(points->lat + 16 * i);
    }
    for (; chosen; chosen &= chosen - 1) {
        int box = __builtin_ctzll(chosen);
        __m512i west = splat(boxes->west[box]);
        __m512i width = splat(boxes->width[box]);
        __m512i south = splat(boxes->south[box]);
        __m512i height = splat(boxes->height[box]);
        uint64_t mask = 0;

#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            mask |= (within(lons[i], west, width) & within(lats[i], south, height)) << 16 * i;
        masks[box] = mask;
    }
}

const SmtKernel smt_avx512_kernel = {"avx512", overlapping, match};
#endif
