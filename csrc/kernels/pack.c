// Lays out a linear layer's weights in the order in which matmul.c reads them.

#include "matmul.h"

static void pack_fp32(Matrix *matrix, const float *weight) {
    size_t inputs = matrix->inputs;
    float *packed = matrix->panels;
    for (int first = 0; first < matrix->outputs; first += PANEL)
        for (size_t i = 0; i < inputs; i++)
            for (int output = first; output < first + PANEL; output++)
                *packed++ = output < matrix->outputs ? weight[output * inputs + i] : 0;
}

// Rounds one output's weights to the levels from -127 to 127.
static void pack_int8_row(Matrix *matrix, int output, const float *weights, const float *factors) {
    int inputs = matrix->inputs;
    float row[inputs];
    for (int i = 0; i < inputs; i++) row[i] = factors ? weights[i] * factors[i] : weights[i];
    int quads = (inputs + 3) / 4;
    float largest = 1e-30f;
#pragma omp simd reduction(max : largest)
    for (int i = 0; i < inputs; i++) largest = fabsf(row[i]) > largest ? fabsf(row[i]) : largest;
    float scale = largest / 127;

    int8_t levels[4 * quads];
    memset(levels, 0, sizeof levels);
    int sum = 0;
    for (int i = 0; i < inputs; i++) {
        levels[i] = (int8_t)rintf(row[i] / scale);
        sum += levels[i];
    }
    int32_t *column = (int32_t *)matrix->panels + (size_t)(output / PANEL) * quads * PANEL + output % PANEL;
    for (int quad = 0; quad < quads; quad++) memcpy(column + (size_t)quad * PANEL, levels + 4 * quad, 4);
    matrix->scales[output] = scale;
    matrix->sums[output] = sum * scale;
}

bool pack_matrix(Matrix *matrix, const float *weight, int outputs, int inputs, bool int8,
                 const float *factors) {
    size_t padded_outputs = (size_t)(outputs + PANEL - 1) / PANEL * PANEL;
    size_t panel_floats = padded_outputs * (int8 ? (inputs + 3) / 4 : inputs);
    size_t bytes = (panel_floats + (int8 ? 2 * padded_outputs : 0)) * sizeof(float);
    *matrix = (Matrix){.inputs = inputs, .outputs = outputs, .panels = allocate(bytes)};
    if (!matrix->panels) return false;
    if (!int8) {
        pack_fp32(matrix, weight);
        return true;
    }
    memset(matrix->panels, 0, bytes);
    matrix->scales = (float *)matrix->panels + panel_floats;
    matrix->sums = matrix->scales + padded_outputs;
    for (int output = 0; output < outputs; output++)
        pack_int8_row(matrix, output, weight + (size_t)output * inputs, factors);
    return true;
}
