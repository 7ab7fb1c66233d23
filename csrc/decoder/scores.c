#include "scores.h"

float log_sum_exp(const float *logits, int count, float top) {
    float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(2 * LANES)
    for (int i = 0; i < count; i++) sum += fast_exp(logits[i] - top);
    return top + logf(sum);
}

void compute_normalizer(Scores *scores) {
    const float *logits = scores->logits;
    int vocabulary = scores->vocabulary;
    int blocks = block_count(vocabulary);
    for (int block = 0; block < blocks; block++) {
        int first = block * SCORE_BLOCK;
        scores->block_maxima[block] = largest_of(logits + first, min_int(SCORE_BLOCK, vocabulary - first));
    }
    scores->top_logit = largest_of(scores->block_maxima, blocks);
    scores->normalizer = log_sum_exp(logits, vocabulary, scores->top_logit);
}

// Of two equally likely candidates, the one with the lower token is the better.
static bool is_worse(const Candidate *a, const Candidate *b) {
    return a->log_prob < b->log_prob || (a->log_prob == b->log_prob && a->token > b->token);
}

// Drops the heap's worst candidate, and adds another.
static void replace_worst(Candidate *heap, int count, Candidate candidate) {
    int hole = 0;
    for (int child = 1; child < count; child = 2 * hole + 1) {
        if (child + 1 < count && is_worse(&heap[child + 1], &heap[child])) child++;
        if (!is_worse(&heap[child], &candidate)) break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = candidate;
}

static void offer(TopK *best, Candidate candidate) {
    Candidate *heap = best->items;
    if (best->count == best->capacity) {
        if (is_worse(&heap[0], &candidate)) replace_worst(heap, best->count, candidate);
        return;
    }
    int hole = best->count++;
    for (; hole > 0 && is_worse(&candidate, &heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = candidate;
}

// A logit that is not above this cannot enter the heap. The allowance is for rounding.
static float threshold(const TopK *best, const Node *node, const Scores *scores, float floor) {
    if (best->count < best->capacity) return floor;
    return fmaxf(floor, best->items[0].log_prob - node->log_prob + scores->normalizer - 1e-3);
}

void offer_candidates(TopK *best, Node *node, const Scores *scores, float floor) {
    if (!isfinite(scores->normalizer)) return;
    float needed = threshold(best, node, scores, floor);
    for (int first = 0; first < scores->vocabulary; first += SCORE_BLOCK) {
        if (scores->block_maxima[first / SCORE_BLOCK] <= needed) continue;
        int end = min_int(first + SCORE_BLOCK, scores->vocabulary);
        for (int token = first; token < end; token++) {
            if (scores->logits[token] <= needed) continue;
            offer(best, candidate_of(node, scores, token));
            needed = threshold(best, node, scores, floor);
        }
    }
}

void sort_candidates(TopK *best) {
    for (int count = best->count - 1; count > 0; count--) {
        Candidate worst = best->items[0];
        replace_worst(best->items, count, best->items[count]);
        best->items[count] = worst;
    }
}
