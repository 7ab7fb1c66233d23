// Compares matmul with plain loops. It needs no Python, so it can run under an emulator.

#include <float.h>
#include <stdio.h>

#include "../csrc/kernels/matmul.h"

static float random_in(float limit) { return limit * (2.0f * rand() / RAND_MAX - 1); }

// Each output has a scale of its own. The first two have weights that are all alike, which is the worst
// case for sums that are kept in 16 bits.
static void make_weights(float *weights, int output, int inputs, Format format) {
    float scale = 2 + random_in(1);
    for (int i = 0; i < inputs; i++) {
        weights[i] = scale * (output == 0 ? 1 : output == 1 ? -1 : random_in(1));
        if (format == BF16) weights[i] = from_bf16(to_bf16(weights[i]));
    }
}

// The inputs lie on the grid of 7 bits, so that rounding them changes nothing. The first row is at its top.
static void make_inputs(float *x, int row, int inputs) {
    float low = random_in(1);
    float step = (2 + random_in(1)) / 127;
    for (int i = 0; i < inputs; i++)
        x[i] = low + step * (i == 0 ? 0 : i == 1 || row == 0 ? 127 : rand() % 128);
}

// The packed weights have to be the given ones, within half a step, and the product has to be exactly theirs.
static bool check(Pool *pool, int rows, int outputs, int inputs, Format format) {
    float weights[outputs][inputs], x[rows][inputs], bias[outputs], y[rows][outputs];
    for (int o = 0; o < outputs; o++) make_weights(weights[o], o, inputs, format);
    for (int o = 0; o < outputs; o++) bias[o] = random_in(1);
    for (int r = 0; r < rows; r++) make_inputs(x[r], r, inputs);

    void *packed = calloc(1, packed_size(outputs, inputs, format));
    pack_outputs(packed, outputs, inputs, format, weights[0], 0, 3);
    pack_outputs(packed, outputs, inputs, format, weights[3], 3, outputs);
    Matrix matrix = packed_matrix(packed, outputs, inputs, format);
    bool agrees = matmul(pool, &matrix, bias, *x, rows, *y);
    for (int o = 0; o < outputs; o++) {
        float stored[inputs];
        unpack_output(&matrix, o, stored);
        float step = format == INT8 ? matrix.scales[o] : 0;
        agrees = agrees && step <= 3.0 * 8 / (MAX_LANE_SUM - 4);
        for (int i = 0; i < inputs; i++) agrees = agrees && fabsf(stored[i] - weights[o][i]) <= 0.501f * step;
        for (int r = 0; r < rows; r++) {
            double expected = bias[o];
            for (int i = 0; i < inputs; i++) expected += (double)x[r][i] * stored[i];
            double rounding = 1e-3 + inputs * FLT_EPSILON * fabs(expected);
            agrees = agrees && fabs(y[r][o] - expected) < rounding;
        }
    }
    free(packed);
    if (!agrees) printf("wrong: %d rows, %d outputs, %d inputs, format %d\n", rows, outputs, inputs, format);
    return agrees;
}

int main(void) {
    Pool *pool = new_pool();
    set_thread_count(pool, 2);
    int failures = 0;
    for (int rows = 1; rows <= 26; rows++)
        for (Format format = FP32; format <= INT8; format++)
            failures += !check(pool, rows, 5, 2, format) + !check(pool, rows, 45, 67, format);
    failures += !check(pool, 50, 4, 2000, FP32);  // more than one block of rows
    free_pool(pool);
    return failures > 0;
}
