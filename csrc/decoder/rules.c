// Which tokens may come next. nmtkit/search/rules.py describes the rules.

#include "search.h"

static bool contains(Ids ids, int token) {
    for (int i = 0; i < ids.count; i++)
        if (ids.ids[i] == token) return true;
    return false;
}

static void ban(Scores *scores, Ids ids) {
    for (int i = 0; i < ids.count; i++) scores->logits[ids.ids[i]] = -INFINITY;
}

// Allows only what can still become a tree over all the words, within the length limit.
static void apply_tree_rule(const Request *request, const Node *last, Scores *scores) {
    const TreeRule *tree = &request->rules.tree;
    int words_left = tree->words;
    int depth = 0;
    int closer = request->end;  // what closes the innermost open bracket, or else the end token
    bool found_closer = false;
    for (const Node *node = last; node->length > 0; node = node->parent) {
        SymbolKind kind = tree->kinds[node->token];
        if (kind == TAG) words_left--;
        if (kind == CLOSING) depth--;
        if (kind == OPENING) depth++;
        if (depth == 1 && !found_closer) {
            closer = tree->closers[node->token];
            found_closer = true;
        }
    }
    int room = request->rules.max_length - last->length;
    bool may_open = words_left > 0 && words_left + depth + 2 <= room && depth < tree->max_depth;
    bool may_tag = words_left > 0 && depth > 0;
    bool may_close = tree->kinds[last->token] != OPENING && (depth > 1 || words_left == 0);
    for (int token = 0; token < scores->vocabulary; token++) {
        SymbolKind kind = tree->kinds[token];
        bool allowed =
            (kind == OPENING && may_open) || (kind == TAG && may_tag) || (token == closer && may_close);
        if (!allowed) scores->logits[token] = -INFINITY;
    }
}

void apply_rules(const Request *request, const Node *node, Scores *scores) {
    const Rules *rules = &request->rules;
    ban(scores, rules->banned);
    bool only_a_blank = node->length == 1 && contains(rules->blank, node->token);
    if (node->length < max_int(1, rules->min_length) || only_a_blank)
        scores->logits[request->end] = -INFINITY;
    if (only_a_blank || (node->length == 0 && rules->max_length == 1)) ban(scores, rules->blank);
    if (rules->tree.kinds) apply_tree_rule(request, node, scores);
}

static bool occurs_earlier(const Node *node) {
    for (const Node *earlier = node->parent; earlier; earlier = earlier->parent)
        if (earlier->token == node->token) return true;
    return false;
}

// Whether the `count` tokens up to one node are those up to a later one.
static bool same_ending(const Node *earlier, const Node *later, int count) {
    for (; count > 0; count--, earlier = earlier->parent, later = later->parent)
        if (!earlier || earlier->token != later->token) return false;
    return true;
}

void apply_repetition_rule(const Request *request, const Node *last, Scores *scores) {
    Repetition rule = request->rules.repetition;
    float zero = request->options.beam == 1 ? 0 : scores->normalizer;
    for (const Node *node = last; node; node = node->parent) {
        float *logit = &scores->logits[node->token];
        if (rule.penalty != 1 && !occurs_earlier(node)) {
            float score = *logit - zero;
            *logit = zero + (score < 0 ? score * rule.penalty : score / rule.penalty);
        }
        bool would_repeat = rule.ngram_size && same_ending(node->parent, last, rule.ngram_size - 1);
        if (would_repeat && node->token != request->end) *logit = -INFINITY;
    }
    scores->top_logit = largest_of(scores->logits, scores->vocabulary);
}

Hypothesis eos_hypothesis(const Request *request, Node *node, const Scores *scores) {
    Candidate end = candidate_of(node, scores, request->end);
    return (Hypothesis){
        .last = node,
        .end_log_prob = end.token_log_prob,
        .log_prob = end.log_prob,
        .score = end.log_prob / length_penalty(request, node->length),
        .truncated =
            node->length == request->rules.max_length && scores->logits[request->end] < scores->top_logit,
    };
}
