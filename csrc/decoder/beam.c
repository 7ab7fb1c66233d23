// Beam search. A beam is dropped as soon as it cannot win, which saves work and changes no result.

#include "search.h"

void extend_beam(Request *request, Node *node, Scores *scores) {
    if (request->rules.required.count) {
        extend_beam_with_phrases(request, node, scores);
        return;
    }
    if (node->length == request->rules.max_length) {
        offer_hypothesis(request, eos_hypothesis(request, node, scores));
        return;
    }
    apply_rules(request, node, scores);
    request->eos_hypotheses[request->eos_count++] = eos_hypothesis(request, node, scores);
    scores->logits[request->end] = -INFINITY;
    offer_candidates(&request->candidates, node, scores, -INFINITY);
}

// How many of the sorted candidates are worth another step.
static int count_live_beams(const Request *request) {
    const DecodeOptions *options = &request->options;
    const TopK *candidates = &request->candidates;
    bool list_is_full = request->hypothesis_count == options->n_best;
    if (candidates->count == 0 || (options->beam == 1 && list_is_full)) return 0;

    double score_to_beat = list_is_full ? request->hypotheses[options->n_best - 1].score : -INFINITY;
    double leader = candidates->items[0].log_prob;
    if (list_is_full) leader = fmax(leader, request->hypotheses[0].log_prob);
    // A log-probability only falls, so the best that a beam can do is to keep it up to the longest output.
    double largest_penalty = length_penalty(request, request->rules.max_length);
    int count = 0;
    for (; count < candidates->count; count++) {
        double log_prob = candidates->items[count].log_prob;
        if (log_prob / largest_penalty <= score_to_beat || log_prob < leader - options->beam_margin) break;
    }
    return count;
}

bool select_beams(Request *request) {
    TopK *candidates = &request->candidates;
    if (request->rules.required.count)
        allocate_beams(request);
    else
        sort_candidates(candidates);
    // EOS is accepted only if it ranks among the top `beam` candidates.
    int beam = request->options.beam;
    double worst = candidates->count == beam ? candidates->items[beam - 1].log_prob : -INFINITY;
    for (int i = 0; i < request->eos_count; i++)
        if (request->eos_hypotheses[i].log_prob >= worst)
            offer_hypothesis(request, request->eos_hypotheses[i]);
    return continue_with(request, count_live_beams(request));
}
