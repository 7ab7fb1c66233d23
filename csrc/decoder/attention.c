// One query's attention, with all its heads: nn/kernels.py and the relations of nn/positions.py.

#include "engine.h"

static inline float dot(const float *a, const float *b, int count) {
    Floats sums = {0};
    int i = 0;
    for (; i + LANES <= count; i += LANES) sums += *(const Floats *)(a + i) * *(const Floats *)(b + i);
    float sum = total(sums);
    for (; i < count; i++) sum += a[i] * b[i];
    return sum;
}

// y += the sum of weights[j] * rows[j][offset...]
static inline void add_weighted(float *y, int size, const float **rows, int offset, const float *weights,
                                int count) {
    int i = 0;
    for (; i + 2 * LANES <= size; i += 2 * LANES) {
        Floats *sums = (Floats *)(y + i), left = sums[0], right = sums[1];
        for (int j = 0; j < count; j++) {
            const Floats *values = (const Floats *)(rows[j] + offset + i);
            left += weights[j] * values[0];
            right += weights[j] * values[1];
        }
        sums[0] = left, sums[1] = right;
    }
    for (int j = 0; j < count; j++)
        for (int k = i; k < size; k++) y[k] += weights[j] * rows[j][offset + k];
}

// `x` has room for whole vectors.
static inline void softmax(float *x, int count) {
    float top = x[0], sum = 0;
    for (int j = 1; j < count; j++) top = x[j] > top ? x[j] : top;
    int padded = (count + LANES - 1) / LANES * LANES;
    for (int j = count; j < padded; j++) x[j] = -INFINITY;
#pragma omp simd reduction(+ : sum)
    for (int j = 0; j < padded; j++) sum += x[j] = exponential(x[j] - top);
    float share = 1 / sum;
    for (int j = 0; j < padded; j++) x[j] *= share;
}

void attend(const Model *model, const Layer *layer, const float *query, Sight sight, float *heads) {
    int d_k = model->d_k, d_v = model->d_v, far = model->max_distance, count = sight.count;
    bool shaw = sight.own >= 0 && model->positions == RELATIVE,
         alibi = sight.own >= 0 && model->positions == ALIBI;
    float weights[count + LANES], scale = 1 / sqrtf(d_k);
    const float *to_keys[shaw ? count : 1], *to_values[shaw ? count : 1];
    for (int j = 0; shaw && j < count; j++) {
        int row = far - least(far, -least(far, j - sight.own));
        to_keys[j] = layer->to_keys + row * d_k, to_values[j] = layer->to_values + row * d_v;
    }
    memset(heads, 0, model->heads * d_v * sizeof(float));

    for (int head = 0; head < model->heads; head++, query += d_k, heads += d_v) {
        float slope = alibi ? exp2f(-8.0f * (head + 1) / model->heads) : 0;
        for (int j = 0; j < count; j++) weights[j] = scale * dot(query, sight.entries[j] + head * d_k, d_k);
        for (int j = 0; shaw && j < count; j++) weights[j] += scale * dot(query, to_keys[j], d_k);
        for (int j = 0; alibi && j < count; j++) weights[j] -= slope * abs(j - sight.own);
        softmax(weights, count);
        add_weighted(heads, d_v, sight.entries, model->heads * d_k + head * d_v, weights, count);
        if (shaw) add_weighted(heads, d_v, to_values, 0, weights, count);
    }
}
