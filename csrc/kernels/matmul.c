// Cuts a product into blocks of rows, and shares out each block's work among the threads.

#include "tiles.h"

enum {
    BLOCK_BYTES = 256 << 10,     // of input rows, which stay in the cache while all the panels pass by
    BLOCK_ROWS_STEP = 12,        // every tile's height divides this
    WORK_PER_THREAD = 32 << 10,  // the fewest multiplications that are worth a thread
    ROWS_PER_THREAD = 8,         // the fewest rows whose packing is worth a thread
};

void store_part(float *y, const float *bias, int count, Floats left, Floats right) {
    Floats both[] = {left, right};
    memcpy(y, both, count * sizeof(float));
    for (int i = 0; bias && i < count; i++) y[i] += bias[i];
}

bool matmul(Pool *pool, const Matrix *matrix, const float *bias, const float *x, int rows, float *y) {
    bool int8 = matrix->format == INT8;
    size_t inputs = matrix->inputs;
    size_t row_bytes = round_up(inputs, GROUP) * (int8 ? 1 : sizeof(float));
    int blocks = 1 + rows * row_bytes / BLOCK_BYTES;
    int block_rows = round_up((rows + blocks - 1) / blocks, BLOCK_ROWS_STEP);
    size_t packed_bytes = (block_rows + BLOCK_ROWS_STEP) * row_bytes;
    char *memory = malloc(packed_bytes + block_rows * sizeof(Range));
    if (!memory) return false;

    Block block = {
        .matrix = matrix, .bias = bias, .packed_x = memory, .ranges = (Range *)(memory + packed_bytes)};
    int panels = round_up(matrix->outputs, PANEL) / PANEL;
    for (int top = 0; top < rows; top += block_rows) {
        block.rows = min_int(block_rows, rows - top);
        block.x = x + top * inputs;
        block.y = y + (size_t)top * matrix->outputs;
        parallel_for(pool, block.rows, ROWS_PER_THREAD, int8 ? pack_int8_rows : pack_float_rows, &block);
        int grain = 1 + WORK_PER_THREAD / (block.rows * inputs * PANEL);
        parallel_for(pool, panels, grain, int8 ? int8_panels : float_panels, &block);
    }
    free(memory);
    return true;
}
