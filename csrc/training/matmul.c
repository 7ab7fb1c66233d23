// Matrix multiplication for training, with any strides. On AMD's processors it is faster than torch's.
//
// A block of b is packed into panels and stays in the L2 cache, while a few rows of a at a time are
// multiplied by all of it. A task is a strip of rows times a block. Each thread packs its own blocks and has
// its own range of tasks. Shared cores differ in speed, so a thread that finishes early steals others' tasks.

#include "matmul.h"

enum { MIN_WORK_PER_THREAD = 256 << 10 };  // multiplications

int panel_width(void) { return PANEL; }

const Tiles *tiles_for(const char *operands) {
    if (strcmp(operands, "bf16") == 0) return &BF16_TILES;
    return strcmp(operands, "int16") == 0 ? &INT16_TILES : &FLOAT_TILES;
}

void pack_panels(View b, int depth, int columns, float *panels) {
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

void finish_edge(const Matmul *p, int first, Tile tile) {
    for (int r = 0; r < p->rows; r++) {
        for (int j = first; j < min_int(first + PANEL, p->columns); j++) {
            ptrdiff_t at = r * p->c.row_stride + j;
            float bias = p->bias ? p->bias[j] : 0;
            float sum = ((float *)tile[r])[j - first] + (p->accumulate ? p->c.data[at] : bias);
            p->c.data[at] = (p->relu && sum < 0) || (p->gate && p->gate[at] == 0) ? 0 : sum;
        }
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

// A matmul of at most the tiles' depth. Only `threads` of the OpenMP team get work: resizing the team is
// slow.
static void run_depth_slice(const Matmul *p, const Tiles *tiles, float *all_scratch, int threads, int team) {
    int columns = even_size(p->columns, tiles->block_columns(p->depth), PANEL);
    int strips = ceil_div(p->rows, STRIP);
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
                if (block != packed) tiles->pack_block(strip.b, strip.depth, strip.columns, scratch);
                packed = block;
                tiles->run_strip(&strip, scratch);
            }
        }
    }
}

void run_matmul(const Matmul *p, const Tiles *tiles, float *all_scratch, int threads, int team) {
    int depth = even_size(p->depth, tiles->max_depth, tiles->depth_unit);
    for (int k = 0; k < p->depth; k += depth) {
        Matmul slice = *p;
        slice.a = offset(p->a, 0, k);
        slice.b = offset(p->b, k, 0);
        slice.depth = min_int(depth, p->depth - k);
        slice.accumulate |= k > 0;
        if (k + depth < p->depth) {  // ReLU and the gate apply only to the finished sum
            slice.relu = false;
            slice.gate = NULL;
        }
        run_depth_slice(&slice, tiles, all_scratch, threads, team);
    }
}

bool matmul(int rows, int columns, int depth, float *a, int64_t a_row_stride, int64_t a_column_stride,
            float *b, int64_t b_row_stride, int64_t b_column_stride, float *c, const float *bias, float *gate,
            float *row_sums, bool accumulate, bool relu, const char *operands, int threads) {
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
    int working = fmin(threads, 1 + (double)rows * columns * depth / MIN_WORK_PER_THREAD);
    float *all_scratch = allocate((size_t)working * SCRATCH * sizeof(float));
    if (!all_scratch) return false;
    run_matmul(&whole, tiles_for(operands), all_scratch, working, threads);
    free(all_scratch);
    return true;
}
