// A Transformer's settings and weights. The names are those of TransformerSpec in nmtkit/store/specs.py.
#pragma once

#include "../kernels/matmul.h"
#include "api.h"

typedef struct {
    const Matrix *weight;
    const float *bias;  // or NULL
} Linear;

typedef struct {
    const float *gain;
    const float *bias;  // or NULL
} Norm;

// Attention or a feed-forward layer, with the norm of its residual connection.
typedef struct {
    Linear in, out;
    Norm norm;
} SubLayer;

typedef struct {
    SubLayer self_attention, cross_attention, feed_forward;
    Linear cross_kv;                               // from the encoded source to its keys and values
    const float *relative_keys, *relative_values;  // for RELATIVE positions
    const float *position_bias;                    // for BUCKETED positions: [heads][2 * max_distance + 1]
} Layer;

// The encoder or the decoder.
typedef struct {
    const Matrix *embedding;         // each output is a token
    const float *embedding_factors;  // if not NULL, what each dimension of the embedding was multiplied by
    const float *learned_positions;
    Layer *layers;
    int layer_count;
    Norm embedding_norm;  // its gain is NULL if there is none
    Norm final_norm;      // only with pre-norm
} Stack;

// What shortlist.c needs to leave out most of the output layer.
typedef struct {
    const Matrix *reduce, *expand;  // their product is close to the output layer's weights
    const float *expand_bias;       // the output bias, plus an allowance for the error of each estimate
    const char *tokens;             // the output layer again, in int8, with each token's weights together
} Shortlist;

typedef enum { SINUSOIDAL, LEARNED, RELATIVE, ROTARY, ALIBI, BUCKETED } Positions;
typedef enum { RELU, SWISH, GELU, GELU_TANH } Activation;

struct Model {
    int d_model, heads, d_k, d_v, attention_window, max_distance;
    Positions positions;
    Activation activation;
    bool gated, pre_norm, rms_norm, bf16_cache;
    float norm_epsilon, embedding_scale, output_scale;
    Stack encoder, decoder;
    Linear output;
    Shortlist shortlist;  // its `tokens` are NULL if every token is scored
    struct NamedWeight *weights;
};

// The numbers in one token's queries, and in its keys and values together.
static inline size_t q_size(const Model *model) { return (size_t)model->heads * model->d_k; }
static inline size_t kv_size(const Model *model) { return (size_t)model->heads * (model->d_k + model->d_v); }

// The bytes that one token's keys and values take in the cache of one layer.
static inline size_t kv_bytes(const Model *model) {
    return kv_size(model) * (model->bf16_cache ? sizeof(Bf16) : sizeof(float));
}
