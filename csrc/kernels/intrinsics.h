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

INLINE Floats load_bf16(const Bf16 *x) {
#if defined(__AVX512BW__) && LANES == 16
    Bits wide = (Bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)x));
#elif defined(__AVX2__) && LANES == 8
    Bits wide = (Bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)x));
#else
    typedef uint16_t Narrow __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
    Bits wide = __builtin_convertvector(*(const Narrow *)x, Bits);
#endif
    return (Floats)(wide << 16);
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
