// What the decoder's files share. structures.py declares the same structures for Python.

#include "../kernels/simd.h"

typedef struct {
    int inputs, outputs;
    const void *panels;  // fp32 [panels][inputs][PANEL], or int8 [panels][inputs / 4][PANEL][4]
    const float *bias;
    const float *scales, *sums;  // only in int8: for each output, its weights' step and their sum
} Matrix;

typedef struct {
    const float *gain, *bias;  // without them, it changes nothing
} Norm;

typedef struct {
    Matrix in, out;
    Norm norm;
} SubLayer;

typedef struct {
    SubLayer self, cross, feed;
    Matrix memory;                     // from the encoded source to the keys and values of `cross`
    const float *to_keys, *to_values;  // Shaw's, if it has them
} Layer;

typedef struct {
    const float *embedding, *learned_positions;
    const Layer *layers;
    int depth;
    Norm norm;
} Stack;

typedef enum { SINUSOIDAL, LEARNED, RELATIVE, ROTARY, ALIBI } Positions;
typedef enum { RELU, SWISH, GELU } Activation;

typedef struct {
    int d_model, d_ff, heads, d_k, d_v, window, max_distance;
    Positions positions;
    Activation activation;
    bool pre_norm;
    float embedding_scale;
    Stack encoder, decoder;
    Matrix output;
} Model;

// A row is one beam of one sentence. What a step wrote is never moved: a row finds it through its parents.
typedef struct Step {
    struct Step *before;
    int position, rows;
    int *parents, *sentences, *tokens;  // [rows]
    float *qkv;                         // [layers][rows][queries, keys and values]
} Step;

typedef struct {
    const Model *model;
    int sentences, threads;
    const int *starts;  // [sentences + 1]: where each source begins among the tokens
    float *memory;      // [layers][tokens][keys and values]
    Step *last;
    float *scratch;
    size_t scratch_size;
} Batch;

// matrix.c: y = x W^T + b, for [rows][inputs]. False if memory has run out, here and below.
bool multiply(const Matrix *matrix, const float *x, int rows, float *y, int threads);

// attention.c
typedef struct {
    const float **entries;  // each points at a token's keys, which its values follow
    int count;
    int own;  // in self-attention, the query's place among them. Otherwise -1
} Sight;
void attend(const Model *model, const Layer *layer, const float *query, Sight sight, float *heads);

// transformer.c
Batch *start_batch(const Model *model, const int *tokens, const int *starts, int sentences, int threads);
bool take_step(Batch *batch, const int *parents, const int *tokens, int rows, float *log_probs);
void free_batch(Batch *batch);
