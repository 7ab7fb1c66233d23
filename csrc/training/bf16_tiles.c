// The tiles of a matrix multiplication in bf16, which AVX512-BF16 does twice as fast as fp32.
//
// The operands are rounded while they are packed, so the layers pass fp32 to each other and nothing is cast.
// A 32-bit word holds two numbers that follow each other in depth.

#include "matmul.h"

// The build for VNNI has the instructions, and `has_bf16_units` tells whether the processor has them too.
// The other builds compute the same in plain C.
#if defined(__AVX512VNNI__) && LANES == 16
#define NATIVE
#include <cpuid.h>
#endif

enum {
    MAX_DEPTH = 512,
    UNIT = PANEL,                   // the depth is padded to a multiple of this
    ROW_WORDS = MAX_DEPTH / 2 + 16  // the padding keeps rows out of each other's cache sets
};
_Static_assert(BLOCK + STRIP * ROW_WORDS <= SCRATCH, "a strip fits");

bool has_bf16_units(void) {
#ifdef NATIVE
    unsigned features, unused;
    return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features & 1 << 5;
#else
    return false;
#endif
}

// The numbers of `first`, and then those of `second`, two to a word.
INLINE Floats round_in_order(Floats first, Floats second) {
    Floats words;
#ifdef NATIVE
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words) : "v"(first), "v"(second));
#else
    for (int i = 0; i < PANEL; i++) ((Bf16 *)&words)[i] = to_bf16(i < LANES ? first[i] : second[i - LANES]);
#endif
    return words;
}

// Each word has a number of `first` and the one of `second` in the same lane.
INLINE Floats round_interleaved(Floats first, Floats second) {
    Bits low = (Bits)round_in_order(first, second);
    Floats words;
#ifdef NATIVE
    const Bits order = (Bits)lane_numbers() * 0x10001 + (16 << 16);
    __asm__("vpermw %1, %2, %0" : "=v"(words) : "v"(low), "v"(order));
#else
    for (int i = 0; i < PANEL; i++) ((Bf16 *)&words)[i] = ((Bf16 *)&low)[i / 2 + i % 2 * LANES];
#endif
    return words;
}

// sums += the dot product of the word at `a` with each word of b.
INLINE void add_pairs(Floats sums[2], const float *a, Floats left, Floats right) {
#ifdef NATIVE
    Floats x;
    __asm__("vbroadcastss %3, %2\n vdpbf16ps %4, %2, %0\n vdpbf16ps %5, %2, %1"
            : "+v"(sums[0]), "+v"(sums[1]), "=&v"(x)
            : "m"(*a), "v"(left), "v"(right));
#else
    float low = from_bf16(((const Bf16 *)a)[0]), high = from_bf16(((const Bf16 *)a)[1]);
    sums[0] += high * (Floats)((Bits)left & 0xffff0000) + low * (Floats)((Bits)left << 16);
    sums[1] += high * (Floats)((Bits)right & 0xffff0000) + low * (Floats)((Bits)right << 16);
#endif
}

// The first `count` numbers of x's first row, and then zeros.
INLINE Floats load(View x, int count) {
    if (count >= LANES && x.column_stride == 1) return *vectors(x, 0);
    float numbers[LANES] = {0};
    ROLLED for (int i = 0; i < min_int(count, LANES); i++) numbers[i] = x.data[i * x.column_stride];
    return *(Floats *)numbers;
}

static inline int word_count(int depth) { return UNIT / 2 * ceil_div(depth, UNIT); }
static int block_columns(int depth) { return BLOCK / word_count(depth); }

// Rounds the rows of x into [rows][ROW_WORDS].
static void round_rows(View x, int rows, int depth, float *words) {
    for (int r = 0; r < rows; r++) {
        for (int k = 0; k < depth; k += PANEL) {
            Floats first = load(offset(x, r, k), depth - k);
            Floats second = load(offset(x, r, k + LANES), depth - k - LANES);
            *(Floats *)(words + r * ROW_WORDS + k / 2) = round_in_order(first, second);
        }
    }
}

// The words for rows k and k + 1 of x, in the columns from j on. They are added to `sums`, if not NULL.
INLINE Floats round_two_rows(View x, int depth, int columns, int k, int j, Floats *sums) {
    Floats first = load(offset(x, k, j), k < depth ? columns - j : 0);
    Floats second = load(offset(x, k + 1, j), k + 1 < depth ? columns - j : 0);
    if (sums) *sums += first + second;
    return round_interleaved(first, second);
}

// Packs b into [panels][words][PANEL].
static void pack_block(View b, int depth, int columns, float *panels) {
    int words = word_count(depth);
    if (b.column_stride == 1) {
        for (int k = 0; k < 2 * words; k += 2) {
            for (int j = 0; j < columns; j += PANEL) {
                Floats *into = (Floats *)(panels + j * words + k / 2 * PANEL);
                UNROLLED for (int h = 0; h < 2; h++) into[h] =
                    round_two_rows(b, depth, columns, k, j + h * LANES, NULL);
            }
        }
        return;
    }
    float *rounded = panels + BLOCK;
    for (int j = 0; j < columns; j += PANEL) {
        int count = min_int(PANEL, columns - j);
        round_rows(transposed(offset(b, 0, j)), count, depth, rounded);
        pack_panels((View){rounded, 1, ROW_WORDS}, words, count, panels + j * words);
    }
}

// Packs a strip into [tiles][words][TILE_ROWS], reading it column by column.
static void pack_transposed_strip(const Matmul *p, float *tiles) {
    int words = word_count(p->depth);
    Floats sums[STRIP / LANES] = {0};
    for (int k = 0; k < words; k++) {
        Floats column[STRIP / LANES];
        UNROLLED for (int i = 0; i < STRIP / LANES; i++) column[i] =
            round_two_rows(transposed(p->a), p->depth, p->rows, 2 * k, i * LANES, sums + i);
        UNROLLED for (int r = 0; r < STRIP; r += TILE_ROWS)
            memcpy(tiles + r * words + k * TILE_ROWS, (float *)column + r, TILE_ROWS * sizeof(float));
    }
    for (int r = 0; p->row_sums && r < p->rows; r++) p->row_sums[r] += ((float *)sums)[r];
}

// The part of a that is packed next, which is fetched a line at a time while a tile is multiplied.
typedef struct {
    const float *row;
    ptrdiff_t stride;
    int column, columns, rows_left;
} Ahead;

INLINE void fetch_line(Ahead *ahead) {
    if (!ahead->rows_left) return;
    __builtin_prefetch(ahead->row + ahead->column, 0, 2);
    ahead->column += 16;
    if (ahead->column < ahead->columns) return;
    ahead->column = 0;
    ahead->row += ahead->stride;
    ahead->rows_left--;
}

// A packed tile of a times the packed block. The tile's strides have to be constants, to spare registers.
INLINE void multiply_tile(const Matmul *p, View tile, const float *block, Ahead *ahead) {
    const Floats *b = (const Floats *)block;
    int words = word_count(p->depth);
    for (int j = 0; j < p->columns; j += PANEL) {
        EACH_VECTOR(TILE_ROWS) __builtin_prefetch(offset(p->c, r, j + h * LANES).data, 1);
        if (p->gate) EACH_VECTOR(TILE_ROWS) __builtin_prefetch(p->gate + r * p->c.row_stride + j + h * LANES);
        Tile sums = {0};
        const float *a = tile.data;
        ROLLED for (int left = words; left; left -= 4) {
            fetch_line(ahead);
            UNROLLED for (int k = 0; k < 4; k++, a += tile.column_stride, b += 2) {
                EACH_ROW(TILE_ROWS) add_pairs(sums[r], a + r * tile.row_stride, b[0], b[1]);
            }
        }
        finish(p, j, sums, TILE_ROWS);
    }
}

static void run_strip(const Matmul *p, float *block) {
    float *tiles = block + BLOCK;
    if (p->a.column_stride == 1 && !p->row_sums) {
        for (int r = 0; r < p->rows; r += TILE_ROWS) {
            Matmul part = submatrix(*p, r, TILE_ROWS, 0, p->columns);
            Ahead ahead = {offset(part.a, TILE_ROWS, 0).data, p->a.row_stride, 0, p->depth, TILE_ROWS};
            round_rows(part.a, part.rows, p->depth, tiles);
            if (part.rows < TILE_ROWS)
                memset(tiles + part.rows * ROW_WORDS, 0, (TILE_ROWS - part.rows) * ROW_WORDS * sizeof(float));
            multiply_tile(&part, (View){tiles, ROW_WORDS, 1}, block, &ahead);
        }
        return;
    }
    pack_transposed_strip(p, tiles);
    Ahead ahead = {offset(p->a, STRIP, 0).data, p->a.column_stride, 0, STRIP, p->depth};
    for (int r = 0; r < p->rows; r += TILE_ROWS) {
        Matmul part = submatrix(*p, r, TILE_ROWS, 0, p->columns);
        multiply_tile(&part, (View){tiles + r * word_count(p->depth), 1, TILE_ROWS}, block, &ahead);
    }
}

const Tiles BF16_TILES = {MAX_DEPTH, UNIT, block_columns, pack_block, run_strip};
