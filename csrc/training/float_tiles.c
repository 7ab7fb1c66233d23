// The tiles of a matrix multiplication in fp32.

#include "matmul.h"

enum { MAX_DEPTH = 384 };
_Static_assert(BLOCK + STRIP * MAX_DEPTH <= SCRATCH, "a strip fits");

// Packs at most a strip of a transposed a into [tiles][depth][TILE_ROWS].
static void pack_strip(View a, int rows, int depth, float *tiles) {
    if (a.row_stride == 1 && rows == STRIP) {
        for (int k = 0; k < depth; k++) {
            for (int r = 0; r < STRIP; r += 16) __builtin_prefetch(offset(a, r, k + 8).data);
            for (int r = 0; r < STRIP; r += TILE_ROWS)
                memcpy(tiles + r * depth + k * TILE_ROWS, a.data + k * a.column_stride + r,
                       TILE_ROWS * sizeof(float));
        }
        return;
    }
    for (int r = 0; r < rows; r += TILE_ROWS)
        for (int k = 0; k < depth; k++)
            for (int i = 0; i < TILE_ROWS; i++) *tiles++ = *offset(a, min_int(r + i, rows - 1), k).data;
}

// A packed tile of a times a packed block. The tile's strides have to be constants, to spare registers.
INLINE void multiply_tile(const Matmul *p, View tile, const float *b) {
    for (int j = 0; j < p->columns; j += PANEL) {
        EACH_ROW(TILE_ROWS) __builtin_prefetch(offset(p->c, r, j).data, 1);
        for (int r = 0; p->gate && r < TILE_ROWS; r++) __builtin_prefetch(p->gate + r * p->c.row_stride + j);
        if (tile.column_stride == 1 && j < p->depth)  // what the next tile will be packed from
            EACH_ROW(TILE_ROWS)
        __builtin_prefetch(offset(p->a, r + TILE_ROWS, j).data, 0, 2);
        Tile sums = {0};
        const float *a = tile.data, *end = b + p->depth / 4 * 4 * PANEL;
        ROLLED for (; b < end; a += 4 * tile.column_stride, b += 4 * PANEL) {
            if (LANES == 16) EACH_ROW(8) __builtin_prefetch(b + 8 * PANEL + 16 * r);  // two turns ahead
            UNROLLED for (int k = 0; k < 4; k++)
                add_outer(sums, TILE_ROWS, a + k * tile.column_stride, tile.row_stride, b + k * PANEL);
        }
        ROLLED for (int k = p->depth % 4; k; k--, a += tile.column_stride, b += PANEL)
            add_outer(sums, TILE_ROWS, a, tile.row_stride, b);
        finish(p, j, sums, TILE_ROWS);
    }
}

static __attribute__((noinline)) void multiply_row_major_tile(const Matmul *p, float *tile,
                                                              const float *panels) {
    for (int r = 0; r < TILE_ROWS; r++)
        memcpy(tile + r * MAX_DEPTH, offset(p->a, min_int(r, p->rows - 1), 0).data, p->depth * sizeof(float));
    multiply_tile(p, (View){tile, MAX_DEPTH, 1}, panels);
}

static __attribute__((noinline)) void multiply_transposed_tile(const Matmul *p, float *tile,
                                                               const float *panels) {
    multiply_tile(p, (View){tile, 1, TILE_ROWS}, panels);
}

static void add_row_sums(View a, int rows, int depth, float *into) {
    float sums[STRIP] = {0};
    for (int k = 0; k < depth; k++) {
        if (a.row_stride == 1 && rows == STRIP)  // constant bounds let this loop vectorize
            for (int r = 0; r < STRIP; r++) sums[r] += a.data[k * a.column_stride + r];
        else
            for (int r = 0; r < rows; r++) sums[r] += *offset(a, r, k).data;
    }
    for (int r = 0; r < rows; r++) into[r] += sums[r];
}

static void run_strip(const Matmul *p, float *scratch) {
    float *tiles = scratch + BLOCK;
    if (p->a.column_stride != 1) pack_strip(p->a, p->rows, p->depth, tiles);
    if (p->row_sums) add_row_sums(p->a, p->rows, p->depth, p->row_sums);
    for (int r = 0; r < p->rows; r += TILE_ROWS) {
        Matmul rows = submatrix(*p, r, TILE_ROWS, 0, p->columns);
        if (p->a.column_stride == 1)
            multiply_row_major_tile(&rows, tiles, scratch);
        else
            multiply_transposed_tile(&rows, tiles + r * p->depth, scratch);
    }
}

static int block_columns(int depth) { return BLOCK / depth; }

const Tiles FLOAT_TILES = {MAX_DEPTH, 4, block_columns, pack_panels, run_strip};
