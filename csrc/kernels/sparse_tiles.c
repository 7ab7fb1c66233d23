// Products of int8 weights with the ReLU of the inputs. In a trained feed-forward layer, nine in ten of those
// or more are 0, so only the weights of the others are read.

#include "dot16.h"
#include "tiles.h"

enum {
    RUN = 64,  // inputs that are compared with the lowest level at once
    MANY_ROWS = 8
};

static Active *actives_of(const Block *block, int row) {
    return (Active *)((char *)block->packed_x + row * sparse_row_bytes(block->matrix->inputs));
}

// Lists the inputs whose level is not 0. The list ends with two whose level is 0.
static Range list_actives(const float *x, int count, Active *actives) {
    float step = largest_of(x, count) / 127;
    float per_step = step > 1e-30f ? 1 / step : 0;
    for (int first = 0; per_step && first < count; first += RUN) {
        for (uint64_t bits = at_least_of(x + first, count - first, step / 2); bits; bits &= bits - 1) {
            int input = first + __builtin_ctzll(bits);
            *actives++ = (Active){input * WIDE_PANEL, max_int(1, (int)(x[input] * per_step + 0.5f) & 127)};
        }
    }
    actives[0] = actives[1] = (Active){0};
    return (Range){0, step};
}

void pack_sparse_rows(void *context, int first, int end) {
    const Block *block = context;
    size_t inputs = block->matrix->inputs;
    for (int row = first; row < end; row++)
        block->ranges[row] = list_actives(block->x + row * inputs, inputs, actives_of(block, row));
}

// Adds two inputs' products with their weights. Byte b of each lane of the weights counts towards sums[b].
INLINE void add_two_inputs(Ints sums[4], const Active *two, Ints first_weights, Ints second_weights) {
#ifdef ADD_DOT4
    UNROLLED for (int b = 0; b < 4; b++) {
        sums[b] = ADD_DOT4(sums[b], (two[0].level + (Ints){0}) << 8 * b, first_weights);
        sums[b] = ADD_DOT4(sums[b], (two[1].level + (Ints){0}) << 8 * b, second_weights);
    }
#else
    UNROLLED for (int b = 0; b < 2; b++) {
        Ints first = (two[0].level * 0x10001 + (Ints){0}) << 8 * b;
        Ints second = (two[1].level * 0x10001 + (Ints){0}) << 8 * b;
        Shorts products = dot2(first, first_weights) + dot2(second, second_weights);
        sums[b] += multiply_pairs(products, (Shorts)(1 + (Ints){0}));
        sums[b + 2] += (Ints)products >> 16;
    }
#endif
}

// One row times a wide panel. Meanwhile it fetches from `ahead` up to `end`, and returns how far it got.
static const char *multiply_row(const Block *block, int row, const char *panel, int first, const char *ahead,
                                const char *end) {
    Ints sums[2][4] = {0};
    ROLLED for (const Active *two = actives_of(block, row); two->level; two += 2) {
        if (ahead < end) {
            __builtin_prefetch(ahead, 0, 2);
            __builtin_prefetch(ahead + 64, 0, 2);
            ahead += 128;
        }
        const Ints *weights[] = {(const Ints *)(panel + two[0].offset),
                                 (const Ints *)(panel + two[1].offset)};
        UNROLLED for (int h = 0; h < 2; h++) add_two_inputs(sums[h], two, weights[0][h], weights[1][h]);
    }
    float step = block->ranges[row].step;
    UNROLLED for (int part = 0; part < 4; part++, first += PANEL) {
        if (first >= block->matrix->outputs) break;
        const Floats *scales = (const Floats *)(block->matrix->scales + first);
        store(block, row, first, __builtin_convertvector(sums[0][part], Floats) * scales[0] * step,
              __builtin_convertvector(sums[1][part], Floats) * scales[1] * step);
    }
    return ahead;
}

// Memory gives a whole panel faster than the scattered parts of it that many rows need.
void sparse_panels(void *context, int first_panel, int end_panel) {
    const Block block = *(const Block *)context;
    size_t bytes = panel_bytes(block.matrix->inputs, SPARSE);
    const char *panel = block.matrix->panels + first_panel * bytes, *ahead = panel;
    bool streams = block.rows >= MANY_ROWS;
    for (int number = first_panel; number < end_panel; number++, panel += bytes) {
        if (streams) read_ahead(ahead, panel + bytes);
        ahead = panel + bytes;
        const char *end = streams && number + 1 < end_panel ? panel + 2 * bytes : ahead;
        for (int row = 0; row < block.rows; row++)
            ahead = multiply_row(&block, row, panel, number * WIDE_PANEL, ahead, end);
    }
}
