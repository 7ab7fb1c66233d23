// The result is computed in tiles of a few rows by one panel, whose sums stay in registers.

#include "matmul.h"

#include "dot4.h"

enum {
    FP32_TILE_ROWS = 6,
    INT8_TILE_ROWS = VECTOR_REGISTERS > 16 ? 6 : 4,
    BLOCK_BYTES = 192 << 10,    // of input rows, which stay in the cache while all the panels pass by
    PREFETCH_VECTORS = 32,      // how far ahead the weights are fetched
    WORK_PER_THREAD = 32 << 10  // the fewest multiplications that are worth a thread
};

// A row of inputs is quantized to 7 bits: x = low + step * level.
// With 8 bits, the sum of two products would overflow the 16 bits that AVX2 gives it.
typedef struct {
    float low, step;
} Range;

// The multiplication of one block of rows.
typedef struct {
    const Matrix *matrix;
    const float *bias;
    int rows;
    const float *x;
    int32_t *levels;  // in int8: [rows][inputs / 4], with four levels in each
    Range *ranges;    // in int8: [rows]
    float *y;
} Block;

static Range quantize(const float *x, int count, uint8_t *levels) {
    float low = x[0];
    float high = x[0];
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int i = 0; i < count; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    float step = (high - low) / 127;
    float per_step = step > 1e-30f ? 1 / step : 0;
    for (int i = 0; i < count; i++) levels[i] = (uint8_t)(int)((x[i] - low) * per_step + 0.5f);
    return (Range){low, step};
}

// Adds the bias to one row of a tile, and writes it. The last panel may be only partly used.
INLINE void store(const Block *block, int row, int first, Floats left, Floats right) {
    int outputs = block->matrix->outputs;
    float *y = block->y + (size_t)row * outputs + first;
    if (first + PANEL <= outputs) {
        if (block->bias) {
            left += *(const Floats *)(block->bias + first);
            right += *(const Floats *)(block->bias + first + LANES);
        }
        *(Floats *)y = left;
        *(Floats *)(y + LANES) = right;
        return;
    }
    Floats both[] = {left, right};
    memcpy(y, both, (outputs - first) * sizeof(float));
    for (int i = 0; block->bias && i < outputs - first; i++) y[i] += block->bias[first + i];
}

// Adds the next `count` inputs of each row to its sums.
INLINE void add_inputs(Floats *left, Floats *right, int rows, const float **x, const Floats *weights,
                       int count) {
    UNROLLED for (int i = 0; i < count; i++) {
        __builtin_prefetch(weights + 2 * i + PREFETCH_VECTORS);
        if (LANES == 16) __builtin_prefetch(weights + 2 * i + 1 + PREFETCH_VECTORS);
        Floats left_weights = weights[2 * i];
        Floats right_weights = weights[2 * i + 1];
        UNROLLED for (int r = 0; r < rows; r++) {
            Floats input = x[r][i] - (Floats){0};
            left[r] = multiply_add(left[r], input, left_weights);
            right[r] = multiply_add(right[r], input, right_weights);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        x[r] += count;
        __asm__("" : "+r"(x[r]));  // or GCC gives each input an address of its own, and runs out of registers
    }
}

// In both kinds of tile `rows` has to be a constant, so that the compiler keeps the sums in registers.
INLINE void fp32_tile(const Block *block, int top, int first, int rows) {
    size_t inputs = block->matrix->inputs;
    const Floats *weights = (const Floats *)((const float *)block->matrix->panels + first * inputs);
    Floats left[FP32_TILE_ROWS] = {0};
    Floats right[FP32_TILE_ROWS] = {0};
    const float *x[FP32_TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) x[r] = block->x + (top + r) * inputs;
    ROLLED for (size_t i = inputs / 4; i; i--, weights += 8) add_inputs(left, right, rows, x, weights, 4);
    ROLLED for (size_t i = inputs % 4; i; i--, weights += 2) add_inputs(left, right, rows, x, weights, 1);
    UNROLLED for (int r = 0; r < rows; r++) store(block, top + r, first, left[r], right[r]);
}

INLINE void int8_tile(const Block *block, int top, int first, int rows) {
    const Matrix *matrix = block->matrix;
    size_t quads = (matrix->inputs + 3) / 4;
    const Ints *weights = (const Ints *)((const int32_t *)matrix->panels + first * quads);
    const int32_t *x = block->levels + top * quads;
    Ints left[INT8_TILE_ROWS] = {0};
    Ints right[INT8_TILE_ROWS] = {0};
    for (size_t i = 0; i < quads; i++, weights += 2) {
        __builtin_prefetch(weights + PREFETCH_VECTORS);
        if (LANES == 16) __builtin_prefetch(weights + 1 + PREFETCH_VECTORS);
        UNROLLED for (int r = 0; r < rows; r++) {
            Ints levels = x[r * quads + i] + (Ints){0};
            left[r] = add_dot4(left[r], levels, weights[0]);
            right[r] = add_dot4(right[r], levels, weights[1]);
        }
    }
    const Floats *scales = (const Floats *)(matrix->scales + first);
    const Floats *sums = (const Floats *)(matrix->sums + first);
    UNROLLED for (int r = 0; r < rows; r++) {
        Range range = block->ranges[top + r];
        store(block, top + r, first,
              __builtin_convertvector(left[r], Floats) * scales[0] * range.step + sums[0] * range.low,
              __builtin_convertvector(right[r], Floats) * scales[1] * range.step + sums[1] * range.low);
    }
}

static void fp32_panels(void *context, int first_panel, int end_panel) {
    const Block block = *(const Block *)context;
    for (int first = first_panel * PANEL; first < end_panel * PANEL; first += PANEL) {
        int top = 0;
        // Eight rows are faster as two fours than as a six and a two.
        for (; block.rows - top >= 6 && block.rows - top != 8; top += 6) fp32_tile(&block, top, first, 6);
        for (; block.rows - top >= 4; top += 4) fp32_tile(&block, top, first, 4);
        if (block.rows - top == 3) fp32_tile(&block, top, first, 3);
        if (block.rows - top == 2) fp32_tile(&block, top, first, 2);
        if (block.rows - top == 1) fp32_tile(&block, top, first, 1);
    }
}

static void int8_panels(void *context, int first_panel, int end_panel) {
    const Block block = *(const Block *)context;
    for (int first = first_panel * PANEL; first < end_panel * PANEL; first += PANEL) {
        int top = 0;
        for (; INT8_TILE_ROWS == 6 && block.rows - top >= 6 && block.rows - top != 8; top += 6)
            int8_tile(&block, top, first, INT8_TILE_ROWS);
        for (; block.rows - top >= 4; top += 4) int8_tile(&block, top, first, 4);
        if (block.rows - top == 3) int8_tile(&block, top, first, 3);
        if (block.rows - top == 2) int8_tile(&block, top, first, 2);
        if (block.rows - top == 1) int8_tile(&block, top, first, 1);
    }
}

bool matmul(Pool *pool, const Matrix *matrix, const float *bias, const float *x, int rows, float *y) {
    bool int8 = matrix->scales;
    size_t inputs = matrix->inputs;
    size_t quads = (inputs + 3) / 4;
    int panels = (matrix->outputs + PANEL - 1) / PANEL;
    int block_rows = min_int(rows, 12 * (1 + BLOCK_BYTES / (12 * inputs * (int8 ? 1 : 4))));
    Block block = {.matrix = matrix, .bias = bias};
    if (int8) {
        block.ranges = calloc(block_rows, sizeof(Range) + 4 * quads);
        if (!block.ranges) return false;
        block.levels = (int32_t *)(block.ranges + block_rows);
    }
    for (int top = 0; top < rows; top += block_rows) {
        block.rows = min_int(block_rows, rows - top);
        block.x = x + top * inputs;
        block.y = y + (size_t)top * matrix->outputs;
        for (int r = 0; int8 && r < block.rows; r++)
            block.ranges[r] = quantize(block.x + r * inputs, inputs, (uint8_t *)(block.levels + r * quads));
        int grain = 1 + WORK_PER_THREAD / (block.rows * inputs * PANEL);
        parallel_for(pool, panels, grain, int8 ? int8_panels : fp32_panels, &block);
    }
    free(block.ranges);
    return true;
}
