// Compares the matmul of training with plain loops, in each precision and layout.

#include <stdio.h>

#include "../../csrc/training/training.h"

// Small integers, which bf16 holds exactly. Each array has just its size, so that a sanitizer sees overruns.
static float *random_numbers(size_t count) {
    float *numbers = malloc(count * sizeof(float));
    for (size_t i = 0; i < count; i++) numbers[i] = rand() % 9 - 4;
    return numbers;
}

static View random_view(int rows, int columns, bool by_rows) {
    return (View){random_numbers(rows * columns), by_rows ? columns : 1, by_rows ? 1 : rows};
}

static bool check(int rows, int columns, int depth, int layouts, const char *operands) {
    View a = random_view(rows, depth, layouts & 1), b = random_view(depth, columns, layouts & 2);
    float *c = random_numbers(rows * columns), *bias = random_numbers(columns);
    float *sums = calloc(rows, sizeof(float));
    bool agrees = matmul(rows, columns, depth, a.data, a.row_stride, a.column_stride, b.data, b.row_stride,
                         b.column_stride, c, bias, NULL, layouts & 1 ? NULL : sums, false, true, operands, 1);
    float tolerance = strcmp(operands, "int16") == 0 ? 0.002 * depth : 0;
    for (int r = 0; r < rows; r++) {
        for (int j = 0; j < columns; j++) {
            float expected = bias[j];
            for (int k = 0; k < depth; k++) expected += *offset(a, r, k).data * *offset(b, k, j).data;
            agrees = agrees && fabsf(c[r * columns + j] - fmaxf(expected, 0)) <= tolerance;
        }
        for (int k = 0; !(layouts & 1) && k < depth; k++) sums[r] -= *offset(a, r, k).data;
        agrees = agrees && sums[r] == 0;
    }
    free(a.data), free(b.data), free(c), free(bias), free(sums);
    if (!agrees)
        printf("wrong: %d by %d by %d, layouts %d, in %s\n", rows, columns, depth, layouts, operands);
    return agrees;
}

int main(void) {
    const char *kinds[] = {"fp32", "int16", "bf16"};
    int count = 3, failures = 0;
#ifdef __AVX512VNNI__
    count = has_bf16_units() ? 3 : 2;
#endif
    for (int kind = 0; kind < count; kind++) {
        for (int layouts = 0; layouts < 4; layouts++) {
            failures += !check(1, 1, 1, layouts, kinds[kind]) + !check(53, 70, 33, layouts, kinds[kind]);
            failures += !check(48, 64, 64, layouts, kinds[kind]) + !check(9, 5, 601, layouts, kinds[kind]);
        }
    }
    return failures > 0;
}
