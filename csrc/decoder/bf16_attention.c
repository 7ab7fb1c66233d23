// Attention to keys and values in bf16, which is how int8 models keep them.
//
// A head's size is whole panels. A 32-bit word has numbers i and i + LANES of a panel, so a shift and a mask
// make two vectors of floats from one load.

#include "../kernels/intrinsics.h"
#include "attention.h"

INLINE Floats low_halves(Bits words) { return (Floats)(words << 16); }
INLINE Floats high_halves(Bits words) { return (Floats)(words & 0xffff0000); }

// The nearest bf16 is in each lane's upper half. The NaN that arithmetic makes stays a NaN.
INLINE Bits rounded(Floats x) { return (Bits)x + 0x7fff + ((Bits)x >> 16 & 1); }

void write_in_bf16(char *cache, const float *numbers, size_t count) {
    const Floats *x = (const Floats *)numbers;
    for (size_t i = 0; i < count / PANEL; i++)
        ((Bits *)cache)[i] = rounded(x[2 * i]) >> 16 | (rounded(x[2 * i + 1]) & 0xffff0000);
}

// scores[head][j] = query[head] . keys[j][head], scaled. `panels` is the size of a head.
INLINE void fill_scores(const Model *model, float *scores, int stride, const float *query, Context context,
                        int first, int heads, int panels) {
    float scale = 1 / sqrtf(model->d_k);
    for (int j = 0; j < context.count; j += 4) {
        const Bits *keys[4];
        UNROLLED for (int k = 0; k < 4; k++) keys[k] =
            (const Bits *)(context.tokens[min_int(j + k, context.count - 1)] + context.offset);
        const Floats *q = (const Floats *)query;
        size_t at = first * panels;
        for (int head = 0; head < heads; head++) {
            Floats sums[4] = {0};
            for (int panel = 0; panel < panels; panel++, at++, q += 2) {
                UNROLLED for (int k = 0; k < 4; k++) {
                    sums[k] += q[0] * low_halves(keys[k][at]);
                    sums[k] += q[1] * high_halves(keys[k][at]);
                }
            }
            *(Four *)(scores + head * stride + j) = scale * sum_each_of_four(sums);
        }
    }
}

// y = the weighted sum of `panels` panels of the values, which begin `offset` bytes into each token.
// `panels` has to be a constant. Even and odd tokens have their own sums, so that more are under way at once.
INLINE void sum_values(float *y, const float *weights, Context context, size_t offset, int panels) {
    Floats sums[2][4] = {0};
    for (int j = 0; j < context.count; j += 2) {
        UNROLLED for (int k = 0; k < 2; k++) {
            const Bits *values = (const Bits *)(context.tokens[min_int(j + k, context.count - 1)] + offset);
            UNROLLED for (int panel = 0; panel < panels; panel++) {
                sums[k][2 * panel] += weights[j + k] * low_halves(values[panel]);
                sums[k][2 * panel + 1] += weights[j + k] * high_halves(values[panel]);
            }
        }
    }
    UNROLLED for (int i = 0; i < 2 * panels; i++)((Floats *)y)[i] = sums[0][i] + sums[1][i];
}

void attend_in_bf16(const Model *model, const Layer *layer, const float *query, Context context, float *heads,
                    float *weight_sums, int first, int count) {
    int stride = round_up(context.count, LANES);
    _Alignas(64) float weights[count * stride];
    int panels = model->d_k / PANEL;
    query += first * model->d_k;
    for (int j = 0; !context.is_cached && first == 0 && j < context.count; j++)
        read_ahead(context.tokens[j] + context.offset, context.tokens[j] + context.offset + kv_bytes(model));
    if (model->d_k == 64)  // the usual size is worth a loop of constant length
        fill_scores(model, weights, stride, query, context, first, count, 64 / PANEL);
    else
        fill_scores(model, weights, stride, query, context, first, count, panels);
    for (int head = 0; head < count; head++)
        to_weights(model, layer, context, first + head, NULL, weights + head * stride);

    for (int head = 0; head < count; head++) {
        const float *own = weights + head * stride;
        for (int j = 0; weight_sums && j < context.count; j++) weight_sums[j] += own[j];
        int end = (first + head + 1) * model->d_v;
        for (int i = end - model->d_v; i < end; i += 2 * PANEL) {
            size_t offset = context.offset + (q_size(model) + i) * sizeof(Bf16);
            if (i + PANEL < end)
                sum_values(heads + i, own, context, offset, 2);
            else
                sum_values(heads + i, own, context, offset, 1);
        }
    }
}
