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

typedef struct {
    Task *pack_rows, *run_panels;
} Tiles;

static const Tiles TILES[] = {[FP32] = {pack_float_rows, float_panels},
                              [BF16] = {pack_float_rows, float_panels},
                              [INT8] = {pack_int8_rows, int8_panels},
                              [SPARSE] = {pack_sparse_rows, sparse_panels}};

bool matmul(Pool *pool, const Matrix *matrix, const float *bias, const float *x, int rows, float *y) {
    Format format = matrix->format;
    size_t inputs = matrix->inputs;
    size_t row_bytes = round_up(inputs, GROUP) * (format == FP32 || format == BF16 ? sizeof(float) : 1);
    int blocks = 1 + rows * row_bytes / BLOCK_BYTES;
    if (format == SPARSE) row_bytes = sparse_row_bytes(inputs);  // a usual row fills little of that
    int block_rows = round_up((rows + blocks - 1) / blocks, BLOCK_ROWS_STEP);
    size_t packed_bytes = (block_rows + BLOCK_ROWS_STEP) * row_bytes;
    char *memory = malloc(packed_bytes + block_rows * sizeof(Range));
    if (!memory) return false;

    Block block = {
        .matrix = matrix, .bias = bias, .packed_x = memory, .ranges = (Range *)(memory + packed_bytes)};
    int panels = round_up(matrix->outputs, panel_outputs(format)) / panel_outputs(format);
    for (int top = 0; top < rows; top += block_rows) {
        block.rows = min_int(block_rows, rows - top);
        block.x = x + top * inputs;
        block.y = y + (size_t)top * matrix->outputs;
        parallel_for(pool, block.rows, ROWS_PER_THREAD, TILES[format].pack_rows, &block);
        int grain = 1 + WORK_PER_THREAD / (block.rows * inputs * PANEL);
        parallel_for(pool, panels, grain, TILES[format].run_panels, &block);
    }
    free(memory);
    return true;
}
