// What the C files share. structures.py declares the same structures for Python.

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef LANES  // the floats in a vector register
#if defined(__AVX512BW__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

#define PANEL (2 * LANES)  // the outputs whose weights are stored together

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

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

// e^x within 2e-7, written so that a loop over it becomes vector code, which one over expf does not.
static inline float exponential(float x) {
    x = x < -60 ? -60 : x > 60 ? 60 : x;  // beyond this nothing counts, and products would become denormal
    union {
        float real;
        int32_t bits;
    } power = {x * 1.44269504f + 12583039.0f};  // 1.5 * 2^23 + 127
    float twos = power.real - 12583039.0f, r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
    power.bits = (int32_t)((uint32_t)power.bits << 23);
    float tail = 1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f)));
    return power.real * (1 + r * (1 + r * (0.5f + r * tail)));
}

static inline int least(int a, int b) { return a < b ? a : b; }

static inline float total(Floats x) {
    typedef float Four __attribute__((vector_size(16)));
    union {
        Floats whole;
        Four parts[LANES / 4];
    } lanes = {x};
    Four sums = lanes.parts[0];
    for (int i = 1; i < LANES / 4; i++) sums += lanes.parts[i];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

// No vector should straddle two lines of the cache.
static inline float *allocate(size_t bytes) { return aligned_alloc(64, (bytes / 64 + 1) * 64); }
