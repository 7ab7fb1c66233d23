// Attention waits for memory, and not for arithmetic. So each token's keys and values are read from end to
// end, for all the heads at once, while those of the next tokens are fetched.

#include "attention.h"

enum { MAX_WEIGHTS = 4096 };  // that a query has at one time, unless a single head has more

// For each of `count` tokens, one vector of `size` numbers for each of `heads` heads.
typedef struct {
    const char **tokens;
    size_t offset;  // in bytes, from a token to its first vector
    int count, heads, size;
} Vectors;

// Points at the four tokens from `first` on. Past the end, the last is repeated.
INLINE void find_four(const float **four, Vectors vectors, int first) {
    UNROLLED for (int k = 0; k < 4; k++) {
        four[k] = (const float *)(vectors.tokens[min_int(first + k, vectors.count - 1)] + vectors.offset);
    }
}

// scores[head][j] += scale * (query[head] . keys[j][head]). A head has `stride` scores, which is whole fours.
INLINE void add_scores(float *scores, int stride, const float *query, Vectors keys, float scale) {
    // Four keys at a time share the work of summing across lanes.
    for (int j = 0; j < keys.count; j += 4) {
        const float *four[4], *next[4];
        find_four(four, keys, j);
        find_four(next, keys, j + 4);
        for (int head = 0; head < keys.heads; head++) {
            int i = head * keys.size;
            int end = i + keys.size;
            Floats sums[4] = {0};
            for (; i + LANES <= end; i += LANES) {
                UNROLLED for (int k = 0; k < 4; k++) {
                    __builtin_prefetch(next[k] + i, 0, 2);
                    sums[k] += *(const Floats *)(query + i) * *(const Floats *)(four[k] + i);
                }
            }
            Four dots = sum_lanes_of_four(sums);
            ROLLED for (; i < end; i++) {
                UNROLLED for (int k = 0; k < 4; k++) dots[k] += query[i] * four[k][i];
            }
            *(Four *)(scores + head * stride + j) += scale * dots;
        }
    }
}

// y[head] += the sum of weights[head][j] * values[j][head]. The weights past `count` are 0.
INLINE void add_values(float *y, const float *weights, int stride, Vectors values) {
    for (int j = 0; j < values.count; j += 4) {
        const float *four[4], *next[4];
        find_four(four, values, j);
        find_four(next, values, j + 4);
        for (int head = 0; head < values.heads; head++) {
            Four shares = *(const Four *)(weights + head * stride + j);
            int i = head * values.size;
            int end = i + values.size;
            for (; i + LANES <= end; i += LANES) {
                Floats sum = *(Floats *)(y + i);
                UNROLLED for (int k = 0; k < 4; k++) {
                    __builtin_prefetch(next[k] + i, 0, 2);
                    sum += shares[k] * *(const Floats *)(four[k] + i);
                }
                *(Floats *)(y + i) = sum;
            }
            ROLLED for (; i < end; i++) {
                UNROLLED for (int k = 0; k < 4; k++) y[i] += shares[k] * four[k][i];
            }
        }
    }
}

// `x` has room for a whole number of vectors.
static inline void softmax(float *x, int count) {
    int padded = (count + LANES - 1) / LANES * LANES;
    Floats *last = (Floats *)(x + padded - LANES);
    Ints is_used = lane_numbers() < count - (padded - LANES);
    *last = blend(is_used, *last, -INFINITY - (Floats){0});
    float top = largest_of(x, padded);
    Floats sums = {0};
    for (int j = 0; j < padded; j += LANES) {
#pragma omp simd simdlen(LANES)
        for (int k = j; k < j + LANES; k++) x[k] = fast_exp(x[k] - top);
        sums += *(Floats *)(x + j);
    }
    float share = 1 / sum_lanes(sums);
    for (int j = 0; j < padded; j += LANES) *(Floats *)(x + j) *= share;
    *last = blend(is_used, *last, (Floats){0});
}

// The rows of a table of relative positions, one for each of `count` tokens. All the heads share them.
static Vectors relative_rows(const Model *model, const Query *query, int count, const float *table, int size,
                             const char **rows) {
    for (int j = 0; j < count; j++) {
        size_t row = model->max_distance + clamp(j - query->index, model->max_distance);
        rows[j] = (const char *)(table + row * size);
    }
    return (Vectors){.tokens = rows, .count = count, .heads = 1, .size = size};
}

// Adds what the distances between the tokens contribute to one head's scores in self-attention.
static void add_position_scores(const Model *model, const Layer *layer, const Query *query, int head,
                                float *scores, int count) {
    int index = query->index;
    if (model->positions == RELATIVE) {
        const char *rows[count];
        Vectors keys = relative_rows(model, query, count, layer->relative_keys, model->d_k, rows);
        add_scores(scores, 0, query->vectors + head * model->d_k, keys, 1 / sqrtf(model->d_k));
    }
    if (model->positions == ALIBI) {
        float slope = exp2f(-8.0f * (head + 1) / model->heads);
        for (int j = 0; j < count; j++) scores[j] -= slope * abs(j - index);
    }
    if (model->positions == BUCKETED) {
        const float *by_offset =
            layer->position_bias + head * (2 * model->max_distance + 1) + model->max_distance;
        int near = max_int(0, index - model->max_distance);
        int far = min_int(count, index + model->max_distance);
        for (int j = 0; j < near; j++) scores[j] += by_offset[-model->max_distance];
        for (int j = near; j < far; j++) scores[j] += by_offset[j - index];
        for (int j = far; j < count; j++) scores[j] += by_offset[model->max_distance];
    }
}

void to_weights(const Model *model, const Layer *layer, const Query *query, int head, float *scores,
                int count) {
    if (query->index >= 0) add_position_scores(model, layer, query, head, scores, count);
    softmax(scores, count);
    for (int j = 0; query->weight_sums && j < count; j++) query->weight_sums[j] += scores[j];
}

// Attends with `heads` heads, from `first` on.
static void attend_in_fp32(const Model *model, const Layer *layer, const Query *query, Context context,
                           int first, int heads) {
    int stride = round_up(context.count, LANES);
    float weights[heads * stride];
    memset(weights, 0, sizeof weights);
    float *y = query->results + first * model->d_v;
    memset(y, 0, heads * model->d_v * sizeof(float));

    Vectors keys = {.tokens = context.tokens, .count = context.count, .heads = heads, .size = model->d_k};
    keys.offset = context.offset + first * model->d_k * sizeof(float);
    add_scores(weights, stride, query->vectors + first * model->d_k, keys, 1 / sqrtf(model->d_k));
    for (int head = 0; head < heads; head++) {
        float *own = weights + head * stride;
        to_weights(model, layer, query, first + head, own, context.count);
        if (query->index >= 0 && model->positions == RELATIVE) {
            const char *rows[context.count];
            Vectors values =
                relative_rows(model, query, context.count, layer->relative_values, model->d_v, rows);
            add_values(y + head * model->d_v, own, 0, values);
        }
    }
    Vectors values = {.tokens = context.tokens, .count = context.count, .heads = heads, .size = model->d_v};
    values.offset = context.offset + (q_size(model) + first * model->d_v) * sizeof(float);
    add_values(y, weights, stride, values);
}

void attend(const Model *model, const Layer *layer, const Query *queries, int count, Context context) {
    int at_once = max_int(1, MAX_WEIGHTS / context.count);
    for (int first = 0; first < model->heads; first += at_once) {
        int heads = min_int(at_once, model->heads - first);
        if (model->bf16_cache)
            attend_in_bf16(model, layer, queries, count, context, first, heads);
        else
            for (int q = 0; q < count; q++) attend_in_fp32(model, layer, queries + q, context, first, heads);
    }
}

void write_to_cache(const Model *model, char *cache, const float *keys_and_values) {
    if (model->bf16_cache)
        write_in_bf16(cache, keys_and_values, kv_size(model));
    else
        memmove(cache, keys_and_values, kv_size(model) * sizeof(float));
}
