// Attention waits for memory, and not for arithmetic. So each token's keys and values are read from end to
// end, for all the heads at once, while those of the next tokens are fetched.

#include "attention.h"

#include "../kernels/intrinsics.h"

enum { MAX_WEIGHTS = 4096 };  // that are computed at one time, unless a single head has more

// For each of `count` tokens, one vector of `size` numbers for each of `heads` heads.
typedef struct {
    const char **tokens;
    size_t offset;  // in bytes, from a token to its first vector
    int count, heads, size;
} Vectors;

INLINE size_t number_bytes(bool in_bf16) { return in_bf16 ? sizeof(Bf16) : sizeof(float); }

INLINE Floats load_vector(const char *numbers, int index, bool in_bf16) {
    return in_bf16 ? load_bf16((const Bf16 *)numbers + index)
                   : *(const Floats *)((const float *)numbers + index);
}

INLINE float load_number(const char *numbers, int index, bool in_bf16) {
    return in_bf16 ? from_bf16(((const Bf16 *)numbers)[index]) : ((const float *)numbers)[index];
}

// Points at the four tokens from `first` on. Past the end, the last is repeated.
INLINE void find_four(const char **four, Vectors vectors, int first) {
    UNROLLED for (int k = 0; k < 4; k++) {
        four[k] = vectors.tokens[min_int(first + k, vectors.count - 1)] + vectors.offset;
    }
}

// scores[head][j] += scale * (query[head] . keys[j][head]). A head has `stride` scores, which is whole fours.
INLINE void add_scores(float *scores, int stride, const float *query, Vectors keys, float scale,
                       bool in_bf16) {
    // Four keys at a time share the work of summing across lanes.
    for (int j = 0; j < keys.count; j += 4) {
        const char *four[4], *next[4];
        find_four(four, keys, j);
        find_four(next, keys, j + 4);
        for (int head = 0; head < keys.heads; head++) {
            int i = head * keys.size;
            int end = i + keys.size;
            Floats sums[4] = {0};
            for (; i + LANES <= end; i += LANES) {
                UNROLLED for (int k = 0; k < 4; k++) {
                    __builtin_prefetch(next[k] + i * number_bytes(in_bf16), 0, 2);
                    sums[k] += *(const Floats *)(query + i) * load_vector(four[k], i, in_bf16);
                }
            }
            Four dots = sum_lanes_of_four(sums);
            ROLLED for (; i < end; i++) {
                UNROLLED for (int k = 0; k < 4; k++) dots[k] += query[i] * load_number(four[k], i, in_bf16);
            }
            *(Four *)(scores + head * stride + j) += scale * dots;
        }
    }
}

// y[head] += the sum of weights[head][j] * values[j][head]. The weights past `count` are 0.
INLINE void add_values(float *y, const float *weights, int stride, Vectors values, bool in_bf16) {
    for (int j = 0; j < values.count; j += 4) {
        const char *four[4], *next[4];
        find_four(four, values, j);
        find_four(next, values, j + 4);
        for (int head = 0; head < values.heads; head++) {
            Four shares = *(const Four *)(weights + head * stride + j);
            int i = head * values.size;
            int end = i + values.size;
            for (; i + LANES <= end; i += LANES) {
                Floats sum = *(Floats *)(y + i);
                UNROLLED for (int k = 0; k < 4; k++) {
                    __builtin_prefetch(next[k] + i * number_bytes(in_bf16), 0, 2);
                    sum += shares[k] * load_vector(four[k], i, in_bf16);
                }
                *(Floats *)(y + i) = sum;
            }
            ROLLED for (; i < end; i++) {
                UNROLLED for (int k = 0; k < 4; k++) y[i] += shares[k] * load_number(four[k], i, in_bf16);
            }
        }
    }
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
    for (int j = count; j % 4; j++) x[j] = 0;
}

// The rows of a table of relative positions, one for each token. All the heads share them.
static Vectors relative_rows(const Model *model, Context context, const float *table, int size,
                             const char **rows) {
    for (int j = 0; j < context.count; j++) {
        size_t row = model->max_distance + clamp(j - context.query_index, model->max_distance);
        rows[j] = (const char *)(table + row * size);
    }
    return (Vectors){.tokens = rows, .count = context.count, .heads = 1, .size = size};
}

// Adds what the distances between the tokens contribute to one head's scores in self-attention.
static void add_position_scores(const Model *model, const Layer *layer, Context context, int head,
                                const float *query, float *scores) {
    if (model->positions == RELATIVE) {
        const char *rows[context.count];
        Vectors keys = relative_rows(model, context, layer->relative_keys, model->d_k, rows);
        add_scores(scores, 0, query, keys, 1 / sqrtf(model->d_k), false);
    }
    if (model->positions == ALIBI) {
        float slope = exp2f(-8.0f * (head + 1) / model->heads);
        for (int j = 0; j < context.count; j++) scores[j] -= slope * abs(j - context.query_index);
    }
    if (model->positions == BUCKETED) {
        const float *by_offset =
            layer->position_bias + head * (2 * model->max_distance + 1) + model->max_distance;
        for (int j = 0; j < context.count; j++)
            scores[j] += by_offset[clamp(j - context.query_index, model->max_distance)];
    }
}

// Attends with `count` heads, from `first` on.
INLINE void attend_with_heads(const Model *model, const Layer *layer, const float *query, Context context,
                              float *y, float *weight_sums, int first, int count, bool in_bf16) {
    bool is_self_attention = context.query_index >= 0;
    int stride = round_up(context.count, LANES);
    float weights[count * stride];
    memset(weights, 0, sizeof weights);
    query += first * model->d_k;
    y += first * model->d_v;

    Vectors keys = {.tokens = context.tokens, .count = context.count, .heads = count, .size = model->d_k};
    keys.offset = context.offset + first * model->d_k * number_bytes(in_bf16);
    add_scores(weights, stride, query, keys, 1 / sqrtf(model->d_k), in_bf16);
    for (int head = 0; head < count; head++) {
        float *own = weights + head * stride;
        if (is_self_attention)
            add_position_scores(model, layer, context, first + head, query + head * model->d_k, own);
        softmax(own, context.count);
        for (int j = 0; weight_sums && j < context.count; j++) weight_sums[j] += own[j];
        if (is_self_attention && model->positions == RELATIVE) {
            const char *rows[context.count];
            Vectors values = relative_rows(model, context, layer->relative_values, model->d_v, rows);
            add_values(y + head * model->d_v, own, 0, values, false);
        }
    }
    Vectors values = {.tokens = context.tokens, .count = context.count, .heads = count, .size = model->d_v};
    values.offset = context.offset + (q_size(model) + first * model->d_v) * number_bytes(in_bf16);
    add_values(y, weights, stride, values, in_bf16);
}

void attend(const Model *model, const Layer *layer, const float *query, Context context, float *heads,
            float *weight_sums) {
    memset(heads, 0, model->heads * model->d_v * sizeof(float));
    int at_once = max_int(1, MAX_WEIGHTS / context.count);
    for (int first = 0; first < model->heads; first += at_once) {
        int count = min_int(at_once, model->heads - first);
        if (context.in_bf16)
            attend_with_heads(model, layer, query, context, heads, weight_sums, first, count, true);
        else
            attend_with_heads(model, layer, query, context, heads, weight_sums, first, count, false);
    }
}
