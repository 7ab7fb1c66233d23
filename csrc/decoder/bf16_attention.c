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

// Some heads of some queries. Wherever `count` and `panels` are arguments, they should be constants.
typedef struct {
    const Model *model;
    const Query *queries;
    Context context;
    int first, heads;
    int stride;      // from one head's weights to the next one's
    float *weights;  // [queries][heads][stride]
} Work;

INLINE float *weights_of(const Work *w, int query, int head) {
    return w->weights + (query * w->heads + head) * w->stride;
}

INLINE void fetch_next(Work *w, int bytes) {
    if (!w->context.next) return;
    UNROLLED for (int i = 0; i < bytes; i += 64) __builtin_prefetch(w->context.next + i, 0, 2);
    w->context.next += bytes;
}

// Fills the weights with the scaled dot products. `panels` is the size of a head.
INLINE void fill_scores(Work *w, int count, int panels) {
    float scale = 1 / sqrtf(w->model->d_k);
    for (int j = 0; j < w->context.count; j += 4) {
        const Bits *keys[4];
        UNROLLED for (int k = 0; k < 4; k++) keys[k] =
            (const Bits *)(w->context.tokens[min_int(j + k, w->context.count - 1)] + w->context.offset);
        size_t at = w->first * panels;
        for (int head = 0; head < w->heads; head++) {
            Floats sums[MAX_QUERIES][4] = {0};
            for (int panel = 0; panel < panels; panel++, at++) {
                fetch_next(w, 4 * sizeof(Bits));
                UNROLLED for (int k = 0; k < 4; k++) {
                    Bits words = keys[k][at];
                    UNROLLED for (int q = 0; q < count; q++) {
                        const Floats *query = (const Floats *)w->queries[q].vectors + 2 * at;
                        sums[q][k] = multiply_add(sums[q][k], query[0], low_halves(words));
                        sums[q][k] = multiply_add(sums[q][k], query[1], high_halves(words));
                    }
                }
            }
            UNROLLED for (int q = 0; q < count; q++) * (Four *)(weights_of(w, q, head) + j) =
                scale * sum_each_of_four(sums[q]);
        }
    }
}

// Fills `panels` panels of the results, from number `start` on, with the weighted sums of one head's values.
INLINE void sum_values(Work *w, int head, int start, int count, int panels) {
    size_t offset = w->context.offset + (q_size(w->model) + start) * sizeof(Bf16);
    Floats sums[MAX_QUERIES][4] = {0};
    for (int j = 0; j < w->context.count; j++) {
        const Bits *values = (const Bits *)(w->context.tokens[j] + offset);
        fetch_next(w, panels * sizeof(Bits));
        UNROLLED for (int panel = 0; panel < panels; panel++) {
            Bits words = values[panel];
            UNROLLED for (int q = 0; q < count; q++) {
                Floats weight = weights_of(w, q, head)[j] - (Floats){0};
                sums[q][2 * panel] = multiply_add(sums[q][2 * panel], weight, low_halves(words));
                sums[q][2 * panel + 1] = multiply_add(sums[q][2 * panel + 1], weight, high_halves(words));
            }
        }
    }
    UNROLLED for (int q = 0; q < count; q++) {
        UNROLLED for (int i = 0; i < 2 * panels; i++)((Floats *)(w->queries[q].results + start))[i] =
            sums[q][i];
    }
}

INLINE void attend_with(Work w, const Layer *layer, int count) {
    const Model *model = w.model;
    fill_scores(&w, count, model->d_k / PANEL);
    for (int q = 0; q < count; q++)
        for (int head = 0; head < w.heads; head++)
            to_weights(model, layer, w.queries + q, w.first + head, weights_of(&w, q, head), w.context.count);
    for (int head = 0; head < w.heads; head++) {
        int end = (w.first + head + 1) * model->d_v;
        for (int start = end - model->d_v; start < end; start += 2 * PANEL) {
            if (start + PANEL < end)
                sum_values(&w, head, start, count, 2);
            else
                sum_values(&w, head, start, count, 1);
        }
    }
}

void attend_in_bf16(const Model *model, const Layer *layer, const Query *queries, int count, Context context,
                    int first, int heads) {
    for (int j = 0; !context.is_cached && first == 0 && j < context.count; j++)
        read_ahead(context.tokens[j] + context.offset, context.tokens[j] + context.offset + kv_bytes(model));
    int stride = round_up(context.count, LANES);
    _Alignas(64) float weights[MAX_QUERIES * heads * stride];
    Work work = {model, queries, context, first, heads, stride, weights};
    // With 16 registers, the sums of two queries are all that fit.
    for (int most = VECTOR_REGISTERS / 8; count > 0; count -= most, work.queries += most) {
        if (most == 4 && count >= 4)
            attend_with(work, layer, 4);
        else if (most == 4 && count == 3)
            attend_with(work, layer, 3);
        else if (count >= 2)
            attend_with(work, layer, 2);
        else
            attend_with(work, layer, 1);
    }
}
