// Compares the decoder's kernels with plain code. It needs no Python, so it can run under an emulator.

#include <float.h>
#include <stdio.h>

#include "../../csrc/decoder/attention.h"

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
static void make_inputs(float *x, int row, int inputs, Format format) {
    float low = format == SPARSE ? 0 : random_in(1);
    float step = (2 + random_in(1)) / 127;
    for (int i = 0; i < inputs; i++)
        x[i] = low + step * (i == 0 ? 0 : i == 1 || row == 0 ? 127 : rand() % 128);
    for (int i = 2; format == SPARSE && row && i < inputs; i++) x[i] *= rand() % 3 ? -5 : 1;
    for (int i = 0; format == SPARSE && row == 3 && i < inputs; i++) x[i] = -1;
}

// The packed weights have to be the given ones, within half a step, and the product has to be exactly theirs.
static bool check(Pool *pool, int rows, int outputs, int inputs, Format format) {
    float weights[outputs][inputs], x[rows][inputs], bias[outputs], y[rows][outputs];
    for (int o = 0; o < outputs; o++) make_weights(weights[o], o, inputs, format);
    for (int o = 0; o < outputs; o++) bias[o] = random_in(1);
    for (int r = 0; r < rows; r++) make_inputs(x[r], r, inputs, format);

    void *packed = calloc(1, packed_size(outputs, inputs, format));
    pack_outputs(packed, outputs, inputs, format, weights[0], 0, 3);
    pack_outputs(packed, outputs, inputs, format, weights[3], 3, outputs);
    Matrix matrix = packed_matrix(packed, outputs, inputs, format);
    bool agrees = matmul(pool, &matrix, bias, *x, rows, *y);
    for (int o = 0; o < outputs; o++) {
        float stored[inputs];
        unpack_output(&matrix, o, stored);
        float step = format >= INT8 ? matrix.scales[o] : 0;
        agrees = agrees && step <= 3.0 * 8 / (MAX_LANE_SUM - 4);
        for (int i = 0; i < inputs; i++) agrees = agrees && fabsf(stored[i] - weights[o][i]) <= 0.501f * step;
        for (int r = 0; r < rows; r++) {
            double expected = bias[o];
            for (int i = 0; i < inputs; i++)
                expected += (double)(format == SPARSE ? fmaxf(x[r][i], 0) : x[r][i]) * stored[i];
            double rounding = 1e-3 + inputs * FLT_EPSILON * fabs(expected);
            agrees = agrees && fabs(y[r][o] - expected) < rounding;
        }
    }
    free(packed);
    if (!agrees) printf("wrong: %d rows, %d outputs, %d inputs, format %d\n", rows, outputs, inputs, format);
    return agrees;
}

// Attention to a cache in bf16 has to give what it gives in fp32, for numbers that bf16 holds exactly.
static bool check_attention(int count, int heads, int d_k, int d_v) {
    int queries = 1 + count % MAX_QUERIES;
    float vectors[queries][heads * d_k], bias[heads][7], numbers[count][heads * (d_k + d_v)];
    float results[2][queries][heads * d_v], sums[2][count];
    for (int i = 0; i < queries * heads * d_k; i++) vectors[i % queries][i / queries] = random_in(2);
    for (int i = 0; i < heads * 7; i++) bias[i / 7][i % 7] = random_in(2);
    for (int j = 0; j < count; j++)
        for (int i = 0; i < heads * (d_k + d_v); i++) numbers[j][i] = from_bf16(to_bf16(random_in(2)));
    memset(sums, 0, sizeof sums);
    for (int in_bf16 = 0; in_bf16 < 2; in_bf16++) {
        Model model = {.heads = heads, .d_k = d_k, .d_v = d_v, .max_distance = 3, .positions = BUCKETED};
        model.bf16_cache = in_bf16;
        char *tokens[count];
        for (int j = 0; j < count; j++)
            write_to_cache(&model, tokens[j] = malloc(kv_bytes(&model)), numbers[j]);
        Query asked[queries];
        for (int q = 0; q < queries; q++)
            asked[q] = (Query){vectors[q], q * count / queries, results[in_bf16][q], sums[in_bf16]};
        Context context = {.tokens = (const char **)tokens, .count = count, .next = tokens[0]};
        attend(&model, &(Layer){.position_bias = *bias}, asked, queries, context);
        for (int j = 0; j < count; j++) free(tokens[j]);
    }
    bool agrees = true;
    for (int q = 0; q < queries; q++)
        for (int i = 0; i < heads * d_v; i++)
            agrees = agrees && fabsf(results[0][q][i] - results[1][q][i]) < 1e-4;
    for (int j = 0; j < count; j++) agrees = agrees && fabsf(sums[0][j] - sums[1][j]) < 1e-4;
    if (!agrees)
        printf("wrong: attention to %d tokens, with %d heads of %d and %d\n", count, heads, d_k, d_v);
    return agrees;
}

int main(void) {
    Pool *pool = new_pool();
    set_thread_count(pool, 2);
    int failures = 0;
    for (int rows = 1; rows <= 26; rows++)
        for (Format format = FP32; format <= SPARSE; format++)
            failures += !check(pool, rows, 5, 2, format) + !check(pool, rows, 45, 67, format);
    failures += !check(pool, 50, 4, 2000, FP32);    // more than one block of rows
    failures += !check(pool, 20, 300, 70, SPARSE);  // several wide panels
    for (int count = 1; count <= 18; count++)
        failures += !check_attention(count, 3, 64, 64) + !check_attention(count, 2, 32, 96);
    failures += !check_attention(1500, 3, 32, 32);  // not all the heads at once
    free_pool(pool);
    return failures > 0;
}
