// Sampling, with a temperature, top-k and top-p.

#include "search.h"

// A token's probability after the temperature, relative to that of the likeliest token.
static double relative_probability(float logit, float top, double temperature) {
    return expf((logit - top) / temperature);
}

// The index at which the running sum of the weights reaches a share of their total. -1 if all are 0.
static int pick(const double *weights, int count, double share) {
    double total = 0;
    for (int i = 0; i < count; i++) total += weights[i];
    double sum = 0;
    for (int i = 0; total > 0 && i < count; i++) {
        sum += weights[i];
        if (sum >= share * total) return i;
    }
    return -1;
}

// `likeliest` and `weights` have room for the whole vocabulary. Returns -1 if no token is possible.
static int choose(const DecodeOptions *options, Node *node, const Scores *scores, TopK likeliest,
                  double *weights) {
    int vocabulary = scores->vocabulary;
    if (options->temperature == 0) {
        likeliest.capacity = 1;
        offer_candidates(&likeliest, node, scores, -INFINITY);
        return likeliest.count ? likeliest.items[0].token : -1;
    }

    double share = 1 - options->uniforms[node->length];
    float top = largest_of(scores->logits, vocabulary);
    double total = 0;
    float floor = -INFINITY;
    if (options->top_k) {
        likeliest.capacity = min_int(options->top_k, vocabulary);
    } else {
        for (int token = 0; token < vocabulary; token++) {
            weights[token] = relative_probability(scores->logits[token], top, options->temperature);
            total += weights[token];
        }
        if (options->top_p == 1) return pick(weights, vocabulary, share);
        // All the tokens below this have less than 1 - top_p between them, so they need no sorting.
        floor = top + options->temperature * log((1 - options->top_p) / vocabulary) - 1e-3;
    }

    offer_candidates(&likeliest, node, scores, floor);
    sort_candidates(&likeliest);
    for (int i = 0; i < likeliest.count; i++) {
        weights[i] =
            relative_probability(scores->logits[likeliest.items[i].token], top, options->temperature);
        if (options->top_k) total += weights[i];
    }
    int kept = 0;
    for (double sum = 0; kept < likeliest.count && sum < options->top_p * total; kept++) sum += weights[kept];
    int index = pick(weights, kept, share);
    return index < 0 ? -1 : likeliest.items[index].token;
}

bool draw_token(Request *request, Node *node, Scores *scores) {
    int token = request->end;
    if (node->length < request->rules.max_length) {
        int vocabulary = scores->vocabulary;
        Candidate *items = malloc(vocabulary * (sizeof(Candidate) + sizeof(double)));
        if (!items) return false;
        apply_rules(request, node, scores);
        TopK likeliest = {.items = items, .capacity = vocabulary};
        token = choose(&request->options, node, scores, likeliest, (double *)(items + vocabulary));
        free(items);
    }
    if (token == request->end) offer_hypothesis(request, eos_hypothesis(request, node, scores));
    if (token == request->end || token < 0) return continue_with(request, 0);
    request->candidates.items[0] = candidate_of(node, scores, token);
    return continue_with(request, 1);
}
