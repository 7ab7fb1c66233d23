// Products in fp32, with weights that are stored in FP32 or BF16.

#include "tiles.h"

// A block is covered by tall tiles, and what is left by short ones. The last may reach past the block.
enum { TALL = VECTOR_REGISTERS > 16 ? 12 : 6, SHORT = 4 };

static int rows_in_tall_tiles(int rows) { return rows == 8 ? 0 : rows / TALL * TALL; }

// A tile's inputs are stored as [inputs / 4][rows][4].
void pack_float_rows(void *context, int first, int end) {
    const Block *block = context;
    int inputs = block->matrix->inputs;
    size_t padded = round_up(inputs, GROUP);
    int tall_rows = rows_in_tall_tiles(block->rows);
    if (end == block->rows) end = tall_rows + round_up(block->rows - tall_rows, SHORT);
    for (int row = first; row < end; row++) {
        int height = row < tall_rows ? TALL : SHORT;
        int in_tile = row < tall_rows ? row % TALL : (row - tall_rows) % SHORT;
        Four *packed = (Four *)((float *)block->packed_x + (row - in_tile) * padded) + in_tile;
        int count = row < block->rows ? inputs : 0;
        const float *x = block->x + (size_t)min_int(row, block->rows - 1) * inputs;
        for (int i = 0; i < count / 4; i++) packed[i * height] = ((const Four *)x)[i];
        for (size_t i = count / 4; i < padded / 4; i++) packed[i * height] = (Four){0};
        for (int i = count / 4 * 4; i < count; i++) packed[i / 4 * height][i % 4] = x[i];
    }
}

// `rows` and `format` have to be constants, so that the compiler keeps the sums in registers.
INLINE void tile(const Block *block, const char *panel, int top, int first, Prefetch *prefetch, int rows,
                 Format format) {
    size_t inputs = round_up(block->matrix->inputs, GROUP);
    const float *x = (const float *)block->packed_x + top * inputs;
    const Floats *weights = (const Floats *)panel;
    int vectors_per_input = format == FP32 ? 2 : 1;
    Floats left[TALL] = {0};
    Floats right[TALL] = {0};
    ROLLED for (size_t quads = inputs / 4; quads; quads--, x += 4 * rows) {
        fetch_ahead(prefetch, weights, 4 * vectors_per_input * sizeof(Floats));
        UNROLLED for (int i = 0; i < 4; i++, weights += vectors_per_input) {
            Floats left_weights = format == FP32 ? weights[0] : (Floats)((Bits)weights[0] << 16);
            Floats right_weights = format == FP32 ? weights[1] : (Floats)((Bits)weights[0] & 0xffff0000);
            UNROLLED for (int r = 0; r < rows / 3; r++) {  // a third balances instructions against loads
                left[r] = multiply_add_number(left[r], x + 4 * r + i, left_weights);
                right[r] = multiply_add_number(right[r], x + 4 * r + i, right_weights);
            }
            UNROLLED for (int r = rows / 3; r < rows; r++) {
                Floats input = x[4 * r + i] - (Floats){0};
                left[r] = multiply_add(left[r], input, left_weights);
                right[r] = multiply_add(right[r], input, right_weights);
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        if (top + r < block->rows) store(block, top + r, first, left[r], right[r]);
    }
}

INLINE void multiply_panel(const Block *block, int number, Format format) {
    size_t bytes = panel_bytes(block->matrix->inputs, format);
    const char *panel = block->matrix->panels + number * bytes;
    int tall_rows = rows_in_tall_tiles(block->rows);
    Prefetch prefetch = start_prefetch(panel + bytes, tall_rows / TALL);
    int top = 0;
    for (; top < tall_rows; top += TALL) tile(block, panel, top, number * PANEL, &prefetch, TALL, format);
    for (; top < block->rows; top += SHORT) tile(block, panel, top, number * PANEL, NULL, SHORT, format);
}

void float_panels(void *context, int first, int end) {
    const Block block = *(const Block *)context;
    for (int number = first; number < end; number++) {
        if (block.matrix->format == FP32)
            multiply_panel(&block, number, FP32);
        else
            multiply_panel(&block, number, BF16);
    }
}
