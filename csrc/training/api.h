// The functions that Python calls. nmtkit/engine/library.py reads their names and types from this file.
//
// A bool that is returned is false if memory has run out. Strides count floats, and no size may be 0.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)

// The floats in two vector registers. The size of an attention head has to be a multiple of it.
int panel_width(void);

// Whether products in bf16 have instructions of their own here. In the build for VNNI they need them.
bool has_bf16_units(void);

// c = a b, for a of [rows][depth], b of [depth][columns] and a contiguous c. No bit of the result depends on
// the number of threads. `bias`, `gate` and `row_sums` may be NULL.
//   bias        [columns] is added to each row
//   gate        is laid out as c, which is 0 wherever the gate is 0
//   row_sums    [rows] has the sum of each row of a added to it
//   accumulate  adds to what c holds, and the bias is then ignored
//   relu        ends with ReLU
//   operands    "fp32", or what a and b are rounded to first: "int16" or "bf16"
bool matmul(int rows, int columns, int depth, float *a, int64_t a_row_stride, int64_t a_column_stride,
            float *b, int64_t b_row_stride, int64_t b_column_stride, float *c, const float *bias, float *gate,
            float *row_sums, bool accumulate, bool relu, const char *operands, int threads);

// Muon's Newton-Schulz iteration on each of `matrices` [count][rows][columns], in place. With G = X X^T, a
// step is X = (a + b G + c G G) X. `coefficients` has a, b and c for each step.
bool orthogonalize(float *matrices, int count, int rows, int columns, const float *coefficients, int steps,
                   const char *operands, int threads);

// Attention over packed sentences, whose first tokens are `query_starts` and `key_starts` [sentences + 1].
// q, k, v and `out` are each [tokens][heads * size], and `out` is contiguous. For rotary positions,
// `rotations` is [longest][d_k], with sines and cosines interleaved.
// If `grad_q` is NULL, it fills `out`. Otherwise `out` holds the output's gradient, and it fills the
// gradients of q, k and v, which are laid out as those are.
bool attention(int sentences, int heads, int d_k, int d_v, int longest, bool causal,
               const int32_t *query_starts, const int32_t *key_starts, float *rotations, float *q, float *k,
               float *v, int64_t query_stride, int64_t key_stride, float *out, float *grad_q, float *grad_k,
               float *grad_v, int threads);

// out = x + dropout(y). If x is NULL, it is the dropout alone.
void add_dropout(const float *x, const float *y, float *out, int64_t count, double rate, uint64_t seed,
                 int threads);

// Replaces each row of `logits` [rows][count] with its softmax.
void softmax_rows(float *logits, int rows, int count, int threads);

// Replaces each row of bf16 `logits` [rows][count] with softmax(row + bias), less `label_mass` at the row's
// label. It computes in fp32, and fills `label_logits` and `nll` [rows]. `bias` may be NULL.
bool bf16_logit_gradients(uint16_t *logits, const float *bias, const int64_t *labels, float label_mass,
                          float *label_logits, float *nll, int rows, int count, int threads);

// `logits` [2 * pairs][count] has two passes' rows in turn, whose softmaxes are p and q. Replaces each row
// with its softmax, plus `weight` times the gradient of KL(p || q) + KL(q || p). Fills `nll` [2 * pairs], and
// `divergences` [pairs] with that sum.
bool consistent_softmax_rows(float *logits, const int64_t *labels, float weight, float *nll,
                             float *divergences, int pairs, int count, int threads);

// The backward pass of logits = hidden weight^T + bias, from an unbiased sample of their gradient `grad`
// [rows][count], which is overwritten. An entry of at least `threshold` in size is always taken as it is.
// It fills `grad_hidden` [rows][width], and adds to `grad_weight` [count][width] and `grad_bias`, if not
// NULL.
bool sampled_backward(float *grad, const float *hidden, const float *weight, float *grad_hidden,
                      float *grad_weight, float *grad_bias, int rows, int count, int width, float threshold,
                      uint64_t seed, int threads);

#pragma GCC visibility pop
