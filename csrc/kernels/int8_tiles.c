// Products of int8 weights with inputs that are quantized as they come.

#include "dot16.h"
#include "tiles.h"

enum { TALL = VECTOR_REGISTERS > 16 ? 6 : 4 };

// One pass finds both ends. Each has two vectors, so that more comparisons are under way at once.
INLINE Range range_of(const float *x, int count) {
    int whole = count / PANEL * PANEL;
    Floats high[2] = {x[0] - (Floats){0}, x[0] - (Floats){0}}, low[2] = {high[0], high[0]};
    for (int first = 0; first < whole; first += PANEL) {
        UNROLLED for (int h = 0; h < 2; h++) {
            Floats next = ((const Floats *)(x + first))[h];
            high[h] = larger(next, high[h]);
            low[h] = smaller(next, low[h]);
        }
    }
    Floats top = larger(high[0], high[1]), bottom = smaller(low[0], low[1]);
    float highest = largest_of((float *)&top, LANES), lowest = smallest_of((float *)&bottom, LANES);
    for (int i = whole; i < count; i++) {
        highest = x[i] > highest ? x[i] : highest;
        lowest = x[i] < lowest ? x[i] : lowest;
    }
    return (Range){lowest, (highest - lowest) / 127};
}

Range quantize(const float *x, int count, uint8_t *levels, size_t group_stride) {
    Range range = range_of(x, count);
    float per_step = range.step > 1e-30f ? 1 / range.step : 0;
    for (int first = 0; first < count; first += GROUP, levels += group_stride) {
        float last[GROUP];
        const Floats *group = (const Floats *)(x + first);
        if (first + GROUP > count) {
            for (int i = 0; i < GROUP; i++) last[i] = first + i < count ? x[first + i] : range.low;
            group = (const Floats *)last;
        }
        Ints rounded[GROUP / LANES];
        UNROLLED for (int i = 0; i < GROUP / LANES; i++) rounded[i] =
            __builtin_convertvector((group[i] - range.low) * per_step + 0.5f, Ints) & 127;
        store_bytes(levels, rounded);
    }
    return range;
}

// The levels are stored as [rows / TALL][groups][TALL][GROUP].
void pack_int8_rows(void *context, int first, int end) {
    const Block *block = context;
    size_t inputs = block->matrix->inputs;
    size_t padded = round_up(inputs, GROUP);
    for (int row = first; row < end; row++) {
        uint8_t *packed = (uint8_t *)block->packed_x + row / TALL * TALL * padded + row % TALL * GROUP;
        block->ranges[row] = quantize(block->x + row * inputs, inputs, packed, TALL * GROUP);
    }
}

// `rows` has to be a constant, so that the compiler keeps the sums in registers.
INLINE void tile(const Block *block, const char *panel, int top, int first, Prefetch *prefetch, int rows) {
    const Matrix *matrix = block->matrix;
    size_t inputs = round_up(matrix->inputs, GROUP);
    const int32_t *levels = (const int32_t *)block->packed_x + top * inputs / 4;
    const Ints *weights = (const Ints *)panel;
    Ints left[TALL] = {0};
    Ints right[TALL] = {0};
    ROLLED for (size_t groups = inputs / GROUP; groups; groups--, weights += 8, levels += 4 * TALL) {
        fetch_ahead(prefetch, weights, 8 * sizeof(Ints));
#ifdef ADD_DOT4
        UNROLLED for (int quad = 0; quad < 4; quad++) {
            UNROLLED for (int r = 0; r < rows; r++) {
                Ints four = levels[4 * r + quad] + (Ints){0};
                left[r] = ADD_DOT4(left[r], four, weights[2 * quad]);
                right[r] = ADD_DOT4(right[r], four, weights[2 * quad + 1]);
                KEEP_IN_REGISTERS(left[r], right[r]);
            }
        }
#else
        UNROLLED for (int r = 0; r < rows; r++) {
            // With few registers, the weights are best read again for each row. GCC would copy them instead.
            if (VECTOR_REGISTERS == 16) __asm__ volatile("" : "+r"(weights));
            add_dot16(&left[r], &right[r], levels + 4 * r, weights);
            KEEP_IN_REGISTERS(left[r], right[r]);
        }
#endif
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

void int8_panels(void *context, int first_panel, int end_panel) {
    const Block block = *(const Block *)context;
    size_t bytes = panel_bytes(block.matrix->inputs, INT8);
    for (int number = first_panel; number < end_panel; number++) {
        const char *panel = block.matrix->panels + number * bytes;
        int first = number * PANEL;
        Prefetch prefetch = start_prefetch(panel + bytes, block.rows / TALL);
        int top = 0;
        for (; block.rows - top >= TALL && block.rows > 4; top += TALL)
            tile(&block, panel, top, first, &prefetch, TALL);
        int rest = block.rows - top;
        if (rest == 1) tile(&block, panel, top, first, NULL, 1);
        if (rest == 2) tile(&block, panel, top, first, NULL, 2);
        if (rest == 3) tile(&block, panel, top, first, NULL, 3);
        if (rest == 4) tile(&block, panel, top, first, NULL, 4);
        if (TALL > 5 && rest == 5) tile(&block, panel, top, first, NULL, TALL - 1);
    }
}
