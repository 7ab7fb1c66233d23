// Beam search with required phrases. nmtkit/search/phrases.py explains it, and is the reference.

#include "search.h"

// Whether the output up to `node` ends with these tokens.
static bool ends_with(const Node *node, const int *tokens, int count) {
    if (node->length < count) return false;
    for (int i = count - 1; i >= 0; i--, node = node->parent)
        if (node->token != tokens[i]) return false;
    return true;
}

// How many times a phrase is needed: once, and once more for each earlier phrase that is the same.
static int times_needed(Phrases phrases, int index, const int *tokens) {
    int length = phrases.lengths[index];
    int times = 1;
    const int *other = phrases.tokens;
    for (int i = 0; i < index; other += phrases.lengths[i++])
        if (phrases.lengths[i] == length && !memcmp(other, tokens, length * sizeof(int))) times++;
    return times;
}

// How many of a phrase's tokens the output has: all of them, or else as many as it ends with.
static int matched_length(Phrases phrases, int index, const int *tokens, const Node *node) {
    int length = phrases.lengths[index];
    int missing = times_needed(phrases, index, tokens);
    for (const Node *last = node; last->length > 0; last = last->parent)
        if (ends_with(last, tokens, length) && --missing == 0) return length;
    int matched = length - 1;
    while (!ends_with(node, tokens, matched)) matched--;
    return matched;
}

// The tokens of the phrases that are complete, and of the one that is furthest begun.
static int bank_of(Phrases phrases, Candidate candidate) {
    Node node = {
        .parent = candidate.parent, .token = candidate.token, .length = candidate.parent->length + 1};
    int complete = 0;
    int begun = 0;
    const int *tokens = phrases.tokens;
    for (int i = 0; i < phrases.count; tokens += phrases.lengths[i++]) {
        int matched = matched_length(phrases, i, tokens, &node);
        if (matched == phrases.lengths[i])
            complete += matched;
        else
            begun = max_int(begun, matched);
    }
    return complete + begun;
}

void extend_beam_with_phrases(Request *request, Node *node, Scores *scores) {
    Phrases phrases = request->rules.required;
    TopK *all = &request->candidates;
    int first = all->count;
    bool at_limit = node->length == request->rules.max_length;
    if (!at_limit) apply_rules(request, node, scores);

    bool is_complete = true;
    const int *tokens = phrases.tokens;
    for (int i = 0; i < phrases.count; tokens += phrases.lengths[i++]) {
        int matched = matched_length(phrases, i, tokens, node);
        if (matched == phrases.lengths[i]) continue;
        is_complete = false;
        if (at_limit || !(scores->logits[tokens[matched]] > -INFINITY)) continue;
        all->items[all->count++] = candidate_of(node, scores, tokens[matched]);
        scores->logits[tokens[matched]] = -INFINITY;  // so that it is not added twice
    }
    float end_logit = scores->logits[request->end];
    if (is_complete && (at_limit || end_logit >= largest_of(scores->logits, scores->vocabulary)))
        offer_hypothesis(request, eos_hypothesis(request, node, scores));
    if (at_limit) return;

    scores->logits[request->end] = -INFINITY;
    TopK likeliest = {.items = all->items + all->count, .capacity = request->options.beam};
    offer_candidates(&likeliest, node, scores, -INFINITY);
    all->count += likeliest.count;
    for (int i = first; i < all->count; i++) all->items[i].bank = bank_of(phrases, all->items[i]);
}

static int likeliest_first(const void *one, const void *other) {
    const Candidate *a = one;
    const Candidate *b = other;
    return (a->log_prob < b->log_prob) - (a->log_prob > b->log_prob);
}

void allocate_beams(Request *request) {
    TopK *all = &request->candidates;
    Candidate *items = all->items;
    int beam = min_int(request->options.beam, all->count);
    int previous_bank = -1;
    for (int kept = 0; kept < beam; kept++) {
        // The next bank down has its turn. After the lowest bank comes the highest again.
        int best = kept;
        for (int i = kept + 1; i < all->count; i++) {
            bool is_below = items[i].bank < previous_bank;
            bool best_is_below = items[best].bank < previous_bank;
            if (is_below != best_is_below) {
                if (is_below) best = i;
            } else if (items[i].bank != items[best].bank) {
                if (items[i].bank > items[best].bank) best = i;
            } else if (items[i].log_prob > items[best].log_prob) {
                best = i;
            }
        }
        Candidate chosen = items[best];
        items[best] = items[kept];
        items[kept] = chosen;
        previous_bank = chosen.bank;
    }
    all->count = beam;
    qsort(items, beam, sizeof(Candidate), likeliest_first);
}
