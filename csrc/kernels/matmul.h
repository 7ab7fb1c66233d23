// Matrix multiplication with weights that are packed once. A row's result never depends on the other rows.
#pragma once

#include "simd.h"
#include "threads.h"

// A linear layer's weights, in panels of PANEL outputs.
typedef struct {
    int inputs, outputs;
    void *panels;   // fp32 [panels][inputs][PANEL], or int8 [panels][inputs / 4][PANEL][4]
    float *scales;  // in int8, for each output: what one step of its weights is worth. Otherwise NULL
    float *sums;    // in int8, for each output: the sum of its weights
} Matrix;

// These two return false if memory runs out.

// Packs `weight`, which is [outputs][inputs]. Freeing `panels` frees the whole matrix.
// In int8, each input's weights are first multiplied by its entry of `factors`, unless that is NULL.
bool pack_matrix(Matrix *matrix, const float *weight, int outputs, int inputs, bool int8,
                 const float *factors);

// y = x W^T + bias, where x is [rows][inputs]. `bias` may be NULL.
bool matmul(Pool *pool, const Matrix *matrix, const float *bias, const float *x, int rows, float *y);
