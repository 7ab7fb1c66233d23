// Vector arithmetic, for the C files of both libraries.

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef LANES  // the floats in a vector register
#if defined(__AVX512BW__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

#define PANEL (2 * LANES)  // the outputs whose weights are stored together

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 6")
#define ROLLED _Pragma("GCC unroll 1")

// Left to itself, GCC moves the sums of an unrolled loop between registers, which halves its speed.
INLINE Floats multiply_add(Floats sum, Floats a, Floats b) {
#if defined(__FMA__) && LANES == 8
    __asm__("vfmadd231ps %1, %2, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

// e^x within 2e-7, written so that a loop over it becomes vector code, which one over expf does not.
static inline float exponential(float x) {
    x = x < -60 ? -60 : x > 60 ? 60 : x;  // beyond this nothing counts, and products would become denormal
    union {
        float real;
        int32_t bits;
    } power = {x * 1.44269504f + 12583039.0f};  // 1.5 * 2^23 + 127
    float twos = power.real - 12583039.0f, r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    power.bits = (int32_t)((uint32_t)power.bits << 23);
    float tail = 1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f)));
    return power.real * (1 + r * (1 + r * (0.5f + r * tail)));
}

static inline int least(int a, int b) { return a < b ? a : b; }

static inline float total(Floats x) {
    typedef float Four __attribute__((vector_size(16)));
    union {
        Floats whole;
        Four parts[LANES / 4];
    } lanes = {x};
    Four sums = lanes.parts[0];
    for (int i = 1; i < LANES / 4; i++) sums += lanes.parts[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// No vector should straddle two lines of the cache.
static inline float *allocate(size_t bytes) { return aligned_alloc(64, (bytes / 64 + 1) * 64); }
