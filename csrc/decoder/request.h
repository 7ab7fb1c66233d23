// One sentence in flight. The names are those of Request, Rules and DecodeOptions in nmtkit/search.
#pragma once

#include "../kernels/simd.h"
#include "api.h"

typedef struct {
    const int *ids;
    int count;
} Ids;

// One token of a hypothesis. Hypotheses that begin alike share those nodes, so no cache is ever copied.
typedef struct Node {
    struct Node *parent;
    int references;
    int token, position;
    int length;                 // of the output up to here. The target prefix does not count
    float token_log_prob;       // of this token alone
    double log_prob;            // of the output up to here
    float *attention;           // if it was asked for: the cross-attention of the step that reads this token
    _Alignas(64) char cache[];  // the token's keys and values, in every decoder layer of every model
} Node;

// Nodes that are no longer needed wait here to be used again.
typedef struct {
    size_t cache_bytes;
    Node *spare;
} NodePool;

typedef enum { SPECIAL, OPENING, TAG, CLOSING } SymbolKind;

typedef struct {
    int words, max_depth;
    const int *kinds, *closers;  // by token. NULL if the output need not be a tree
} TreeRule;

typedef struct {
    const int *tokens, *lengths;
    int count;
} Phrases;

typedef struct {
    int ngram_size;
    float penalty;  // 0 if the request has no such rule
} Repetition;

typedef struct {
    int min_length, max_length;
    Repetition repetition;
    Ids banned, blank, forced;
    Phrases required;
    TreeRule tree;
} Rules;

typedef struct {
    int beam, n_best;
    double length_penalty, beam_margin;
    double temperature, top_p;
    int top_k;               // or 0
    const double *uniforms;  // NULL in a beam search
} DecodeOptions;

// A way to continue a hypothesis.
typedef struct {
    Node *parent;
    int token;
    float token_log_prob;
    double log_prob;
    int bank;  // with required phrases: how many of their tokens it has
} Candidate;

// The best candidates so far, as a heap with the worst of them first.
typedef struct {
    Candidate *items;
    int count, capacity;
} TopK;

// A hypothesis that ends after `last`.
typedef struct {
    Node *last;
    float end_log_prob;
    double log_prob, score;
    bool truncated;
} Hypothesis;

typedef enum { WAITING, DECODING, FINISHED } Stage;

struct Request {
    Request *next;
    NodePool *nodes;
    Ids source, target_prefix;
    int end;
    Rules rules;
    DecodeOptions options;
    int first_attention_layer, end_attention_layer;

    Stage stage;
    char *memory;  // the source's keys and values: [models][decoder layers][source][keys and values]
    // The nodes that the decoder has to read in this step. In the first step they are the target prefix and
    // the forced tokens. After that they are the beams.
    Node **rows;
    int row_count, rows_read;
    TopK candidates;
    Hypothesis *eos_hypotheses;  // for each beam that has been read, the hypothesis that ends there
    int eos_count;
    Hypothesis *hypotheses;  // the n_best best, in order
    int hypothesis_count;
};

// Makes the first step's rows. Returns false if memory runs out.
bool start_request(Request *request);
// Makes the first `count` candidates the next step's rows. With none, the request has finished.
bool continue_with(Request *request, int count);
// Keeps a hypothesis if it is among the n_best best so far.
void offer_hypothesis(Request *request, Hypothesis hypothesis);
void free_request(Request *request);
void free_spare_nodes(NodePool *nodes);

// What the log-probability of an output of `length` tokens is divided by. Its end token counts too.
static inline double length_penalty(const Request *request, int length) {
    return pow((5 + length + 1) / 6.0, request->options.length_penalty);
}
