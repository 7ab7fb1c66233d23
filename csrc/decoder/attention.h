// Multi-head attention for one query.
#pragma once

#include "model.h"

enum { MAX_WEIGHTS = 4096 };  // that are computed at one time, unless a single head has more

// The tokens that a query attends to.
typedef struct {
    const char **tokens;  // token j's keys begin at tokens[j] + offset, and its values follow them
    size_t offset;
    int count;
    int query_index;  // in self-attention, the index of the query's own token. In cross-attention, -1
    bool is_cached;   // whether the last query read most of these tokens, so that they need no prefetching
} Context;

// Writes the heads' results side by side to `heads`. If `weight_sums` is not NULL, every head's attention
// weights are added to it.
void attend(const Model *model, const Layer *layer, const float *query, Context context, float *heads,
            float *weight_sums);

// Writes one token's keys and values as `attend` reads them. It may write over them.
void write_to_cache(const Model *model, char *cache, const float *keys_and_values);

// Turns one head's scores into its weights. They have room for a whole number of vectors, and those past the
// last token become 0.
void to_weights(const Model *model, const Layer *layer, Context context, int head, const float *query,
                float *scores);

// bf16_attention.c: the same for a cache in bf16, and for `count` heads from `first` on.
void attend_in_bf16(const Model *model, const Layer *layer, const float *query, Context context, float *heads,
                    float *weight_sums, int first, int count);
void write_in_bf16(char *cache, const float *numbers, size_t count);
