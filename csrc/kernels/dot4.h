// The inner step of an int8 product, in each instruction set. All of them give exactly the same sums.
#pragma once

#include "simd.h"

#if defined(__AVX512BW__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

// The tests define EMULATED_X86 and EMULATED_VNNI, and supply the instructions from SIMDe.
#if defined(__SSE2__) && !defined(EMULATED_X86)
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#endif

// Adds to each lane the dot product of its four levels, from 0 to 127, with its four signed weights.
INLINE Ints add_dot4(Ints sums, Ints levels, Ints weights) {
#if LANES == 16 && (defined(__AVX512VNNI__) || defined(EMULATED_VNNI))
    return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)levels, (__m512i)weights);
#elif LANES == 16 && (defined(__AVX512BW__) || defined(EMULATED_X86))
    __m512i pairs = _mm512_maddubs_epi16((__m512i)levels, (__m512i)weights);
    return sums + (Ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
#elif LANES == 8 && defined(__AVX2__)
    __m256i pairs = _mm256_maddubs_epi16((__m256i)levels, (__m256i)weights);
    return sums + (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
#elif LANES == 4 && defined(__SSE2__)
    // The even bytes and the odd bytes are widened to 16 bits, and multiplied apart.
    __m128i even_levels = _mm_and_si128((__m128i)levels, _mm_set1_epi16(127));
    __m128i even_weights = _mm_srai_epi16(_mm_slli_epi16((__m128i)weights, 8), 8);
    __m128i odd = _mm_madd_epi16(_mm_srli_epi16((__m128i)levels, 8), _mm_srai_epi16((__m128i)weights, 8));
    return sums + (Ints)_mm_madd_epi16(even_levels, even_weights) + (Ints)odd;
#elif LANES == 4 && defined(__ARM_FEATURE_DOTPROD)
    return (Ints)vdotq_s32((int32x4_t)sums, (int8x16_t)levels, (int8x16_t)weights);
#else
    for (int shift = 0; shift < 32; shift += 8)
        sums += (levels >> shift & 127) * (((weights >> shift & 255) ^ 128) - 128);
    return sums;
#endif
}
