// What lies between the output layer's matrix products: the softmax, and the gradients of the logits.

#include "../kernels/intrinsics.h"
#include "training.h"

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

// x and y are two passes' logits, and `gaps` has room for their difference. Returns the divergence.
static float consistent_pair(float *x, float *y, float *gaps, int count, int label, float weight,
                             float *nll) {
    float x_label = x[label], y_label = y[label];
    for (int i = 0; i < count; i++) gaps[i] = x[i] - y[i];
    nll[0] = softmax_row(x, count) - x_label;
    nll[1] = softmax_row(y, count) - y_label;
    float x_mean = 0, y_mean = 0;
#pragma omp simd reduction(+ : x_mean, y_mean) simdlen(2 * LANES)
    for (int i = 0; i < count; i++) {
        x_mean += x[i] * gaps[i];
        y_mean += y[i] * gaps[i];
    }
    for (int i = 0; i < count; i++) {
        float p = x[i], q = y[i];
        x[i] = p + weight * (p * (gaps[i] - x_mean) + p - q);
        y[i] = q - weight * (q * (gaps[i] - y_mean) + p - q);
    }
    return x_mean - y_mean;
}

bool consistent_softmax_rows(float *logits, const int64_t *labels, float weight, float *nll,
                             float *divergences, int pairs, int count, int threads) {
    size_t per_thread = PANEL * ceil_div(count, PANEL);
    float *memory = allocate(threads * per_thread * sizeof(float));
    if (!memory) return false;
    _Atomic int next = 0;
#pragma omp parallel for num_threads(threads) if ((int64_t)pairs * count > MIN_PARALLEL_SIZE)
    for (int t = 0; t < threads; t++) {
        for (int pair; (pair = next++) < pairs;) {
            float *x = logits + (size_t)2 * pair * count, *gaps = memory + t * per_thread;
            divergences[pair] =
                consistent_pair(x, x + count, gaps, count, labels[2 * pair], weight, nll + 2 * pair);
        }
    }
    free(memory);
    return true;
}

enum { SAMPLED_AT_ONCE = 64, DRAWS = 4096 };

// Keeps each entry with the probability |entry| / `threshold`, and raises it to that size if it is smaller.
// The kept values move to the start of the row. Returns their number.
static int sample_row(float *row, int count, const float *draws, float threshold, uint64_t seed,
                      int32_t *kept) {
    int total = 0;
    for (int first = 0; first < count; first += SAMPLED_AT_ONCE) {
        const float *limits = draws + random_bits(first, seed) / (UINT32_MAX / DRAWS + 1);
        float margins[SAMPLED_AT_ONCE];
        if (first + SAMPLED_AT_ONCE <= count)
            for (int i = 0; i < SAMPLED_AT_ONCE; i++) margins[i] = limits[i] - fabsf(row[first + i]);
        else
            for (int i = 0; i < SAMPLED_AT_ONCE; i++)
                margins[i] = first + i < count ? limits[i] - fabsf(row[first + i]) : 1;
        for (uint64_t bits = ~at_least(margins, 0); bits; bits &= bits - 1) {  // NaN is kept too
            int index = first + __builtin_ctzll(bits);
            row[total] = fabsf(row[index]) < threshold ? copysignf(threshold, row[index]) : row[index];
            kept[total++] = index;
        }
    }
    return total;
}

INLINE void add_scaled(float *restrict sums, float factor, const float *restrict x, int count) {
    for (int i = 0; i < count; i++) sums[i] += factor * x[i];
}

bool sampled_backward(float *grad, const float *hidden, const float *weight, float *grad_hidden,
                      float *grad_weight, float *grad_bias, int rows, int count, int width, float threshold,
                      uint64_t seed, int threads) {
    int32_t *kept = allocate(((size_t)rows * count + rows) * sizeof(int32_t));
    if (!kept) return false;
    int32_t *totals = kept + (size_t)rows * count;
    // Reading a random stretch of this table is quicker than a draw for each entry.
    float draws[DRAWS + SAMPLED_AT_ONCE];
    for (int i = 0; i < DRAWS + SAMPLED_AT_ONCE; i++) draws[i] = threshold * 0x1p-32f * random_bits(i, ~seed);
#pragma omp parallel for num_threads(threads) schedule(dynamic, 16)
    for (int r = 0; r < rows; r++) {
        float *row = grad + (size_t)r * count, *sums = grad_hidden + (size_t)r * width;
        int32_t *columns = kept + (size_t)r * count;
        totals[r] = sample_row(row, count, draws, threshold, seed + 0x9e3779b97f4a7c15u * (r + 1), columns);
        memset(sums, 0, width * sizeof(float));
        for (int i = 0; i < totals[r]; i++)
            add_scaled(sums, row[i], weight + (size_t)columns[i] * width, width);
    }
    // Each thread has its own features of every row of the matrix, so the order of the sums is fixed.
    int share = PANEL * ceil_div(width, PANEL * threads);
#pragma omp parallel for num_threads(threads)
    for (int first = 0; first < width; first += share) {
        for (int r = 0; r < rows; r++) {
            const float *row = grad + (size_t)r * count, *features = hidden + (size_t)r * width + first;
            const int32_t *columns = kept + (size_t)r * count;
            for (int i = 0; grad_weight && i < totals[r]; i++)
                add_scaled(grad_weight + (size_t)columns[i] * width + first, row[i], features,
                           min_int(share, width - first));
            for (int i = 0; grad_bias && !first && i < totals[r]; i++) grad_bias[columns[i]] += row[i];
        }
    }
    free(kept);
    return true;
}
