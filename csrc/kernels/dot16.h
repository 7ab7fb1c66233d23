// The inner step of an int8 product, in each instruction set. All of them give exactly the same sums.
#pragma once

#include "intrinsics.h"

#if LANES == 16 && defined(__AVX512VNNI__)
// With the intrinsic, GCC moves the sums between registers.
INLINE Ints add_dot4(Ints sums, Ints levels, Ints weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(levels), "v"(weights));
    return sums;
}
#define ADD_DOT4 add_dot4
#elif LANES == 16 && defined(EMULATED_VNNI)
#define ADD_DOT4(sums, a, b) (Ints) _mm512_dpbusd_epi32((__m512i)(sums), (__m512i)(a), (__m512i)(b))
#elif LANES == 4 && defined(__ARM_FEATURE_DOTPROD)
#define ADD_DOT4(sums, a, b) (Ints) vdotq_s32((int32x4_t)(sums), (int8x16_t)(a), (int8x16_t)(b))
#endif

// In each 16-bit lane, the dot product of its two levels with its two signed weights.
INLINE Shorts dot2(Ints levels, Ints weights) {
#if LANES == 16 && (defined(__AVX512BW__) || defined(EMULATED_X86))
    return (Shorts)_mm512_maddubs_epi16((__m512i)levels, (__m512i)weights);
#elif LANES == 8 && defined(__AVX2__)
    return (Shorts)_mm256_maddubs_epi16((__m256i)levels, (__m256i)weights);
#else
    Shorts even_weights = (((Shorts)weights & 255) ^ 128) - 128;
    return ((Shorts)levels & 127) * even_weights + ((Shorts)levels >> 8) * ((Shorts)weights >> 8);
#endif
}

// In each 32-bit lane, the sum of its two halves.
INLINE Ints widen_pairs(Shorts x) { return multiply_pairs(x, 1 + (Shorts){0}); }

// Adds the products of one row's 16 levels, from 0 to 127, with a panel's weights for them, which are
// [4][2] vectors. `left` and `right` are the sums of the panel's two halves. It is for builds without
// ADD_DOT4.
INLINE void add_dot16(Ints *left, Ints *right, const int32_t *levels, const Ints *weights) {
    Shorts left_pairs = {0};
    Shorts right_pairs = {0};
    UNROLLED for (int quad = 0; quad < 4; quad++) {
        Ints four = levels[quad] + (Ints){0};
        left_pairs += dot2(four, weights[2 * quad]);
        right_pairs += dot2(four, weights[2 * quad + 1]);
    }
    *left += widen_pairs(left_pairs);
    *right += widen_pairs(right_pairs);
}

// In each lane, the dot product of its own 16 levels and weights, each of which are four vectors.
INLINE Ints lane_dots(const Ints *levels, const Ints *weights) {
#ifdef ADD_DOT4
    Ints sums = {0};
    UNROLLED for (int quad = 0; quad < 4; quad++) sums = ADD_DOT4(sums, levels[quad], weights[quad]);
    return sums;
#else
    Shorts pairs = {0};
    UNROLLED for (int quad = 0; quad < 4; quad++) pairs += dot2(levels[quad], weights[quad]);
    return widen_pairs(pairs);
#endif
}
