#include "attention.h"

// scores[j] += scale * (query . keys[j]), where key j begins at rows[j] + offset.
static inline void add_scores(float *scores, const float *query, int size, const float **rows, size_t offset,
                              int count, float scale) {
    int whole = size / LANES * LANES;
    // Four keys at a time share the work of summing across lanes. `scores` has room for the surplus.
    for (int j = 0; j < count; j += 4) {
        const float *keys[4];
        Floats sums[4] = {0};
        UNROLLED for (int k = 0; k < 4; k++) keys[k] = rows[min_int(j + k, count - 1)] + offset;
        for (int i = 0; i < whole; i += LANES)
            UNROLLED for (int k = 0; k < 4; k++) sums[k] +=
                *(const Floats *)(query + i) * *(const Floats *)(keys[k] + i);
        Four dots = sum_lanes_of_four(sums);
        for (int i = whole; i < size; i++)
            dots += query[i] * (Four){keys[0][i], keys[1][i], keys[2][i], keys[3][i]};
        *(Four *)(scores + j) += scale * dots;
    }
}

// y += the sum of weights[j] * values[j], where value j begins at rows[j] + offset.
static inline void add_values(float *y, const float *weights, int size, const float **rows, size_t offset,
                              int count) {
    int i = 0;
    for (; i + 2 * LANES <= size; i += 2 * LANES) {
        Floats *sums = (Floats *)(y + i);
        Floats left = sums[0];
        Floats right = sums[1];
        for (int j = 0; j < count; j++) {
            const Floats *values = (const Floats *)(rows[j] + offset + i);
            left += weights[j] * values[0];
            right += weights[j] * values[1];
        }
        sums[0] = left;
        sums[1] = right;
    }
    for (int j = 0; i < size && j < count; j++)
        for (int k = i; k < size; k++) y[k] += weights[j] * rows[j][offset + k];
}

// `x` has room for a whole number of vectors.
static inline void softmax(float *x, int count) {
    int padded = (count + LANES - 1) / LANES * LANES;
    for (int j = count; j < padded; j++) x[j] = -INFINITY;
    float top = largest_of(x, padded);
    Floats sums = {0};
    for (int j = 0; j < padded; j += LANES) {
#pragma omp simd simdlen(LANES)
        for (int k = j; k < j + LANES; k++) x[k] = fast_exp(x[k] - top);
        sums += *(Floats *)(x + j);
    }
    float share = 1 / sum_lanes(sums);
    for (int j = 0; j < padded; j += LANES) *(Floats *)(x + j) *= share;
}

void attend(const Model *model, const Layer *layer, const float *query, Context context, float *heads,
            float *weight_sums) {
    int d_k = model->d_k;
    int d_v = model->d_v;
    int count = context.count;
    bool relative = context.query_index >= 0 && model->positions == RELATIVE;
    bool alibi = context.query_index >= 0 && model->positions == ALIBI;
    bool bucketed = context.query_index >= 0 && model->positions == BUCKETED;
    float scale = 1 / sqrtf(d_k);

    const float *relative_keys[relative ? count : 1];
    const float *relative_values[relative ? count : 1];
    for (int j = 0; relative && j < count; j++) {
        size_t row = model->max_distance + clamp(j - context.query_index, model->max_distance);
        relative_keys[j] = layer->relative_keys + row * d_k;
        relative_values[j] = layer->relative_values + row * d_v;
    }

    memset(heads, 0, model->heads * d_v * sizeof(float));
    float weights[count + LANES];
    for (int head = 0; head < model->heads; head++) {
        const float *q = query + head * d_k;
        float *y = heads + head * d_v;
        memset(weights, 0, sizeof weights);
        add_scores(weights, q, d_k, context.tokens, context.offset + head * d_k, count, scale);
        if (relative) add_scores(weights, q, d_k, relative_keys, 0, count, scale);
        if (alibi) {
            float slope = exp2f(-8.0f * (head + 1) / model->heads);
            for (int j = 0; j < count; j++) weights[j] -= slope * abs(j - context.query_index);
        }
        if (bucketed) {
            const float *by_offset =
                layer->position_bias + head * (2 * model->max_distance + 1) + model->max_distance;
            for (int j = 0; j < count; j++)
                weights[j] += by_offset[clamp(j - context.query_index, model->max_distance)];
        }
        softmax(weights, count);
        add_values(y, weights, d_v, context.tokens, context.offset + q_size(model) + head * d_v, count);
        if (relative) add_values(y, weights, d_v, relative_values, 0, count);
        for (int j = 0; weight_sums && j < count; j++) weight_sums[j] += weights[j];
    }
}
