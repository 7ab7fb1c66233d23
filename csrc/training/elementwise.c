// Element-wise operations: dropout with the residual sum, and the softmax over the vocabulary.

#include "training.h"

enum { MIN_PARALLEL_SIZE = 16 << 10 };  // elements

// Random bits as a hash of the index, so that the backward pass can regenerate the mask.
static inline uint32_t random_bits(uint32_t index, uint64_t seed) {
    uint32_t x = index * 0x9e3779b1u + (uint32_t)seed;
    x = ((x ^ x >> 16) + (uint32_t)(seed >> 32)) * 0x7feb352du;
    return (x ^ x >> 15) * 0x846ca68bu;
}

void add_dropout(const float *x, const float *y, float *out, int64_t count, double rate, uint64_t seed,
                 int threads) {
    int32_t lowest_kept = rate * 0x1p31;
    float scale = 1 / (1 - rate);
#pragma omp parallel for num_threads(threads) if (count > MIN_PARALLEL_SIZE)
    for (int64_t first = 0; first < count; first += 1024) {
        int size = count - first < 1024 ? count - first : 1024;
        for (int i = 0; i < size; i++) {
            float factor = (int32_t)(random_bits((uint32_t)first + i, seed) >> 1) >= lowest_kept ? scale : 0;
            out[first + i] = (x ? x[first + i] : 0) + factor * y[first + i];
        }
    }
}

// Replaces x with its softmax. Returns the logarithm of the sum of e^x.
static float softmax_row(float *x, int count) {
    float top = x[0], sum = 0;
#pragma omp simd reduction(max : top) simdlen(4 * LANES)
    for (int i = 0; i < count; i++) top = x[i] > top ? x[i] : top;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++) sum += x[i] = fast_exp(x[i] - top);
    float inverse_sum = 1 / sum;
    for (int i = 0; i < count; i++) x[i] *= inverse_sum;
    return top + logf(sum);
}

void softmax_rows(float *logits, int rows, int count, int threads) {
#pragma omp parallel for num_threads(threads) \
    schedule(dynamic, 16) if ((int64_t)rows * count > MIN_PARALLEL_SIZE)
    for (int r = 0; r < rows; r++) softmax_row(logits + (size_t)r * count, count);
}

bool bf16_logit_gradients(uint16_t *logits, const float *bias, const int64_t *labels, float label_mass,
                          float *label_logits, float *nll, int rows, int count, int threads) {
    size_t per_thread = PANEL * ceil_div(count, PANEL);
    float *memory = allocate(threads * per_thread * sizeof(float));
    if (!memory) return false;
    _Atomic int next = 0;
#pragma omp parallel for num_threads(threads) if ((int64_t)rows * count > MIN_PARALLEL_SIZE)
    for (int t = 0; t < threads; t++) {
        float *x = memory + t * per_thread;
        for (int r; (r = next++) < rows;) {
            uint16_t *row = logits + (size_t)r * count;
            for (int i = 0; i < count; i++) x[i] = from_bf16(row[i]) + (bias ? bias[i] : 0);
            label_logits[r] = x[labels[r]];
            nll[r] = softmax_row(x, count) - label_logits[r];
            x[labels[r]] -= label_mass;
            for (int i = 0; i < count; i++) row[i] = to_bf16(x[i]);
        }
    }
    free(memory);
    return true;
}
