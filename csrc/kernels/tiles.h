// A product is computed in tiles of a few rows by one panel, whose sums stay in registers.
#pragma once

#include "matmul.h"

// The multiplication of one block of rows.
typedef struct {
    const Matrix *matrix;
    const float *bias;
    int rows;
    const float *x;
    void *packed_x;  // the rows, in the order in which the tiles read them
    Range *ranges;   // in int8, one for each row
    float *y;
} Block;

// In SPARSE, an input that is not 0.
typedef struct {
    int32_t offset, level;  // the offset is that of its weights within a panel
} Active;

static inline size_t sparse_row_bytes(int inputs) { return (inputs + 2) * sizeof(Active); }

// Each kind of tile has two tasks. One fills `packed_x` for some rows, and one computes some panels.
Task pack_float_rows, float_panels, pack_int8_rows, int8_panels, pack_sparse_rows, sparse_panels;

// Memory is slower than the arithmetic of a single tile, so the weights are fetched ahead. A panel's tall
// tiles each fetch a slice of the next panel, a few lines at a time. A short tile looks ahead in its own
// panel.
typedef struct {
    const char *next;
    size_t stride;  // how far `next` moves for each BYTES_PER_FETCH of weights that a tall tile reads
} Prefetch;

enum { BYTES_PER_FETCH = 256, NEAR_BYTES = 2048 };

INLINE Prefetch start_prefetch(const char *next_panel, int tall_tiles) {
    return (Prefetch){next_panel, min_int(64, BYTES_PER_FETCH / max_int(1, tall_tiles) + 1)};
}

// A tile calls this before it reads `bytes` of weights. `prefetch` is NULL in a short tile.
INLINE void fetch_ahead(Prefetch *prefetch, const void *weights, int bytes) {
    if (!prefetch) {
        UNROLLED for (int i = 0; i < bytes; i += 64)
            __builtin_prefetch((const char *)weights + NEAR_BYTES + i);
        return;
    }
    UNROLLED for (int i = 0; i < bytes; i += BYTES_PER_FETCH) {
        __builtin_prefetch(prefetch->next, 0, 2);
        prefetch->next += prefetch->stride;
    }
}

// matmul.c: `store` for a last panel that is only partly used.
void store_part(float *y, const float *bias, int count, Floats left, Floats right);

// Adds the bias to one row of a tile, and writes it.
INLINE void store(const Block *block, int row, int first, Floats left, Floats right) {
    int outputs = block->matrix->outputs;
    float *y = block->y + (size_t)row * outputs + first;
    if (first + PANEL > outputs) {
        store_part(y, block->bias ? block->bias + first : NULL, outputs - first, left, right);
        return;
    }
    if (block->bias) {
        left += *(const Floats *)(block->bias + first);
        right += *(const Floats *)(block->bias + first + LANES);
    }
    *(Floats *)y = left;
    *(Floats *)(y + LANES) = right;
}
