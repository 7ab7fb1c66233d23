// Multi-head attention for one query.
#pragma once

#include "model.h"

// The tokens that a query attends to.
typedef struct {
    const char **tokens;  // token j's keys begin at tokens[j] + offset, and its values follow them
    size_t offset;
    bool in_bf16;  // or else the keys and values are floats
    int count;
    int query_index;  // in self-attention, the index of the query's own token. In cross-attention, -1
} Context;

// Writes the heads' results side by side to `heads`. If `weight_sums` is not NULL, every head's attention
// weights are added to it.
void attend(const Model *model, const Layer *layer, const float *query, Context context, float *heads,
            float *weight_sums);
