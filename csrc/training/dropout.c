// Dropout with the residual sum. The backward pass makes the same mask from the same seed.

#include "training.h"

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
