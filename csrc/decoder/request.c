// A request's settings, its nodes and its results.

#include "request.h"

void set_rules(Request *request, int min_length, int max_length, const int *banned, int banned_count,
               const int *blank, int blank_count, const int *forced, int forced_length) {
    request->rules.min_length = min_length;
    request->rules.max_length = max_length;
    request->rules.banned = (Ids){banned, banned_count};
    request->rules.blank = (Ids){blank, blank_count};
    request->rules.forced = (Ids){forced, forced_length};
}

void set_repetition_rule(Request *request, int ngram_size, float penalty) {
    request->rules.repetition = (Repetition){ngram_size, penalty};
}

void set_tree_rule(Request *request, int words, int max_depth, const int *kinds, const int *closers) {
    request->rules.tree = (TreeRule){words, max_depth, kinds, closers};
}

void set_required_phrases(Request *request, const int *tokens, const int *lengths, int count) {
    request->rules.required = (Phrases){tokens, lengths, count};
}

void set_beam_search(Request *request, int beam, int n_best, double length_penalty, double beam_margin) {
    request->options = (DecodeOptions){
        .beam = beam, .n_best = n_best, .length_penalty = length_penalty, .beam_margin = beam_margin};
}

void set_sampling(Request *request, double temperature, int top_k, double top_p, const double *uniforms) {
    request->options = (DecodeOptions){.beam = 1,
                                       .n_best = 1,
                                       .temperature = temperature,
                                       .top_k = top_k,
                                       .top_p = top_p,
                                       .uniforms = uniforms};
}

void set_attention_layers(Request *request, int first, int end) {
    request->first_attention_layer = first;
    request->end_attention_layer = end;
}

static void release(NodePool *nodes, Node *node) {
    while (node && --node->references == 0) {
        Node *parent = node->parent;
        free(node->attention);
        node->parent = nodes->spare;
        nodes->spare = node;
        node = parent;
    }
}

static Node *new_node(Request *request, Candidate candidate) {
    NodePool *nodes = request->nodes;
    Node *node = nodes->spare;
    if (node)
        nodes->spare = node->parent;
    else
        node = allocate(sizeof(Node) + nodes->cache_bytes);
    if (!node) return NULL;

    int position = candidate.parent ? candidate.parent->position + 1 : 0;
    *node = (Node){
        .parent = candidate.parent,
        .references = 1,
        .token = candidate.token,
        .position = position,
        .length = position + 1 - request->target_prefix.count,
        .token_log_prob = candidate.token_log_prob,
        .log_prob = candidate.log_prob,
    };
    if (node->parent) node->parent->references++;
    if (request->end_attention_layer) {
        node->attention = calloc(request->source.count, sizeof(float));
        if (!node->attention) {
            release(nodes, node);
            return NULL;
        }
    }
    return node;
}

bool start_request(Request *request) {
    Ids prefix = request->target_prefix;
    Ids forced = request->rules.forced;
    int beam = request->options.beam;
    request->rows = malloc(max_int(beam, prefix.count + forced.count) * sizeof(Node *));
    int phrases = request->rules.required.count;
    size_t candidates = phrases ? (size_t)beam * (beam + phrases) : (size_t)beam;
    request->candidates = (TopK){.items = malloc(candidates * sizeof(Candidate)), .capacity = beam};
    request->eos_hypotheses = malloc(beam * sizeof(Hypothesis));
    request->hypotheses = malloc(request->options.n_best * sizeof(Hypothesis));
    if (!request->rows || !request->candidates.items || !request->eos_hypotheses || !request->hypotheses)
        return false;

    Node *last = NULL;
    for (int i = 0; i < prefix.count + forced.count; i++) {
        int token = i < prefix.count ? prefix.ids[i] : forced.ids[i - prefix.count];
        last = new_node(request, (Candidate){.parent = last, .token = token});
        if (!last) return false;
        request->rows[request->row_count++] = last;
    }
    request->stage = DECODING;
    return true;
}

bool continue_with(Request *request, int count) {
    // The parents are held while the old rows are released, so that the new nodes can reuse the dead ones.
    Candidate *candidates = request->candidates.items;
    for (int i = 0; i < count; i++) candidates[i].parent->references++;
    while (request->row_count) release(request->nodes, request->rows[--request->row_count]);
    for (int i = 0; i < count; i++) {
        Node *node = new_node(request, candidates[i]);
        if (node) request->rows[request->row_count++] = node;
        release(request->nodes, candidates[i].parent);
    }
    request->rows_read = 0;
    request->candidates.count = 0;
    request->eos_count = 0;
    if (count == 0) request->stage = FINISHED;
    return request->row_count == count;
}

void offer_hypothesis(Request *request, Hypothesis hypothesis) {
    Hypothesis *kept = request->hypotheses;
    if (!(hypothesis.score > -INFINITY)) return;
    if (request->hypothesis_count == request->options.n_best) {
        if (hypothesis.score <= kept[request->hypothesis_count - 1].score) return;
        release(request->nodes, kept[--request->hypothesis_count].last);
    }
    int rank = request->hypothesis_count++;
    for (; rank > 0 && hypothesis.score > kept[rank - 1].score; rank--) kept[rank] = kept[rank - 1];
    kept[rank] = hypothesis;
    hypothesis.last->references++;
}

int hypothesis_count(const Request *request) { return request->hypothesis_count; }

int hypothesis_length(const Request *request, int rank) { return request->hypotheses[rank].last->length; }

bool read_hypothesis(const Request *request, int rank, int *tokens, float *log_probs, float *attention) {
    const Hypothesis *hypothesis = &request->hypotheses[rank];
    size_t sources = request->source.count;
    log_probs[hypothesis->last->length] = hypothesis->end_log_prob;
    for (const Node *node = hypothesis->last; node && node->length >= 0; node = node->parent) {
        if (node->attention)
            memcpy(attention + node->length * sources, node->attention, sources * sizeof(float));
        if (node->length > 0) {
            tokens[node->length - 1] = node->token;
            log_probs[node->length - 1] = node->token_log_prob;
        }
    }
    return hypothesis->truncated;
}

void free_request(Request *request) {
    for (int i = 0; i < request->row_count; i++) release(request->nodes, request->rows[i]);
    for (int i = 0; i < request->hypothesis_count; i++) release(request->nodes, request->hypotheses[i].last);
    free(request->memory);
    free(request->rows);
    free(request->candidates.items);
    free(request->eos_hypotheses);
    free(request->hypotheses);
    free(request);
}

void free_spare_nodes(NodePool *nodes) {
    while (nodes->spare) {
        Node *node = nodes->spare;
        nodes->spare = node->parent;
        free(node);
    }
}
