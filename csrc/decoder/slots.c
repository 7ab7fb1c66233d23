// The requests in flight, and the steps that advance them together.
//
// Requests come and go between steps, so each row of a step may be at another position.

#include <time.h>

#include "search.h"
#include "transformer.h"

enum {
    MAX_ENCODER_ROWS = 512,  // in one pass, unless a single source is longer
    MAX_DECODER_ROWS = 192,  // in one pass. It bounds the memory and the time that a pass takes
    REFILL_FRACTION = 8,     // a refill is worthwhile once one in this many requests has finished
};

struct Slots {
    Request *requests;  // the oldest first
    NodePool nodes;
    Pool *pool;
    Buffer rows, caches, logits, block_maxima;
    Scores scores[MAX_DECODER_ROWS];
    int row_count;  // in the decoder's current pass
    int member_count;
    Member members[];
};

Slots *new_slots(const Model **models, int model_count) {
    Slots *slots = calloc(1, sizeof(Slots) + model_count * sizeof(Member));
    if (!slots) return NULL;
    slots->member_count = model_count;
    for (int m = 0; m < model_count; m++) {
        slots->members[m] =
            (Member){.model = models[m], .is_first = m == 0, .cache_offset = slots->nodes.cache_floats};
        slots->nodes.cache_floats += models[m]->decoder.layer_count * kv_size(models[m]);
    }
    slots->pool = new_pool();
    if (slots->pool) return slots;
    free(slots);
    return NULL;
}

void free_slots(Slots *slots) {
    while (slots->requests) remove_request(slots, slots->requests);
    for (int m = 0; m < slots->member_count; m++) {
        free(slots->members[m].activations.data);
        free(slots->members[m].sinusoids.data);
    }
    free_spare_nodes(&slots->nodes);
    free_pool(slots->pool);
    free(slots->rows.data);
    free(slots->caches.data);
    free(slots->logits.data);
    free(slots->block_maxima.data);
    free(slots);
}

Request *add_request(Slots *slots, const int *source, int source_length, const int *target_prefix,
                     int prefix_length, int end) {
    Request *request = malloc(sizeof(Request));
    if (!request) return NULL;
    *request = (Request){
        .nodes = &slots->nodes,
        .source = {source, source_length},
        .target_prefix = {target_prefix, prefix_length},
        .end = end,
    };
    Request **link = &slots->requests;
    while (*link) link = &(*link)->next;
    *link = request;
    return request;
}

void remove_request(Slots *slots, Request *request) {
    Request **link = &slots->requests;
    while (*link != request) link = &(*link)->next;
    *link = request->next;
    free_request(request);
}

static Request *first_at(const Slots *slots, Stage stage) {
    Request *request = slots->requests;
    while (request && request->stage != stage) request = request->next;
    return request;
}

Request *finished_request(const Slots *slots) { return first_at(slots, FINISHED); }

// Encodes the sources of as many waiting requests as fit in one pass.
static bool run_encoder(Slots *slots) {
    Request *request = first_at(slots, WAITING);
    int capacity = max_int(MAX_ENCODER_ROWS, request->source.count);
    Row *rows = reserve(&slots->rows, capacity * sizeof(Row));
    if (!rows) return false;
    int count = 0;
    for (; request && count + request->source.count <= capacity; request = request->next) {
        request->memory = allocate(request->source.count * slots->nodes.cache_floats * sizeof(float));
        if (!request->memory || !start_request(request)) return false;
        for (int position = 0; position < request->source.count; position++)
            rows[count++] =
                (Row){.request = request, .token = request->source.ids[position], .position = position};
    }
    for (int m = 0; m < slots->member_count; m++)
        if (!encode(&slots->members[m], slots->pool, rows, count)) return false;
    return true;
}

// Lists the nodes that the decoder reads next, each with the caches of its ancestors.
static Row *gather_rows(Slots *slots) {
    Row *rows = reserve(&slots->rows, MAX_DECODER_ROWS * sizeof(Row));
    if (!rows) return NULL;
    int count = 0;
    size_t cache_count = 0;
    for (Request *request = slots->requests; request; request = request->next) {
        for (int i = request->rows_read; i < request->row_count && count < MAX_DECODER_ROWS; i++) {
            Node *node = request->rows[i];
            rows[count++] =
                (Row){.request = request, .token = node->token, .position = node->position, .node = node};
            cache_count += node->position + 1;
        }
    }
    slots->row_count = count;

    const float **caches = reserve(&slots->caches, cache_count * sizeof(float *));
    if (!caches) return NULL;
    for (int r = 0; r < count; r++) {
        rows[r].caches = caches;
        for (const Node *node = rows[r].node; node; node = node->parent) caches[node->position] = node->cache;
        caches += rows[r].position + 1;
    }
    return rows;
}

// Replaces the first member's logits with the logarithm of the mean of all the members' probabilities.
static void average_members(Scores *scores, int member_count, size_t stride) {
    float normalizers[member_count];
    for (int m = 0; m < member_count; m++) {
        Scores member = *scores;
        member.logits += m * stride;
        compute_normalizer(&member);
        normalizers[m] = member.normalizer;
    }
    for (int token = 0; token < scores->vocabulary; token++) {
        float top = -INFINITY;
        for (int m = 0; m < member_count; m++)
            top = fmaxf(top, scores->logits[m * stride + token] - normalizers[m]);
        float sum = 0;
        for (int m = 0; m < member_count; m++)
            sum += fast_exp(scores->logits[m * stride + token] - normalizers[m] - top);
        scores->logits[token] = top + logf(sum / member_count);
    }
    compute_normalizer(scores);
    if (isfinite(scores->normalizer))
        scores->normalizer = 0;  // exactly, so that equal members change nothing
}

static void normalize_rows(void *context, int first, int end) {
    Slots *slots = context;
    for (int r = first; r < end; r++) {
        Scores *scores = &slots->scores[r];
        if (slots->member_count == 1)
            compute_normalizer(scores);
        else
            average_members(scores, slots->member_count, (size_t)slots->row_count * scores->vocabulary);
    }
}

// Hands a row's scores to its request's search.
static bool read_scores(Request *request, Scores *scores) {
    Node *node = request->rows[request->rows_read++];
    if (node->length < request->rules.forced.count) {  // the next token is given, and is the next row
        if (node->length >= 0) {
            Node *next = request->rows[request->rows_read];
            Candidate given = candidate_of(node, scores, next->token);
            next->token_log_prob = given.token_log_prob;
            next->log_prob = given.log_prob;
        }
        return true;
    }
    if (request->options.uniforms) return draw_token(request, node, scores);
    extend_beam(request, node, scores);
    return request->rows_read < request->row_count || select_beams(request);
}

static bool run_decoder(Slots *slots) {
    Row *rows = gather_rows(slots);
    int count = slots->row_count;
    size_t vocabulary = slots->members[0].model->output.weight->outputs;
    size_t blocks = block_count(vocabulary);
    float *logits = reserve(&slots->logits, slots->member_count * count * vocabulary * sizeof(float));
    float *block_maxima = reserve(&slots->block_maxima, count * blocks * sizeof(float));
    if (!rows || !logits || !block_maxima) return false;

    for (int m = 0; m < slots->member_count; m++)
        if (!decode(&slots->members[m], slots->pool, rows, count, logits + m * count * vocabulary))
            return false;
    for (int r = 0; r < count; r++) {
        slots->scores[r] = (Scores){.logits = logits + r * vocabulary,
                                    .vocabulary = vocabulary,
                                    .block_maxima = block_maxima + r * blocks};
    }
    parallel_for(slots->pool, count, 1, normalize_rows, slots);
    for (int r = 0; r < count; r++)
        if (!read_scores(rows[r].request, &slots->scores[r])) return false;
    return true;
}

static bool is_worth_refilling(const Slots *slots) {
    int all = 0;
    int finished = 0;
    for (const Request *request = slots->requests; request; request = request->next) {
        all++;
        if (request->stage == FINISHED) finished++;
    }
    return finished * REFILL_FRACTION >= all;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

bool advance(Slots *slots, int threads, double seconds) {
    set_thread_count(slots->pool, threads);
    double deadline = seconds_now() + seconds;
    while (!is_worth_refilling(slots)) {
        bool succeeded = first_at(slots, WAITING) ? run_encoder(slots) : run_decoder(slots);
        if (!succeeded) return false;
        if (seconds_now() >= deadline) break;
    }
    return true;
}
