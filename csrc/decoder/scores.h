// The model's scores for the token that follows one node, and finding the best of them.
#pragma once

#include "request.h"

enum { SCORE_BLOCK = 128 };  // tokens

// A token's log-probability is its logit minus the normalizer.
typedef struct {
    float *logits;
    int vocabulary;
    float normalizer, top_logit;
    float *block_maxima;  // no logit in a block is higher, so most blocks need never be looked at
} Scores;

static inline int block_count(int vocabulary) { return (vocabulary + SCORE_BLOCK - 1) / SCORE_BLOCK; }

// `top` is the largest of the logits.
float log_sum_exp(const float *logits, int count, float top);

// Computes the fields that follow from the logits.
void compute_normalizer(Scores *scores);

// The candidate that continues `node` with `token`.
static inline Candidate candidate_of(Node *node, const Scores *scores, int token) {
    float log_prob = scores->logits[token] - scores->normalizer;
    return (Candidate){
        .parent = node, .token = token, .token_log_prob = log_prob, .log_prob = node->log_prob + log_prob};
}

// Adds the continuations of `node` that are good enough, and whose logits are above `floor`.
void offer_candidates(TopK *best, Node *node, const Scores *scores, float floor);

// Sorts the candidates, the best first. No more can be added afterwards.
void sort_candidates(TopK *best);
