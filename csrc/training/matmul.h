// What the matrix multiplication shares with its kinds of tiles: fp32, int16 and bf16.
#pragma once

#include "training.h"

// The arguments of `matmul`, or a part of its work.
typedef struct {
    int rows, columns, depth;
    View a, b, c;
    const float *bias;
    float *gate, *row_sums;
    bool accumulate, relu;
} Matmul;

enum {
    BLOCK = (LANES == 16 ? 128 : 64) << 10,  // words of b. Processors with AVX-512 have a larger L2 cache
    STRIP = 48,                              // the rows of a task
    SCRATCH = BLOCK + (48 << 10)             // the words that a thread packs a block and a strip into
};

// One way to multiply. `scratch` begins with the packed block.
typedef struct {
    int max_depth, depth_unit;
    int (*block_columns)(int depth);
    void (*pack_block)(View b, int depth, int columns, float *scratch);
    void (*run_strip)(const Matmul *p, float *scratch);
} Tiles;

extern const Tiles FLOAT_TILES, INT16_TILES, BF16_TILES;

// Those for the `operands` of `matmul`.
const Tiles *tiles_for(const char *operands);

// Runs a whole matmul. `all_scratch` has SCRATCH words for each of `threads`, which are part of a `team`.
void run_matmul(const Matmul *p, const Tiles *tiles, float *all_scratch, int threads, int team);

// Packs b into [panels][depth][PANEL], with zeros after the last column.
void pack_panels(View b, int depth, int columns, float *panels);

// Stores a tile that reaches beyond the last row or the last column.
void finish_edge(const Matmul *p, int first, Tile tile);

// Stores the sums for a panel's columns from `first` on. `rows` is the tile's, and has to be a constant.
INLINE void finish(const Matmul *p, int first, Tile sums, int rows) {
    if (p->rows < rows || first + PANEL > p->columns) {
        Tile edge;
        EACH_VECTOR(rows) edge[r][h] = sums[r][h];
        finish_edge(p, first, edge);
        return;
    }
    View c = offset(p->c, 0, first);
    if (p->accumulate) {
        EACH_VECTOR(rows) sums[r][h] += vectors(c, r)[h];
    } else if (p->bias) {
        EACH_VECTOR(rows) sums[r][h] += ((const Floats *)(p->bias + first))[h];
    }
    if (p->relu) EACH_VECTOR(rows) sums[r][h] = (Floats)((Ints)sums[r][h] & ~(sums[r][h] < 0));
    if (p->gate) {
        View gate = {p->gate + first, c.row_stride, 1};
        EACH_VECTOR(rows) sums[r][h] = (Floats)((Ints)sums[r][h] & (vectors(gate, r)[h] != 0));
    }
    EACH_VECTOR(rows) vectors(c, r)[h] = sums[r][h];
}

// The matmul that computes at most `rows` by `columns` of c, starting at [row][column].
INLINE Matmul submatrix(Matmul p, int row, int rows, int column, int columns) {
    p.rows = min_int(rows, p.rows - row);
    p.columns = min_int(columns, p.columns - column);
    p.a = offset(p.a, row, 0);
    p.b = offset(p.b, 0, column);
    p.c = offset(p.c, row, column);
    if (p.bias) p.bias += column;
    if (p.gate) p.gate += row * p.c.row_stride + column;
    p.row_sums = p.row_sums && column == 0 ? p.row_sums + row : NULL;
    return p;
}
