// The tiles of a matrix multiplication in 16-bit integers, which AVX2 does nearly twice as fast as fp32.
//
// Each row of a and each column of b is scaled to a length of NORM, and rounded. By the Cauchy-Schwarz
// inequality no sum can then overflow, and the rounding error is a few times smaller than bf16's.
//
// The processor has more adders than multipliers, so the sums use Winograd's inner product (1968):
//     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
// The last two terms belong to the row alone and to the column alone, and are summed while packing.
// Each of a0, a1, b0 and b1 is a 32-bit word of two integers.

#include "../kernels/intrinsics.h"
#include "matmul.h"

enum {
    NORM = 16000,  // so that a0 + b1 fits in 16 bits
    ROWS = 4,      // of a tile
    MAX_DEPTH = 512,
    GROUP = 4 * LANES,  // numbers i and i + LANES of a group share the word a0, and the two after those a1
    ROW_WORDS = MAX_DEPTH / 2 + 16  // the padding keeps rows out of each other's cache sets
};

// What the sums of some rows or columns need to become floats again.
typedef struct {
    float scales[PANEL];
    int32_t own_terms[PANEL];
} Rounding;

// Columns of b, or rows of a transposed a.
typedef struct {
    Rounding rounding;
    int32_t words[];  // [depth / 2][PANEL]
} Panel;

// What a thread has beside the packed block.
typedef struct {
    float unrounded[MAX_DEPTH * PANEL];
    Rounding rounding;
    int32_t words[PANEL * ROW_WORDS];
} Workspace;

_Static_assert(BLOCK + sizeof(Workspace) / 4 <= SCRATCH, "the workspace fits");

static inline int padded(int depth) { return GROUP * ceil_div(depth, GROUP); }
static inline int words_per_column(int depth) { return padded(depth) / 2 + sizeof(Rounding) / 4 / PANEL; }
static int block_columns(int depth) { return BLOCK / words_per_column(depth); }

// The step from one integer to the next. The constant outweighs squares that were too small to count.
static inline float scale_for(float sum_of_squares) { return sqrtf(sum_of_squares + 1e-32f) / NORM; }

// Adding 1.5 * 2^23 leaves the nearest integer in a float's lowest bits.
INLINE Ints round_pair(Floats low, Floats high, Floats factor) {
    Bits low_bits = (Bits)(low * factor + 0x1.8p23f), high_bits = (Bits)(high * factor + 0x1.8p23f);
    return (Ints)((low_bits & 0xffff) | high_bits << 16);
}

// Rounds at most a panel of x's columns. It leaves them in `unrounded` too, as [depth][PANEL].
static void round_columns(View x, int depth, int columns, float *unrounded, Rounding *rounding,
                          int32_t *words) {
    pack_panels(x, depth, columns, unrounded);
    memset(unrounded + depth * PANEL, 0, (padded(depth) - depth) * PANEL * sizeof(float));
    const Floats(*rows)[2] = (const void *)unrounded;
    Floats squares[4][2] = {0};
    for (int k = 0; k < depth; k += 4) EACH_VECTOR(4) squares[r][h] += rows[k + r][h] * rows[k + r][h];
    for (int h = 0; h < 2; h++) {
        Floats sums = (squares[0][h] + squares[1][h]) + (squares[2][h] + squares[3][h]);
        for (int i = 0; i < LANES; i++) rounding->scales[h * LANES + i] = scale_for(sums[i]);
        Floats factor = 1 / ((Floats *)rounding->scales)[h];
        Bits own_terms = {0};
        Ints *into = (Ints *)words + h;
        for (int group = 0; group < depth; group += GROUP) {
            for (int k = group; k < group + LANES; k++, into += 4) {
                into[0] = round_pair(rows[k][h], rows[k + LANES][h], factor);
                into[2] = round_pair(rows[k + 2 * LANES][h], rows[k + 3 * LANES][h], factor);
                own_terms += (Bits)multiply_pairs((Shorts)into[0], (Shorts)into[2]);
            }
        }
        ((Bits *)rounding->own_terms)[h] = own_terms;
    }
}

// Rounds row r of the workspace from `row`, which is padded to whole groups.
static void round_row(const float *row, int depth, int r, Workspace *w) {
    const Floats *x = (const Floats *)row;
    int count = padded(depth) / LANES;
    Floats squares[4] = {0};
    for (int k = 0; k < count; k += 4) UNROLLED for (int i = 0; i < 4; i++) squares[i] += x[k + i] * x[k + i];
    w->rounding.scales[r] = scale_for(sum_lanes((squares[0] + squares[1]) + (squares[2] + squares[3])));
    Floats factor = 1 / w->rounding.scales[r] - (Floats){0};
    Bits own_terms = {0};
    Ints *into = (Ints *)(w->words + r * ROW_WORDS);
    for (int k = 0; k < count; k += 4, into += 2) {
        into[0] = round_pair(x[k], x[k + 1], factor);
        into[1] = round_pair(x[k + 2], x[k + 3], factor);
        own_terms += (Bits)multiply_pairs((Shorts)into[0], (Shorts)into[1]);
    }
    uint32_t sum = 0;
    for (int i = 0; i < LANES; i++) sum += own_terms[i];
    w->rounding.own_terms[r] = sum;
}

// Rounds at most a panel's number of contiguous rows. A last tile is filled up with the last row.
static void round_rows(View a, int rows, int depth, Workspace *w) {
    for (int r = 0; r < ROWS * ceil_div(rows, ROWS); r++) {
        const float *row = offset(a, min_int(r, rows - 1), 0).data;
        if (depth % GROUP) {
            memset(w->unrounded + depth, 0, (padded(depth) - depth) * sizeof(float));
            row = memcpy(w->unrounded, row, depth * sizeof(float));
        }
        round_row(row, depth, r, w);
    }
}

static void pack_block(View b, int depth, int columns, float *scratch) {
    Workspace *w = (Workspace *)(scratch + BLOCK);
    for (int j = 0; j < columns; j += PANEL) {
        Panel *panel = (Panel *)(scratch + j * words_per_column(depth));
        int count = min_int(PANEL, columns - j);
        round_columns(offset(b, 0, j), depth, count, w->unrounded, &panel->rounding, panel->words);
    }
}

// Adds one row's words a0 and a1 times a panel's, which are the vectors b[0] to b[3].
INLINE void add_step(Bits sums[2], const int32_t *a0, const int32_t *a1, const Ints b[4]) {
#if defined(__AVX2__) && LANES == 8  // GCC would run out of registers
    Ints x, y, u, v;
    __asm__(
        "vpbroadcastd %6, %2\n vpbroadcastd %7, %3\n"
        "vpaddw %10, %2, %4\n vpaddw %8, %3, %5\n vpaddw %11, %2, %2\n vpaddw %9, %3, %3\n"
        "vpmaddwd %4, %5, %4\n vpmaddwd %2, %3, %2\n vpaddd %4, %0, %0\n vpaddd %2, %1, %1"
        : "+x"(sums[0]), "+x"(sums[1]), "=&x"(x), "=&x"(y), "=&x"(u), "=&x"(v)
        : "m"(*a0), "m"(*a1), "x"(b[0]), "x"(b[1]), "x"(b[2]), "x"(b[3]));
#else
    Shorts x = (Shorts)(*a0 + (Ints){0}), y = (Shorts)(*a1 + (Ints){0});
    UNROLLED for (int h = 0; h < 2; h++) sums[h] +=
        (Bits)multiply_pairs(x + (Shorts)b[2 + h], y + (Shorts)b[h]);
#endif
}

// The tile from row `first_row` of the workspace, times a panel. `by_rows` tells how the workspace is laid
// out.
INLINE void multiply_tile(const Matmul *p, const Workspace *w, int first_row, const Panel *panel, int column,
                          bool by_rows) {
    const int row_stride = by_rows ? ROW_WORDS : 1, step_stride = by_rows ? 1 : 2 * PANEL;
    const int to_partner = by_rows ? LANES : PANEL, group_stride = by_rows ? GROUP / 2 : GROUP / 2 * PANEL;
    EACH_ROW(ROWS) __builtin_prefetch(offset(p->c, r, column).data, 1);
    if (p->gate) EACH_ROW(ROWS) __builtin_prefetch(p->gate + r * p->c.row_stride + column);
    Bits sums[ROWS][2];
    EACH_VECTOR(ROWS) sums[r][h] = (Bits){0};
    const int32_t *a = w->words + first_row * row_stride;
    const Ints *b = (const Ints *)panel->words;
    ROLLED for (int left = p->depth; left > 0; left -= GROUP, a += group_stride) {
        _Pragma("GCC unroll 8") for (int step = 0; step < LANES; step++, b += 4) {
            const Ints words[4] = {b[0], b[1], b[2], b[3]};
            EACH_ROW(ROWS) {
                const int32_t *a0 = a + r * row_stride + step * step_stride;
                add_step(sums[r], a0, a0 + to_partner, words);
            }
        }
    }
    Tile products;
    EACH_VECTOR(ROWS) {
        Bits own_terms =
            ((const Bits *)panel->rounding.own_terms)[h] + (uint32_t)w->rounding.own_terms[first_row + r];
        Floats scales = ((const Floats *)panel->rounding.scales)[h] * w->rounding.scales[first_row + r];
        products[r][h] = scales * __builtin_convertvector((Ints)(sums[r][h] - own_terms), Floats);
    }
    finish(p, column, products, ROWS);
}

// The workspace's rows times the block. While it runs, the rows of a that come next are fetched.
INLINE void multiply_rows(const Matmul *p, const Workspace *w, const float *block, bool by_rows) {
    Matmul tiles[PANEL / ROWS];
    int count = ceil_div(p->rows, ROWS), panels = ceil_div(p->columns, PANEL);
    for (int t = 0; t < count; t++) tiles[t] = submatrix(*p, t * ROWS, ROWS, 0, p->columns);
    int lines_per_row = ceil_div(p->depth, 16), lines_per_tile = ceil_div(ROWS * lines_per_row, panels);
    View next = by_rows ? offset(p->a, PANEL, 0) : transposed(offset(p->a, PANEL, 0));
    int row = 0, line = 0;
    for (int j = 0; j < p->columns; j += PANEL) {
        const Panel *panel = (const Panel *)(block + j * words_per_column(p->depth));
        for (int t = 0; t < count; t++) {
            for (int i = 0; i < lines_per_tile && row < (by_rows ? PANEL : p->depth); i++) {
                __builtin_prefetch(next.data + row * next.row_stride + 16 * line, 0, 2);
                if (++line == (by_rows ? lines_per_row : ceil_div(PANEL, 16))) line = 0, row++;
            }
            multiply_tile(tiles + t, w, t * ROWS, panel, j, by_rows);
        }
    }
}

static void add_column_sums(const float *panel, int depth, int columns, float *into) {
    float sums[PANEL] = {0};
    for (int k = 0; k < depth; k++)
        for (int j = 0; j < PANEL; j++) sums[j] += panel[k * PANEL + j];
    for (int j = 0; j < columns; j++) into[j] += sums[j];
}

static void run_strip(const Matmul *p, float *scratch) {
    Workspace *w = (Workspace *)(scratch + BLOCK);
    for (int r = 0; r < p->rows; r += PANEL) {
        Matmul part = submatrix(*p, r, PANEL, 0, p->columns);
        if (part.a.column_stride == 1 && !part.row_sums) {
            round_rows(part.a, part.rows, part.depth, w);
            multiply_rows(&part, w, scratch, true);
        } else {
            round_columns(transposed(part.a), part.depth, part.rows, w->unrounded, &w->rounding, w->words);
            if (part.row_sums) add_column_sums(w->unrounded, part.depth, part.rows, part.row_sums);
            multiply_rows(&part, w, scratch, false);
        }
    }
}

const Tiles INT16_TILES = {MAX_DEPTH, GROUP, block_columns, pack_block, run_strip};
