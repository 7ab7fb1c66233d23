// Vector arithmetic, for the decoder and the training kernels alike.
#pragma once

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

#if defined(__AVX512BW__) || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define PANEL (2 * LANES)  // the outputs whose weights are stored together

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint16_t Bf16 __attribute__((may_alias));  // the upper half of a float

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 12")
#define ROLLED _Pragma("GCC unroll 1")

// Left to itself, GCC moves the sums of an unrolled loop between registers, which halves its speed.
INLINE Floats multiply_add(Floats sum, Floats a, Floats b) {
#if defined(__FMA__) && (LANES == 8 || (LANES == 16 && defined(__AVX512BW__)))
    __asm__("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

// `multiply_add` with a number that is read from memory. In AVX-512 that saves an instruction, and costs a
// load.
INLINE Floats multiply_add_number(Floats sum, const float *a, Floats b) {
#if LANES == 16 && defined(__AVX512BW__)
    __asm__("vfmadd231ps %1%{1to16%}, %2, %0" : "+v"(sum) : "m"(*a), "v"(b));
    return sum;
#else
    return multiply_add(sum, *a - (Floats){0}, b);
#endif
}

// Stops GCC from rearranging the sums of an unrolled loop, which makes it run out of registers.
#if defined(__AVX2__) && LANES == 8 || defined(__AVX512BW__)
#define KEEP_IN_REGISTERS(a, b) __asm__ volatile("" : "+v"(a), "+v"(b))
#else
#define KEEP_IN_REGISTERS(a, b)
#endif

typedef union {
    float real;
    uint32_t bits;
} FloatBits;

// Rounds to the nearest, and a tie to the even one.
static inline Bf16 to_bf16(float x) {
    uint32_t bits = (FloatBits){.real = x}.bits;
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline float from_bf16(Bf16 x) { return (FloatBits){.bits = (uint32_t)x << 16}.real; }

// e^x within 2e-7, written so that a loop over it becomes vector code, which one over expf does not.
static inline float fast_exp(float x) {
    x = x < -60 ? -60 : x > 60 ? 60 : x;  // beyond this nothing counts, and products would become denormal
    union {
        float real;
        int32_t bits;
    } power = {x * 1.44269504f + 12583039.0f};  // 1.5 * 2^23 + 127
    float twos = power.real - 12583039.0f;
    float r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    power.bits = (int32_t)((uint32_t)power.bits << 23);
    float tail = 1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f)));
    return power.real * (1 + r * (1 + r * (0.5f + r * tail)));
}

static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
static inline int clamp(int x, int limit) { return max_int(-limit, min_int(x, limit)); }

INLINE Ints lane_numbers(void) {
    static const int32_t NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const Ints *)NUMBERS;
}

INLINE Floats blend(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

// The sum of a vector's groups of four lanes.
INLINE Four fold(Floats x) {
    union {
        Floats whole;
        Four parts[LANES / 4];
    } lanes = {x};
    Four sums = lanes.parts[0];
    UNROLLED for (int i = 1; i < LANES / 4; i++) sums += lanes.parts[i];
    return sums;
}

static inline float sum_lanes(Floats x) {
    Four sums = fold(x);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// sum_lanes of each of four vectors.
INLINE Four sum_lanes_of_four(const Floats *x) {
    Four a = fold(x[0]), b = fold(x[1]), c = fold(x[2]), d = fold(x[3]);
    Four ab = (Four){a[0], b[0], a[1], b[1]} + (Four){a[2], b[2], a[3], b[3]};
    Four cd = (Four){c[0], d[0], c[1], d[1]} + (Four){c[2], d[2], c[3], d[3]};
    return (Four){ab[0], ab[1], cd[0], cd[1]} + (Four){ab[2], ab[3], cd[2], cd[3]};
}

// In each lane, a > b ? a : b. GCC makes three instructions of that, unless it may ignore NaN.
#if defined(__AVX2__) && LANES == 8 || defined(__AVX512BW__)
#define LARGER(a, b, Mask)                                            \
    ({                                                                \
        typeof(b) result;                                             \
        __asm__("vmaxps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b)); \
        result;                                                       \
    })
#else
#define LARGER(a, b, Mask) ((typeof(a))((((a) > (b)) & (Mask)(a)) | (~((a) > (b)) & (Mask)(b))))
#endif

INLINE Floats larger(Floats a, Floats b) { return LARGER(a, b, Ints); }
INLINE Floats smaller(Floats a, Floats b) { return -larger(-a, -b); }

// The largest of the numbers, once each is multiplied by `sign`.
INLINE float signed_largest(const float *x, int count, float sign) {
    typedef int32_t FourInts __attribute__((vector_size(16)));
    union {
        Floats whole;
        Four parts[LANES / 4];
    } tops = {-INFINITY - (Floats){0}};
    int i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        const Floats *pair = (const Floats *)(x + i);
        tops.whole = larger(larger(sign * pair[0], sign * pair[1]), tops.whole);
    }
    for (; i + LANES <= count; i += LANES) tops.whole = larger(sign * *(const Floats *)(x + i), tops.whole);
    Four four = tops.parts[0];
    UNROLLED for (int part = 1; part < LANES / 4; part++) four = LARGER(four, tops.parts[part], FourInts);
    float top = four[0];
    UNROLLED for (int lane = 1; lane < 4; lane++) top = four[lane] > top ? four[lane] : top;
    for (; i < count; i++) top = sign * x[i] > top ? sign * x[i] : top;
    return top;
}

INLINE float largest_of(const float *x, int count) { return signed_largest(x, count, 1); }
INLINE float smallest_of(const float *x, int count) { return -signed_largest(x, count, -1); }

// Brings memory into the cache by reading it. A processor drops prefetches that come as thickly as this.
INLINE void read_ahead(const char *start, const char *end) {
    _Pragma("GCC unroll 4") for (; start < end; start += 64)(void) * (const volatile char *)start;
}

// Memory that begins a cache line, so that no vector straddles two.
static inline void *allocate(size_t bytes) { return aligned_alloc(64, (bytes / 64 + 1) * 64); }
