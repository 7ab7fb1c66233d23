// Products of int8 weights with inputs that are quantized as they come.

#include "dot16.h"
#include "tiles.h"

enum { TALL = VECTOR_REGISTERS > 16 ? 6 : 4 };

Range quantize(const float *x, int count, uint8_t *levels) {
    float high = largest_of(x, count);
    float low = smallest_of(x, count);
    float step = (high - low) / 127;
    float per_step = step > 1e-30f ? 1 / step : 0;
    for (int i = 0; i < count; i++) levels[i] = (int)((x[i] - low) * per_step + 0.5f) & 127;
    return (Range){low, step};
}

// The levels are stored as [rows / TALL][groups][TALL][GROUP].
void pack_int8_rows(void *context, int first, int end) {
    const Block *block = context;
    size_t inputs = block->matrix->inputs;
    size_t padded = round_up(inputs, GROUP);
    uint8_t levels[padded];
    memset(levels, 0, padded);
    for (int row = first; row < end; row++) {
        block->ranges[row] = quantize(block->x + row * inputs, inputs, levels);
        char *packed = (char *)block->packed_x + row / TALL * TALL * padded + row % TALL * GROUP;
        for (size_t i = 0; i < padded; i += GROUP) memcpy(packed + i * TALL, levels + i, GROUP);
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
        UNROLLED for (int r = 0; r < rows; r++) {
            // With few registers, the weights are best read again for each row. GCC would copy them instead.
            if (VECTOR_REGISTERS == 16) __asm__ volatile("" : "+r"(weights));
            add_dot16(&left[r], &right[r], levels + 4 * r, weights);
            KEEP_IN_REGISTERS(left[r], right[r]);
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
