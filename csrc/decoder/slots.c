// The requests in flight, and the steps that advance them together.
//
// Requests come and go between steps, so each row of a step may be at another position.

#include <time.h>

#include "output.h"
#include "search.h"

enum {
    MAX_ENCODER_ROWS = 512,  // in one pass, unless a single source is longer
    MAX_DECODER_ROWS = 192,  // in one pass. It bounds the memory and the time that a pass takes
    REFILL_FRACTION = 8,     // a refill is worthwhile once one in this many requests has finished
};

struct Slots {
    Request *requests;  // the oldest first
    NodePool nodes;
    Pool *pool;
    Buffer rows, caches;
    OutputLayer output;
    int member_count;
    Member members[];
};

Slots *new_slots(const Model **models, int model_count) {
    Slots *slots = calloc(1, sizeof(Slots) + model_count * sizeof(Member));
    if (!slots) return NULL;
    slots->member_count = model_count;
    slots->output = (OutputLayer){.members = slots->members, .member_count = model_count};
    for (int m = 0; m < model_count; m++) {
        slots->members[m] =
            (Member){.model = models[m], .is_first = m == 0, .cache_offset = slots->nodes.cache_bytes};
        slots->nodes.cache_bytes += models[m]->decoder.layer_count * kv_bytes(models[m]);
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
    free(slots->output.memory.data);
    free(slots->output.unlisted.data);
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
        request->memory = allocate(request->source.count * slots->nodes.cache_bytes);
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
static Row *gather_rows(Slots *slots, int *row_count) {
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
    *row_count = count;

    const char **caches = reserve(&slots->caches, cache_count * sizeof(char *));
    if (!caches) return NULL;
    for (int r = 0; r < count; r++) {
        rows[r].caches = caches;
        for (const Node *node = rows[r].node; node; node = node->parent) caches[node->position] = node->cache;
        caches += rows[r].position + 1;
    }
    return rows;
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
    if (request->rules.repetition.penalty) apply_repetition_rule(request, node, scores);
    if (request->options.uniforms) return draw_token(request, node, scores);
    extend_beam(request, node, scores);
    return request->rows_read < request->row_count || select_beams(request);
}

static bool run_decoder(Slots *slots) {
    int count;
    Row *rows = gather_rows(slots, &count);
    if (!rows) return false;
    for (int m = 0; m < slots->member_count; m++)
        if (!decode(&slots->members[m], slots->pool, rows, count)) return false;

    int chunks = (count + MAX_OUTPUT_ROWS - 1) / MAX_OUTPUT_ROWS;
    for (int first = 0; chunks; chunks--) {
        int size = (count - first) / chunks;
        Scores *scores = score_rows(&slots->output, slots->pool, rows, first, size);
        if (!scores) return false;
        for (int r = 0; r < size; r++)
            if (!read_scores(rows[first + r].request, &scores[r])) return false;
        first += size;
    }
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
