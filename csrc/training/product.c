// Products of any two matrices, as training needs them. On AMD's processors they are faster than torch's.
//
// A block of b is packed into panels and stays in the second-level cache, while a few rows of a at a time
// pass all of it. A task is a strip of rows times a block. Each thread packs for itself, and has a run of
// tasks. Cores that are shared differ in speed, so one that finishes early helps with the others' runs.

#include "training.h"

// c = a b, for a of [rows][depth] and b of [depth][columns]. A row of c is contiguous.
typedef struct {
    int rows, columns, depth;
    View a, b, c;
    const float *bias;  // [columns], if any: added to each row
    float *gate;        // laid out as c, if any: c is 0 wherever this is
    float *row_sums;    // [rows], if any: the sum of each row of a is added here, while that is in the cache
    bool accumulate;    // add to what c holds, which then takes the place of a bias
    bool rectify;       // end with ReLU
} Product;

enum {
    BLOCK = 64 << 10,  // floats of b
    DEEPEST = 384,
    STRIP = 8 * TILE_ROWS,           // the rows of a task
    ROOM = BLOCK + STRIP * DEEPEST,  // the floats that a thread packs into
    WORTH_A_THREAD = 256 << 10       // multiplications
};

const int panel_width = PANEL;

// Into [panels][depth][PANEL], with zeros after the last column.
static void pack_block(View b, int depth, int columns, float *panels) {
    int whole = columns / PANEL * PANEL, done = 0;
    if (whole < columns) memset(panels + whole * depth, 0, PANEL * depth * sizeof(float));
    if (b.across == 1) {
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < whole; j += PANEL) {
                __builtin_prefetch(b.data + (k + 4) * b.down + j);
                memcpy(panels + j * depth + k * PANEL, b.data + k * b.down + j, PANEL * sizeof(float));
            }
        done = whole;
    } else if (b.down == 1 && depth % 4 == 0) {
        for (; done + 4 <= columns; done += 4) {
            float *into = panels + done / PANEL * PANEL * depth + done % PANEL;
            for (int k = 0; k < depth; k += 4)
                transpose_four(transposed(from(b, k, done)), (View){into + k * PANEL, PANEL, 1});
        }
    }
    for (int j = done; j < columns; j++) {
        float *into = panels + j / PANEL * PANEL * depth + j % PANEL;
        for (int k = 0; k < depth; k++) into[k * PANEL] = *from(b, k, j).data;
    }
}

// At most a strip of a transposed a, into [tiles][depth][TILE_ROWS].
static void pack_strip(View a, int rows, int depth, float *tiles) {
    if (a.down == 1 && rows == STRIP) {
        for (int k = 0; k < depth; k++) {
            for (int r = 0; r < STRIP; r += 16) __builtin_prefetch(from(a, r, k + 8).data);
            for (int r = 0; r < STRIP; r += TILE_ROWS)
                memcpy(tiles + r * depth + k * TILE_ROWS, a.data + k * a.across + r,
                       TILE_ROWS * sizeof(float));
        }
        return;
    }
    for (int r = 0; r < rows; r += TILE_ROWS)
        for (int k = 0; k < depth; k++)
            for (int i = 0; i < TILE_ROWS; i++) *tiles++ = *from(a, min_int(r + i, rows - 1), k).data;
}

// A tile's sums that reach beyond the last row or the last column.
static __attribute__((noinline)) void finish_edge(const Product *p, int first, Tile tile) {
    for (int r = 0; r < p->rows; r++) {
        for (int j = first; j < min_int(first + PANEL, p->columns); j++) {
            ptrdiff_t at = r * p->c.down + j;
            float bias = p->bias ? p->bias[j] : 0;
            float sum = ((float *)tile[r])[j - first] + (p->accumulate ? p->c.data[at] : bias);
            p->c.data[at] = (p->rectify && sum < 0) || (p->gate && p->gate[at] == 0) ? 0 : sum;
        }
    }
}

INLINE void finish(const Product *p, int first, Tile sums) {
    View c = from(p->c, 0, first);
    if (p->accumulate) {
        EACH_VECTOR(TILE_ROWS) sums[r][h] += vectors(c, r)[h];
    } else if (p->bias) {
        EACH_VECTOR(TILE_ROWS) sums[r][h] += ((const Floats *)(p->bias + first))[h];
    }
    if (p->rectify) EACH_VECTOR(TILE_ROWS) sums[r][h] = (Floats)((Ints)sums[r][h] & ~(sums[r][h] < 0));
    if (p->gate) {
        View gate = {p->gate + first, c.down, 1};
        EACH_VECTOR(TILE_ROWS) sums[r][h] = (Floats)((Ints)sums[r][h] & (vectors(gate, r)[h] != 0));
    }
    EACH_VECTOR(TILE_ROWS) vectors(c, r)[h] = sums[r][h];
}

// A packed tile of a times a packed block. The tile's strides have to be constants, to spare registers.
INLINE void pass_block(const Product *p, View tile, const float *b) {
    for (int j = 0; j < p->columns; j += PANEL) {
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) __builtin_prefetch(from(p->c, r, j).data, 1);
        for (int r = 0; p->gate && r < TILE_ROWS; r++) __builtin_prefetch(p->gate + r * p->c.down + j);
        if (tile.across == 1 && j < p->depth)  // what the next tile will be packed from
            UNROLLED for (int r = 0; r < TILE_ROWS; r++)
                __builtin_prefetch(from(p->a, r + TILE_ROWS, j).data, 0, 2);
        Tile sums = {0};
        const float *a = tile.data, *end = b + p->depth / 4 * 4 * PANEL;
        ROLLED for (; b < end; a += 4 * tile.across, b += 4 * PANEL) {
            UNROLLED for (int k = 0; k < 4; k++)
                add_outer(sums, TILE_ROWS, a + k * tile.across, tile.down, b + k * PANEL);
        }
        ROLLED for (int k = p->depth % 4; k; k--, a += tile.across, b += PANEL)
            add_outer(sums, TILE_ROWS, a, tile.down, b);
        if (p->rows == TILE_ROWS && j + PANEL <= p->columns) {
            finish(p, j, sums);
        } else {
            Tile edge;
            EACH_VECTOR(TILE_ROWS) edge[r][h] = sums[r][h];
            finish_edge(p, j, edge);
        }
    }
}

static __attribute__((noinline)) void pass_rows(const Product *p, float *tile, const float *panels) {
    for (int r = 0; r < TILE_ROWS; r++)
        memcpy(tile + r * DEEPEST, from(p->a, min_int(r, p->rows - 1), 0).data, p->depth * sizeof(float));
    pass_block(p, (View){tile, DEEPEST, 1}, panels);
}

static __attribute__((noinline)) void pass_columns(const Product *p, float *tile, const float *panels) {
    pass_block(p, (View){tile, 1, TILE_ROWS}, panels);
}

// The product that makes at most `rows` by `columns` of c, from this place on.
INLINE Product part(Product p, int row, int rows, int column, int columns) {
    p.rows = min_int(rows, p.rows - row), p.columns = min_int(columns, p.columns - column);
    p.a = from(p.a, row, 0), p.b = from(p.b, 0, column), p.c = from(p.c, row, column);
    if (p.bias) p.bias += column;
    if (p.gate) p.gate += row * p.c.down + column;
    p.row_sums = p.row_sums && column == 0 ? p.row_sums + row : NULL;
    return p;
}

static void add_row_sums(View a, int rows, int depth, float *into) {
    float sums[STRIP] = {0};
    for (int k = 0; k < depth; k++) {
        if (a.down == 1 && rows == STRIP)  // constants make vectors of this
            for (int r = 0; r < STRIP; r++) sums[r] += a.data[k * a.across + r];
        else
            for (int r = 0; r < rows; r++) sums[r] += *from(a, r, k).data;
    }
    for (int r = 0; r < rows; r++) into[r] += sums[r];
}

static void run_strip(const Product *p, float *room) {
    float *tiles = room + BLOCK;
    if (p->a.across != 1) pack_strip(p->a, p->rows, p->depth, tiles);
    if (p->row_sums) add_row_sums(p->a, p->rows, p->depth, p->row_sums);
    for (int r = 0; r < p->rows; r += TILE_ROWS) {
        Product rows = part(*p, r, TILE_ROWS, 0, p->columns);
        p->a.across == 1 ? pass_rows(&rows, tiles, room) : pass_columns(&rows, tiles + r * p->depth, room);
    }
}

// The size of the fewest equal parts of at most `most`, in whole units.
static int even_size(int count, int most, int unit) {
    return unit * parts_of(parts_of(count, unit), parts_of(count, most / unit * unit));
}

typedef struct {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} Run;

// A product that is at most DEEPEST deep. Only `threads` of the team work, but a change of team is slow.
static void run_layer(const Product *p, float *rooms, int threads, int team) {
    int columns = even_size(p->columns, BLOCK / p->depth, PANEL), strips = parts_of(p->rows, STRIP);
    int64_t tasks = (int64_t)strips * parts_of(p->columns, columns);
    Run runs[threads];
    for (int t = 0; t < threads; t++) runs[t] = (Run){tasks * t / threads, tasks * (t + 1) / threads};
#pragma omp parallel for num_threads(team) if (threads > 1)
    for (int t = 0; t < threads; t++) {
        float *room = rooms + (size_t)t * ROOM;
        int packed = -1;
        for (int turn = 0; turn < threads; turn++) {
            Run *run = runs + (t + turn) % threads;
            for (int64_t task; (task = run->next++) < run->end;) {
                int block = task / strips;
                Product strip = part(*p, task % strips * STRIP, STRIP, block * columns, columns);
                if (block != packed) pack_block(strip.b, strip.depth, strip.columns, room);
                packed = block;
                run_strip(&strip, room);
            }
        }
    }
}

// No size may be 0. The result does not depend on the number of threads, or on which does what.
bool product(const Product *p, int team) {
    int threads = fmin(team, 1 + (double)p->rows * p->columns * p->depth / WORTH_A_THREAD);
    float *rooms = allocate((size_t)threads * ROOM * sizeof(float));
    if (!rooms) return false;
    for (int k = 0, depth = even_size(p->depth, DEEPEST, 4); k < p->depth; k += depth) {
        Product layer = *p;
        layer.a = from(p->a, 0, k), layer.b = from(p->b, k, 0), layer.depth = min_int(depth, p->depth - k);
        layer.accumulate |= k > 0;
        if (k + depth < p->depth) layer.rectify = false, layer.gate = NULL;
        run_layer(&layer, rooms, threads, team);
    }
    free(rooms);
    return true;
}
