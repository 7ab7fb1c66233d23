// Vector operations that plain C does badly. Only the files that need them include the processor's headers,
// which are slow to compile.
#pragma once

#include "simd.h"

// The tests define EMULATED_X86 and EMULATED_VNNI, and supply the instructions from SIMDe.
#if defined(__SSE2__) && !defined(EMULATED_X86)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#endif

typedef int16_t Shorts __attribute__((vector_size(4 * LANES)));

// In each 32-bit lane, the dot product of the two halves of x with those of y.
INLINE Ints multiply_pairs(Shorts x, Shorts y) {
#if LANES == 16 && (defined(__AVX512BW__) || defined(EMULATED_X86))
    return (Ints)_mm512_madd_epi16((__m512i)x, (__m512i)y);
#elif LANES == 8 && defined(__AVX2__)
    return (Ints)_mm256_madd_epi16((__m256i)x, (__m256i)y);
#else
    Ints low_x = (((Ints)x & 0xffff) ^ 0x8000) - 0x8000, low_y = (((Ints)y & 0xffff) ^ 0x8000) - 0x8000;
    return low_x * low_y + ((Ints)x >> 16) * ((Ints)y >> 16);
#endif
}

// As `sum_lanes_of_four`, but faster, because it sums in another order.
INLINE Four sum_each_of_four(const Floats *x) {
#if defined(__AVX512BW__) && LANES == 16
    Floats ab = _mm512_unpacklo_ps(x[0], x[1]) + _mm512_unpackhi_ps(x[0], x[1]);
    Floats cd = _mm512_unpacklo_ps(x[2], x[3]) + _mm512_unpackhi_ps(x[2], x[3]);
    __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#elif defined(__AVX2__) && LANES == 8
    Floats ab = _mm256_unpacklo_ps(x[0], x[1]) + _mm256_unpackhi_ps(x[0], x[1]);
    Floats cd = _mm256_unpacklo_ps(x[2], x[3]) + _mm256_unpackhi_ps(x[2], x[3]);
    return fold(_mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee));
#else
    return sum_lanes_of_four(x);
#endif
}

// Stores 16 numbers, which are from 0 to 127, as bytes.
INLINE void store_bytes(uint8_t *bytes, const Ints x[16 / LANES]) {
#if defined(__AVX512BW__) && LANES == 16
    _mm_storeu_si128((__m128i *)bytes, _mm512_cvtepi32_epi8((__m512i)x[0]));
#elif defined(__AVX2__) && LANES == 8
    __m256i shorts = _mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]), 0xd8);
    __m128i both = _mm_packs_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1));
    _mm_storeu_si128((__m128i *)bytes, both);
#else
    for (int i = 0; i < 16; i++) bytes[i] = x[i / LANES][i % LANES];
#endif
}

// A bit for each of 64 numbers, which is set if the number is at least `threshold`.
INLINE uint64_t at_least(const float *x, float threshold) {
    uint64_t bits = 0;
#if defined(__AVX512BW__)
    for (int i = 0; i < 64; i += 16)
        bits |= (uint64_t)_mm512_cmp_ps_mask(_mm512_loadu_ps(x + i), _mm512_set1_ps(threshold), _CMP_GE_OQ)
                << i;
#elif defined(__SSE2__) && !defined(EMULATED_X86)
    for (int i = 0; i < 64; i += 4)
        bits |= (uint64_t)_mm_movemask_ps(_mm_cmpge_ps(_mm_loadu_ps(x + i), _mm_set1_ps(threshold))) << i;
#else
    for (int i = 0; i < 64; i++) bits |= (uint64_t)(x[i] >= threshold) << i;
#endif
    return bits;
}

// The same, where only `count` numbers may be left.
INLINE uint64_t at_least_of(const float *x, int count, float threshold) {
    if (count >= 64) return at_least(x, threshold);
    uint64_t bits = 0;
    ROLLED for (int i = 0; i < count; i++) bits |= (uint64_t)(x[i] >= threshold) << i;
    return bits;
}
