// The forward pass of one model: nmtkit/models/transformer.py without dropout.
#pragma once

#include "model.h"
#include "request.h"

// Memory that is kept from one step to the next, and grows when it has to.
typedef struct {
    void *data;
    size_t bytes;
} Buffer;

// Makes room for `bytes`, without keeping the contents. Returns NULL if memory runs out.
static inline void *reserve(Buffer *buffer, size_t bytes) {
    if (bytes > buffer->bytes || !buffer->data) {
        free(buffer->data);
        buffer->data = allocate(bytes);
        buffer->bytes = bytes;
    }
    return buffer->data;
}

// A model as one member of the ensemble in a `Slots`, with its working memory.
typedef struct {
    const Model *model;
    bool is_first;
    size_t cache_offset;  // the bytes that a token has for the members before this one
    Buffer activations, sinusoids;
    int sinusoid_count;
    const float *decoded;  // after `decode`, the output layer's inputs: [rows][d_model]
} Member;

// One token that passes through the encoder or the decoder.
typedef struct {
    Request *request;
    int token, position;
    Node *node;  // in the decoder
    // In the decoder: those of the node's ancestors, the oldest first, and then its own.
    const char **caches;
} Row;

// Encodes whole sources, given token by token, and fills their requests' `memory`. False if memory runs out.
bool encode(Member *member, Pool *pool, const Row *rows, int count);

// Fills each node's cache. A node and its parent may be in one pass. False if memory runs out.
bool decode(Member *member, Pool *pool, const Row *rows, int count);
