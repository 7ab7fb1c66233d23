// Compares matmul with plain loops. It needs no Python, so it can run under an
// emulator.

#include <stdio.h>

#include "../csrc/kernels/matmul.h"

static float random_in(float limit) { return limit * (2.0f * rand() / RAND_MAX - 1); }

// The weights and inputs lie on the grids of int8, so that rounding them
// changes nothing, and both precisions have to be exact. Each row of either has
// a scale of its own.
static bool check(Pool *pool, int rows, int outputs, int inputs, bool int8) {
    float weight[outputs][inputs], x[rows][inputs], bias[outputs], y[rows][outputs];
    for (int o = 0; o < outputs; o++) {
        float scale = (2 + random_in(1)) / 127;
        for (int i = 0; i < inputs; i++) weight[o][i] = scale * (i == o % inputs ? -127 : rand() % 255 - 127);
        bias[o] = random_in(1);
    }
    for (int r = 0; r < rows; r++) {
        float low = random_in(1);
        float step = (2 + random_in(1)) / 127;
        for (int i = 0; i < inputs; i++) x[r][i] = low + step * (i < 2 ? 127 * i : rand() % 128);
    }

    Matrix matrix;
    if (!pack_matrix(&matrix, *weight, outputs, inputs, int8, NULL)) return false;
    bool agrees = matmul(pool, &matrix, bias, *x, rows, *y);
    free(matrix.panels);
    for (int r = 0; r < rows; r++) {
        for (int o = 0; o < outputs; o++) {
            double expected = bias[o];
            for (int i = 0; i < inputs; i++) expected += (double)x[r][i] * weight[o][i];
            agrees = agrees && fabs(y[r][o] - expected) < 1e-3;
        }
    }
    if (!agrees) printf("wrong: %d rows, %d outputs, %d inputs, int8 %d\n", rows, outputs, inputs, int8);
    return agrees;
}

int main(void) {
    Pool *pool = new_pool();
    set_thread_count(pool, 2);
    int failures = 0;
    for (int rows = 1; rows <= 14; rows++)
        for (int int8 = 0; int8 < 2; int8++)
            failures += !check(pool, rows, 5, 2, int8) + !check(pool, rows, 77, 131, int8);
    free_pool(pool);
    return failures > 0;
}
