// The functions that Python calls. nmtkit/engine/library.py reads their names and types from this file.
//
// A pointer or a bool that is returned is NULL or false if memory has run out.
// Arrays are borrowed, not copied: each has to outlive the model or request that it was given to.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Model Model;      // a Transformer's weights. Any number of threads may share one
typedef struct Slots Slots;      // the requests in flight. One thread at a time may use them
typedef struct Request Request;  // one sentence: how to decode it, and what was found

#pragma GCC visibility push(default)

// Matrices are packed before use, as "fp32", "bf16", "int8" or "sparse". kernels/matmul.h has the layouts.
int panel_width(void);
size_t matrix_size(int outputs, int inputs, const char *format);
// Packs the outputs from `first` up to `end`, given as [end - first][inputs], into zeroed memory.
void pack_matrix(void *packed, int outputs, int inputs, const char *format, const float *weights, int first,
                 int end);
// y = x W^T + bias on the calling thread, where x is [rows][inputs]. `bias` may be NULL.
bool multiply(const void *packed, int outputs, int inputs, const char *format, const float *bias,
              const float *x, int rows, float *y);
// A shortlist has a second copy of the output layer, which this makes from the packed one.
size_t shortlist_tokens_size(int outputs, int inputs);
void pack_shortlist_tokens(void *tokens, const void *packed, int outputs, int inputs);

// A model is made from the fields of its spec, given its weights by name, and then linked.
Model *new_model(int encoder_layers, int decoder_layers, int d_model, int heads, int d_k, int d_v,
                 const char *positions, const char *activation, bool gated, bool pre_norm, bool rms_norm,
                 float norm_epsilon, int attention_window, int max_distance, float embedding_scale,
                 float output_scale, bool bf16_cache);
bool add_array(Model *model, const char *name, const void *array);
bool add_matrix(Model *model, const char *name, const void *packed, int outputs, int inputs,
                const char *format);
void link_model(Model *model);
void free_model(Model *model);

// With several models, the next token's probability is the mean of theirs.
Slots *new_slots(const Model **models, int model_count);
void free_slots(Slots *slots);

// A request is added, and then described by the `set_` functions before the next call of `advance`.
Request *add_request(Slots *slots, const int *source, int source_length, const int *target_prefix,
                     int prefix_length, int end);
void set_rules(Request *request, int min_length, int max_length, const int *banned, int banned_count,
               const int *blank, int blank_count, const int *forced, int forced_length);
void set_repetition_rule(Request *request, int ngram_size, float penalty);
void set_tree_rule(Request *request, int words, int max_depth, const int *kinds, const int *closers);
// `tokens` has the phrases one after another, and `lengths` has the length of each.
void set_required_phrases(Request *request, const int *tokens, const int *lengths, int count);
void set_beam_search(Request *request, int beam, int n_best, double length_penalty, double beam_margin);
// Replaces beam search. `uniforms` has a random number in [0, 1) for each length up to `max_length`.
void set_sampling(Request *request, double temperature, int top_k, double top_p, const double *uniforms);
// Asks for the first model's cross-attention, as the sum over all heads of these decoder layers.
void set_attention_layers(Request *request, int first, int end);
// Frees a request, whether or not it has finished.
void remove_request(Slots *slots, Request *request);

// Decodes until enough requests have finished for a refill to be worthwhile, or the time is up.
bool advance(Slots *slots, int threads, double seconds);
// A request that has finished and not been removed, or NULL if there is none.
Request *finished_request(const Slots *slots);

// A finished request's hypotheses, the best first. It has none if the model's scores were not finite.
int hypothesis_count(const Request *request);
int hypothesis_length(const Request *request, int rank);
// Fills `tokens` [length], `log_probs` [length + 1] and, if it was asked for, `attention` [length +
// 1][source]. Returns whether the hypothesis was cut off at `max_length`.
bool read_hypothesis(const Request *request, int rank, int *tokens, float *log_probs, float *attention);

#pragma GCC visibility pop
