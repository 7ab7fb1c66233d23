// Multi-head attention for a few queries that see the same tokens. No result depends on the other queries.
#pragma once

#include "model.h"

enum { MAX_QUERIES = 4 };

typedef struct {
    const float *vectors;  // one for each head
    int index;             // in self-attention, that of the query's own token. In cross-attention, -1
    float *results;        // it gets the heads' results, side by side
    float *weight_sums;    // if not NULL, every head's attention weights are added to it
} Query;

// The tokens that the queries attend to.
typedef struct {
    const char **tokens;  // token j's keys begin at tokens[j] + offset, and its values follow them
    size_t offset;
    int count;
    bool is_cached;    // whether most of these tokens have just been read
    const char *next;  // if not NULL, the memory that will be read next
} Context;

void attend(const Model *model, const Layer *layer, const Query *queries, int count, Context context);

// Writes one token's keys and values as `attend` reads them. It may write over them.
void write_to_cache(const Model *model, char *cache, const float *keys_and_values);

// Turns one head's scores for `count` tokens into its weights. They have room for a whole number of vectors,
// and those past the last token become 0.
void to_weights(const Model *model, const Layer *layer, const Query *query, int head, float *scores,
                int count);

// bf16_attention.c: the same for a cache in bf16, and for `heads` heads from `first` on.
void attend_in_bf16(const Model *model, const Layer *layer, const Query *queries, int count, Context context,
                    int first, int heads);
void write_in_bf16(char *cache, const float *numbers, size_t count);
