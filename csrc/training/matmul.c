// Matrix multiplication for training, with any strides. On AMD's processors it is faster than torch's.
//
// A block of b is packed into panels and stays in the L2 cache, while a few rows of a at a time are
// multiplied by all of it. A task is a strip of rows times a block. Each thread packs its own blocks and has
// its own range of tasks. Shared cores differ in speed, so a thread that finishes early steals others' tasks.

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
    BLOCK = (LANES == 16 ? 128 : 64) << 10,  // floats of b. Processors with AVX-512 have a larger L2 cache
    MAX_DEPTH = 384,
    STRIP = 48,                           // the rows of a task
    SCRATCH = BLOCK + STRIP * MAX_DEPTH,  // the floats that a thread packs into
    MIN_WORK_PER_THREAD = 256 << 10       // multiplications
};

int panel_width(void) { return PANEL; }

// Packs b into [panels][depth][PANEL], with zeros after the last column.
static void pack_block(View b, int depth, int columns, float *panels) {
    int whole = columns / PANEL * PANEL, done = 0;
    if (whole < columns) memset(panels + whole * depth, 0, PANEL * depth * sizeof(float));
    if (b.column_stride == 1) {
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < whole; j += PANEL) {
                __builtin_prefetch(b.data + (k + 4) * b.row_stride + j);
                memcpy(panels + j * depth + k * PANEL, b.data + k * b.row_stride + j, PANEL * sizeof(float));
            }
        done = whole;
    } else if (b.row_stride == 1 && depth % 4 == 0) {
        for (; done + 4 <= columns; done += 4) {
            float *into = panels + done / PANEL * PANEL * depth + done % PANEL;
            for (int k = 0; k < depth; k += 4)
                transpose_four(transposed(offset(b, k, done)), (View){into + k * PANEL, PANEL, 1});
        }
    }
    for (int j = done; j < columns; j++) {
        float *into = panels + j / PANEL * PANEL * depth + j % PANEL;
        for (int k = 0; k < depth; k++) into[k * PANEL] = *offset(b, k, j).data;
    }
}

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

// Stores a tile that reaches beyond the last row or the last column.
static __attribute__((noinline)) void finish_edge(const Matmul *p, int first, Tile tile) {
    for (int r = 0; r < p->rows; r++) {
        for (int j = first; j < min_int(first + PANEL, p->columns); j++) {
            ptrdiff_t at = r * p->c.row_stride + j;
            float bias = p->bias ? p->bias[j] : 0;
            float sum = ((float *)tile[r])[j - first] + (p->accumulate ? p->c.data[at] : bias);
            p->c.data[at] = (p->relu && sum < 0) || (p->gate && p->gate[at] == 0) ? 0 : sum;
        }
    }
}

INLINE void finish(const Matmul *p, int first, Tile sums) {
    View c = offset(p->c, 0, first);
    if (p->accumulate) {
        EACH_VECTOR(TILE_ROWS) sums[r][h] += vectors(c, r)[h];
    } else if (p->bias) {
        EACH_VECTOR(TILE_ROWS) sums[r][h] += ((const Floats *)(p->bias + first))[h];
    }
    if (p->relu) EACH_VECTOR(TILE_ROWS) sums[r][h] = (Floats)((Ints)sums[r][h] & ~(sums[r][h] < 0));
    if (p->gate) {
        View gate = {p->gate + first, c.row_stride, 1};
        EACH_VECTOR(TILE_ROWS) sums[r][h] = (Floats)((Ints)sums[r][h] & (vectors(gate, r)[h] != 0));
    }
    EACH_VECTOR(TILE_ROWS) vectors(c, r)[h] = sums[r][h];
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
        if (p->rows == TILE_ROWS && j + PANEL <= p->columns) {
            finish(p, j, sums);
        } else {
            Tile edge;
            EACH_VECTOR(TILE_ROWS) edge[r][h] = sums[r][h];
            finish_edge(p, j, edge);
        }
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

// The size of the fewest equal parts of at most `most`, in whole units.
static int even_size(int count, int most, int unit) {
    return unit * ceil_div(ceil_div(count, unit), ceil_div(count, most / unit * unit));
}

typedef struct {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} TaskRange;

// A matmul of at most MAX_DEPTH. Only `threads` of the OpenMP team get work: resizing the team is slow.
static void run_depth_slice(const Matmul *p, float *all_scratch, int threads, int team) {
    int columns = even_size(p->columns, BLOCK / p->depth, PANEL), strips = ceil_div(p->rows, STRIP);
    int64_t tasks = (int64_t)strips * ceil_div(p->columns, columns);
    TaskRange ranges[threads];
    for (int t = 0; t < threads; t++) ranges[t] = (TaskRange){tasks * t / threads, tasks * (t + 1) / threads};
#pragma omp parallel for num_threads(team) if (threads > 1)
    for (int t = 0; t < threads; t++) {
        float *scratch = all_scratch + (size_t)t * SCRATCH;
        int packed = -1;
        for (int i = 0; i < threads; i++) {
            TaskRange *range = ranges + (t + i) % threads;
            for (int64_t task; (task = range->next++) < range->end;) {
                int block = task / strips;
                Matmul strip = submatrix(*p, task % strips * STRIP, STRIP, block * columns, columns);
                if (block != packed) pack_block(strip.b, strip.depth, strip.columns, scratch);
                packed = block;
                run_strip(&strip, scratch);
            }
        }
    }
}

static bool run_matmul(const Matmul *p, int team) {
    int threads = fmin(team, 1 + (double)p->rows * p->columns * p->depth / MIN_WORK_PER_THREAD);
    float *all_scratch = allocate((size_t)threads * SCRATCH * sizeof(float));
    if (!all_scratch) return false;
    for (int k = 0, depth = even_size(p->depth, MAX_DEPTH, 4); k < p->depth; k += depth) {
        Matmul slice = *p;
        slice.a = offset(p->a, 0, k);
        slice.b = offset(p->b, k, 0);
        slice.depth = min_int(depth, p->depth - k);
        slice.accumulate |= k > 0;
        if (k + depth < p->depth) {  // ReLU and the gate apply only to the finished sum
            slice.relu = false;
            slice.gate = NULL;
        }
        run_depth_slice(&slice, all_scratch, threads, team);
    }
    free(all_scratch);
    return true;
}

bool matmul(int rows, int columns, int depth, float *a, int64_t a_row_stride, int64_t a_column_stride,
            float *b, int64_t b_row_stride, int64_t b_column_stride, float *c, const float *bias, float *gate,
            float *row_sums, bool accumulate, bool relu, int threads) {
    Matmul whole = {.rows = rows,
                    .columns = columns,
                    .depth = depth,
                    .a = {a, a_row_stride, a_column_stride},
                    .b = {b, b_row_stride, b_column_stride},
                    .c = {c, columns, 1},
                    .bias = bias,
                    .gate = gate,
                    .row_sums = row_sums,
                    .accumulate = accumulate,
                    .relu = relu};
    return run_matmul(&whole, threads);
}
