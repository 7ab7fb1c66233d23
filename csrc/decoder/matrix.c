// Products with weights that were packed once. A row's result never depends on the rows beside it.

#include "engine.h"

#ifdef __SSSE3__
#include <immintrin.h>
#endif

enum {
    FLOAT_ROWS = 6,  // the rows of a tile, whose sums have to fit the registers
    INT_ROWS = 4,
    BLOCK_BYTES = 192 << 10,   // of inputs, which stay in the cache while all panels pass
    AHEAD = 32,                // vectors to prefetch
    WORTH_THREADS = 100 << 10  // multiplications
};

const int panel_width = PANEL;

// A row of inputs in 7 bits: x = low + step * level. With 8, the sum of two products would overflow 16.
typedef struct {
    float low, step;
} Range;

static Range quantize(const float *x, int count, uint8_t *levels) {
    float low = x[0], high = x[0];
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    float step = (high - low) / 127, per_step = step > 1e-30f ? 1 / step : 0;
    for (int i = 0; i < count; i++) levels[i] = (uint8_t)(int)((x[i] - low) * per_step + 0.5f);
    return (Range){low, step};
}

// In each lane, the sum of the products of four levels with four weights.
INLINE Ints dot4(Ints levels, Ints weights) {
#if LANES == 16 && defined(__AVX512BW__)
    return (Ints)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)levels, (__m512i)weights),
                                   _mm512_set1_epi16(1));
#elif LANES == 8 && defined(__AVX2__)
    return (Ints)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)levels, (__m256i)weights),
                                   _mm256_set1_epi16(1));
#else
    Ints sums = {0};
    for (int shift = 0; shift < 32; shift += 8)
        sums += (levels >> shift & 127) * (weights << (24 - shift) >> 24);
    return sums;
#endif
}

INLINE void store(const Matrix *matrix, int first, Floats left, Floats right, float *row) {
    const Floats *bias = (const Floats *)(matrix->bias + first);
    if (first + PANEL <= matrix->outputs) {
        ((Floats *)(row + first))[0] = left + bias[0];
        ((Floats *)(row + first))[1] = right + bias[1];
    } else {
        Floats whole[] = {left + bias[0], right + bias[1]};
        memcpy(row + first, whole, (matrix->outputs - first) * sizeof(float));
    }
}

// The next `count` inputs of each row.
INLINE void add_inputs(Floats *left, Floats *right, int rows, const float **x, const Floats *weights,
                       int count) {
    UNROLLED for (int i = 0; i < count; i++) {
        __builtin_prefetch(weights + 2 * i + AHEAD);
        Floats first = weights[2 * i], second = weights[2 * i + 1];
        UNROLLED for (int r = 0; r < rows; r++) {
            Floats input = x[r][i] - (Floats){0};
            left[r] = multiply_add(left[r], input, first), right[r] = multiply_add(right[r], input, second);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        x[r] += count;
        __asm__("" : "+r"(x[r]));  // or GCC gives each input an address of its own, and runs out of registers
    }
}

INLINE void float_tile(const Matrix *matrix, int first, const float *x, int rows, float *y) {
    size_t inputs = matrix->inputs;
    const Floats *weights = (const Floats *)((const float *)matrix->panels + first * inputs);
    Floats left[FLOAT_ROWS] = {0}, right[FLOAT_ROWS] = {0};
    const float *next[FLOAT_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) next[r] = x + r * inputs;
    ROLLED for (size_t i = inputs / 4; i; i--, weights += 8) add_inputs(left, right, rows, next, weights, 4);
    ROLLED for (size_t i = inputs % 4; i; i--, weights += 2) add_inputs(left, right, rows, next, weights, 1);
    UNROLLED for (int r = 0; r < rows; r++)
        store(matrix, first, left[r], right[r], y + (size_t)r * matrix->outputs);
}

INLINE void int_tile(const Matrix *matrix, int first, const int32_t *x, const Range *ranges, int rows,
                     float *y) {
    size_t fours = (matrix->inputs + 3) / 4;
    const Ints *weights = (const Ints *)((const int32_t *)matrix->panels + first * fours);
    Ints left[INT_ROWS] = {0}, right[INT_ROWS] = {0};
    for (size_t i = 0; i < fours; i++, weights += 2) {
        __builtin_prefetch(weights + AHEAD);
        UNROLLED for (int r = 0; r < rows; r++) {
            Ints levels = x[r * fours + i] + (Ints){0};
            left[r] += dot4(levels, weights[0]);
            right[r] += dot4(levels, weights[1]);
        }
    }
    const Floats *scales = (const Floats *)(matrix->scales + first),
                 *sums = (const Floats *)(matrix->sums + first);
    UNROLLED for (int r = 0; r < rows; r++) {
        float low = ranges[r].low, step = ranges[r].step;
        store(matrix, first, __builtin_convertvector(left[r], Floats) * scales[0] * step + sums[0] * low,
              __builtin_convertvector(right[r], Floats) * scales[1] * step + sums[1] * low,
              y + (size_t)r * matrix->outputs);
    }
}

// Each call of a tile names its rows as a constant, so that the compiler keeps their sums in registers.
static void float_panel(const Matrix *matrix, int first, const float *x, int rows, float *y) {
    size_t in = matrix->inputs, out = matrix->outputs;
    int r = 0;
    for (; rows - r >= 6 && rows - r != 8; r += 6) float_tile(matrix, first, x + r * in, 6, y + r * out);
    for (; rows - r >= 4; r += 4) float_tile(matrix, first, x + r * in, 4, y + r * out);
    if (rows - r == 3) float_tile(matrix, first, x + r * in, 3, y + r * out);
    if (rows - r == 2) float_tile(matrix, first, x + r * in, 2, y + r * out);
    if (rows - r == 1) float_tile(matrix, first, x + r * in, 1, y + r * out);
}

static void int_panel(const Matrix *matrix, int first, const int32_t *x, const Range *ranges, int rows,
                      float *y) {
    size_t in = (matrix->inputs + 3) / 4, out = matrix->outputs;
    int r = 0;
    for (; rows - r >= 4; r += 4) int_tile(matrix, first, x + r * in, ranges + r, 4, y + r * out);
    if (rows - r == 3) int_tile(matrix, first, x + r * in, ranges + r, 3, y + r * out);
    if (rows - r == 2) int_tile(matrix, first, x + r * in, ranges + r, 2, y + r * out);
    if (rows - r == 1) int_tile(matrix, first, x + r * in, ranges + r, 1, y + r * out);
}

bool multiply(const Matrix *matrix, const float *x, int rows, float *y, int threads) {
    size_t inputs = matrix->inputs, outputs = matrix->outputs, fours = (inputs + 3) / 4;
    int block = least(rows, 12 * (1 + BLOCK_BYTES / (12 * inputs * (matrix->scales ? 1 : 4))));
    Range *ranges = NULL;
    if (matrix->scales && !(ranges = calloc(block, sizeof(Range) + 4 * fours))) return false;
    int32_t *levels = ranges ? (int32_t *)(ranges + block) : NULL;

    for (int done = 0; done < rows; done += block, x += block * inputs, y += block * outputs) {
        int count = least(block, rows - done);
        for (int r = 0; ranges && r < count; r++)
            ranges[r] = quantize(x + r * inputs, inputs, (uint8_t *)(levels + r * fours));
        int sharing = count * inputs * outputs >= WORTH_THREADS ? threads : 1;
#pragma omp parallel for num_threads(sharing) if (sharing > 1)
        for (int first = 0; first < matrix->outputs; first += PANEL) {
            if (ranges)
                int_panel(matrix, first, levels, ranges, count, y);
            else
                float_panel(matrix, first, x, count, y);
        }
    }
    free(ranges);
    return true;
}
