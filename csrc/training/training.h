// What the C files for training share.
#pragma once

#include <stddef.h>

#include "../kernels/simd.h"
#include "api.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

typedef struct {
    float *data;
    ptrdiff_t row_stride, column_stride;  // in floats
} View;

static inline View transposed(View x) { return (View){x.data, x.column_stride, x.row_stride}; }

// The view that starts at x[row][column].
static inline View offset(View x, ptrdiff_t row, ptrdiff_t column) {
    return (View){x.data + row * x.row_stride + column * x.column_stride, x.row_stride, x.column_stride};
}

// A tile's sums have to fit the registers. AVX-512 has 32 of those, where AVX2 has 16.
enum { TILE_ROWS = LANES == 16 ? 8 : 6 };
typedef Floats Tile[TILE_ROWS][2];

#define EACH_ROW(rows) _Pragma("GCC unroll 8") for (int r = 0; r < (rows); r++)
#define EACH_VECTOR(rows) EACH_ROW(rows) UNROLLED for (int h = 0; h < 2; h++)

// sums += a b, for a column of a and a panel's width of a row of b. `rows` has to be a constant.
INLINE void add_outer(Tile sums, int rows, const float *a, ptrdiff_t row_stride, const float *b) {
    Floats left = *(const Floats *)b, right = *(const Floats *)(b + LANES);
    EACH_ROW(rows) {
        Floats x = a[r * row_stride] - (Floats){0};
        sums[r][0] = multiply_add(sums[r][0], x, left);
        sums[r][1] = multiply_add(sums[r][1], x, right);
    }
}

static inline Floats *vectors(View x, int row) { return (Floats *)(x.data + row * x.row_stride); }

// The first four rows and columns of y become the transpose of x's. The rows of both are contiguous.
INLINE void transpose_four(View x, View y) {
#ifdef __SSE__
    __m128 rows[4];
    UNROLLED for (int r = 0; r < 4; r++) rows[r] = _mm_loadu_ps(x.data + r * x.row_stride);
    _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
    UNROLLED for (int r = 0; r < 4; r++) _mm_storeu_ps(y.data + r * y.row_stride, rows[r]);
#else
    for (int i = 0; i < 16; i++) y.data[i / 4 * y.row_stride + i % 4] = x.data[i % 4 * x.row_stride + i / 4];
#endif
}

enum { MIN_PARALLEL_SIZE = 16 << 10 };  // elements

// Random bits as a hash of the index, so that no thread or later pass needs a generator's state.
static inline uint32_t random_bits(uint32_t index, uint64_t seed) {
    uint32_t x = index * 0x9e3779b1u + (uint32_t)seed;
    x = ((x ^ x >> 16) + (uint32_t)(seed >> 32)) * 0x7feb352du;
    return (x ^ x >> 15) * 0x846ca68bu;
}

static inline int ceil_div(int count, int size) { return (count + size - 1) / size; }
