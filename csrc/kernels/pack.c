// Lays out a linear layer's weights in the order in which the tiles read them.

#include "matmul.h"

static size_t all_panels_bytes(int outputs, int inputs, Format format) {
    return round_up(outputs, panel_outputs(format)) / panel_outputs(format) * panel_bytes(inputs, format);
}

size_t packed_size(int outputs, int inputs, Format format) {
    size_t scales_and_sums = format >= INT8 ? 2 * round_up(outputs, PANEL) * sizeof(float) : 0;
    return round_up(all_panels_bytes(outputs, inputs, format) + scales_and_sums, 64);
}

Matrix packed_matrix(const void *packed, int outputs, int inputs, Format format) {
    Matrix matrix = {.format = format, .inputs = inputs, .outputs = outputs, .panels = packed};
    if (format >= INT8) {
        matrix.scales = (const float *)(matrix.panels + all_panels_bytes(outputs, inputs, format));
        matrix.sums = matrix.scales + round_up(outputs, PANEL);
    }
    return matrix;
}

// Where an output's first weight is. The others follow it down the panel.
static char *column_of(const Matrix *matrix, int output) {
    int width = panel_outputs(matrix->format), column = output % width;
    char *panel = (char *)matrix->panels + output / width * panel_bytes(matrix->inputs, matrix->format);
    if (matrix->format == SPARSE) return panel + 4 * (column % PANEL) + column / PANEL;
    return panel + (matrix->format == BF16 ? 4 * (column % LANES) + 2 * (column / LANES) : 4 * column);
}

// The smallest step at which the weights fit in int8, and keep within MAX_LANE_SUM. `count` is whole groups.
static float int8_scale(const float *weights, int count) {
    float largest = 1e-30f;
#pragma omp simd reduction(max : largest)
    for (int i = 0; i < count; i++) largest = fabsf(weights[i]) > largest ? fabsf(weights[i]) : largest;
    float largest_sum = 0;
    for (int group = 0; group < count; group += GROUP) {
        Four sums = {0};
        Four sizes = {0};
        for (int i = group; i < group + GROUP; i++) {
            sums[i % 4] += weights[i];
            sizes[i % 4] += fabsf(weights[i]);
        }
        for (int pair = 0; pair < 4; pair += 2) {
            // The larger of the sum of the positive weights and that of the negative ones.
            float sum = (sizes[pair] + sizes[pair + 1] + fabsf(sums[pair] + sums[pair + 1])) / 2;
            largest_sum = sum > largest_sum ? sum : largest_sum;
        }
    }
    // Rounding can add half a step to each of a lane's eight weights.
    return fmaxf(largest / 127, largest_sum / (MAX_LANE_SUM - 4));
}

static void pack_int8(const Matrix *matrix, int output, const float *given) {
    size_t count = round_up(matrix->inputs, GROUP);
    float weights[count];
    memset(weights, 0, sizeof weights);
    memcpy(weights, given, matrix->inputs * sizeof(float));
    float scale = int8_scale(weights, count);

    int8_t levels[count];
    int sum = 0;
    for (size_t i = 0; i < count; i++) {
        levels[i] = (int8_t)rintf(weights[i] / scale);
        sum += levels[i];
    }
    char *column = column_of(matrix, output);
    for (size_t i = 0; i < count; i += 4) memcpy(column + i * PANEL, levels + i, 4);
    ((float *)matrix->scales)[output] = scale;
    ((float *)matrix->sums)[output] = sum * scale;
}

static void pack_sparse(const Matrix *matrix, int output, const float *weights) {
    float largest = fmaxf(largest_of(weights, matrix->inputs), -smallest_of(weights, matrix->inputs));
    float scale = ((float *)matrix->scales)[output] = fmaxf(largest, 1e-30f) / 127;
    int8_t *column = (int8_t *)column_of(matrix, output);
    for (size_t i = 0; i < (size_t)matrix->inputs; i++)
        column[i * WIDE_PANEL] = (int8_t)rintf(weights[i] / scale);
}

void pack_outputs(void *packed, int outputs, int inputs, Format format, const float *weights, int first,
                  int end) {
    Matrix matrix = packed_matrix(packed, outputs, inputs, format);
    for (int output = first; output < end; output++, weights += inputs) {
        char *column = column_of(&matrix, output);
        if (format == INT8) pack_int8(&matrix, output, weights);
        if (format == SPARSE) pack_sparse(&matrix, output, weights);
        for (int i = 0; format == FP32 && i < inputs; i++) ((float *)column)[i * PANEL] = weights[i];
        for (int i = 0; format == BF16 && i < inputs; i++) ((Bf16 *)column)[i * PANEL] = to_bf16(weights[i]);
    }
}

void unpack_output(const Matrix *matrix, int output, float *weights) {
    const char *column = column_of(matrix, output);
    for (int i = 0; i < matrix->inputs; i++) {
        if (matrix->format == FP32)
            weights[i] = ((const float *)column)[i * PANEL];
        else if (matrix->format == BF16)
            weights[i] = from_bf16(((const Bf16 *)column)[i * PANEL]);
        else if (matrix->format == SPARSE)
            weights[i] = ((const int8_t *)column)[i * WIDE_PANEL] * matrix->scales[output];
        else
            weights[i] = ((const int8_t *)column)[i / 4 * 4 * PANEL + i % 4] * matrix->scales[output];
    }
}
