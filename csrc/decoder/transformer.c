#include "transformer.h"

#include "attention.h"

// A batch of rows on its way through a stack. Each array has a line for each row.
typedef struct {
    const Member *member;
    const Model *model;
    Pool *pool;
    const Row *rows;
    int count;
    int layer_number;
    const Layer *layer;
    float *x;        // the residual stream
    float *scratch;  // d_model wide
    float *inner;    // the result of a sub-layer's first linear layer
    float *heads;    // the result of attention
} Pass;

static size_t qkv_size(const Model *model) { return q_size(model) + kv_size(model); }

// The length of one position's sinusoids, which is even. 0 if the model has none.
static size_t sinusoid_size(const Model *model) {
    if (model->positions == SINUSOIDAL) return model->d_model + model->d_model % 2;
    return model->positions == ROTARY ? model->d_k : 0;
}

// Extends the table of interleaved sines and cosines to at least `count` positions.
static bool reserve_sinusoids(Member *member, int count) {
    const Model *model = member->model;
    size_t size = sinusoid_size(model);
    if (size == 0 || count <= member->sinusoid_count) return true;
    count = 2 * count;
    member->sinusoid_count = 0;
    float *table = reserve(&member->sinusoids, count * size * sizeof(float));
    if (!table) return false;
    double ratio = pow(10000, -2.0 / (model->positions == ROTARY ? model->d_k : model->d_model));
    for (int position = 0; position < count; position++) {
        double angle = position;
        for (size_t i = 0; i < size; i += 2, angle *= ratio) {
            table[position * size + i] = sin(angle);
            table[position * size + i + 1] = cos(angle);
        }
    }
    member->sinusoid_count = count;
    return true;
}

static const float *sinusoids_at(const Pass *pass, int position) {
    return (const float *)pass->member->sinusoids.data + position * sinusoid_size(pass->model);
}

static void embed(const Pass *pass, const Stack *stack) {
    const Model *model = pass->model;
    size_t d = model->d_model;
    for (int r = 0; r < pass->count; r++) {
        Row row = pass->rows[r];
        float *x = pass->x + r * d;
        unpack_output(stack->embedding, row.token, x);
        for (size_t i = 0; stack->embedding_factors && i < d; i++) x[i] /= stack->embedding_factors[i];
        for (size_t i = 0; i < d; i++) x[i] *= model->embedding_scale;
        const float *encoding = NULL;
        if (model->positions == SINUSOIDAL) encoding = sinusoids_at(pass, row.position);
        if (model->positions == LEARNED) encoding = stack->learned_positions + row.position * d;
        for (size_t i = 0; encoding && i < d; i++) x[i] += encoding[i];
    }
}

// Makes room for the pass.
static bool begin_pass(Pass *pass, Member *member, const Stack *stack) {
    const Model *model = member->model;
    int last_position = 0;
    for (int r = 0; r < pass->count; r++) last_position = max_int(last_position, pass->rows[r].position);
    size_t d = model->d_model;
    size_t inner = max_int(qkv_size(model), stack->layers[0].feed_forward.in.weight->outputs);
    size_t heads = model->heads * model->d_v;
    pass->x = reserve(&member->activations, pass->count * (2 * d + inner + heads) * sizeof(float));
    if (!pass->x || !reserve_sinusoids(member, last_position + 1)) return false;
    pass->member = member;
    pass->model = model;
    pass->scratch = pass->x + pass->count * d;
    pass->inner = pass->scratch + pass->count * d;
    pass->heads = pass->inner + pass->count * inner;
    return true;
}

// Normalizes the residual stream into `y`, which may be the stream itself.
static void normalize(const Pass *pass, Norm norm, float *y) {
    size_t d = pass->model->d_model;
    for (int r = 0; r < pass->count; r++) {
        const float *x = pass->x + r * d;
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < d; i++) sum += x[i];
        float mean = pass->model->rms_norm ? 0 : sum / d;
        float squares = 0;
#pragma omp simd reduction(+ : squares)
        for (size_t i = 0; i < d; i++) squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / sqrtf(squares / d + pass->model->norm_epsilon);
#pragma omp simd
        for (size_t i = 0; i < d; i++) y[r * d + i] = (x[i] - mean) * scale * norm.gain[i];
        for (size_t i = 0; norm.bias && i < d; i++) y[r * d + i] += norm.bias[i];
    }
}

static bool apply_linear(const Pass *pass, Linear linear, const float *x, float *y) {
    return matmul(pass->pool, linear.weight, linear.bias, x, pass->count, y);
}

// The first half of a sub-layer: from the residual stream to `inner`.
static bool sub_layer_in(const Pass *pass, const SubLayer *sub_layer) {
    if (!pass->model->pre_norm) return apply_linear(pass, sub_layer->in, pass->x, pass->inner);
    normalize(pass, sub_layer->norm, pass->scratch);
    return apply_linear(pass, sub_layer->in, pass->scratch, pass->inner);
}

// The second half: from `y` back into the residual stream.
static bool sub_layer_out(const Pass *pass, const SubLayer *sub_layer, const float *y) {
    if (!apply_linear(pass, sub_layer->out, y, pass->scratch)) return false;
    for (size_t i = 0; i < (size_t)pass->count * pass->model->d_model; i++) pass->x[i] += pass->scratch[i];
    if (!pass->model->pre_norm) normalize(pass, sub_layer->norm, pass->x);
    return true;
}

static void activate(Activation activation, float *x, size_t count) {
    switch (activation) {
        case RELU:
            for (size_t i = 0; i < count; i++) x[i] = x[i] < 0 ? 0 : x[i];
            break;
        case SWISH:
            for (size_t i = 0; i < count; i++) x[i] /= 1 + fast_exp(-x[i]);
            break;
        case GELU:
            for (size_t i = 0; i < count; i++) x[i] *= 0.5f + 0.5f * erff(x[i] * 0.70710678f);
            break;
        case GELU_TANH:  // (1 + tanh(u)) / 2 is the sigmoid of 2u
            for (size_t i = 0; i < count; i++)
                x[i] /= 1 + fast_exp(-1.5957691f * (x[i] + 0.044715f * x[i] * x[i] * x[i]));
            break;
    }
}

static bool feed_forward(const Pass *pass) {
    const SubLayer *sub_layer = &pass->layer->feed_forward;
    if (!sub_layer_in(pass, sub_layer)) return false;
    size_t d_ff = sub_layer->out.weight->inputs;
    size_t width = sub_layer->in.weight->outputs;
    for (int r = 0; sub_layer->out.weight->format != SPARSE && r < pass->count; r++) {
        float *x = pass->inner + r * width;
        activate(pass->model->activation, x, d_ff);
        // A gated layer's row has two halves. Their product is moved up, so that the rows become contiguous.
        for (size_t i = 0; pass->model->gated && i < d_ff; i++)
            pass->inner[r * d_ff + i] = x[i] * x[d_ff + i];
    }
    return sub_layer_out(pass, sub_layer, pass->inner);
}

// Applies rotary positions to the queries and keys in `inner`.
static void rotate(const Pass *pass) {
    const Model *model = pass->model;
    for (int r = 0; r < pass->count; r++) {
        const float *sinusoids = sinusoids_at(pass, pass->rows[r].position);
        float *x = pass->inner + r * qkv_size(model);
        for (int head = 0; head < 2 * model->heads; head++, x += model->d_k) {
            for (int i = 0; i < model->d_k; i += 2) {
                float a = x[i];
                float b = x[i + 1];
                x[i] = a * sinusoids[i + 1] - b * sinusoids[i];
                x[i + 1] = a * sinusoids[i] + b * sinusoids[i + 1];
            }
        }
    }
}

static float *heads_of(const Pass *pass, int r) {
    return pass->heads + (size_t)r * pass->model->heads * pass->model->d_v;
}

// Where the current layer's keys and values begin, among those that one token has.
static size_t cache_offset(const Pass *pass) {
    return pass->member->cache_offset + pass->layer_number * kv_bytes(pass->model);
}

// The current layer's keys and values of a request's source: [source][keys and values].
static char *memory_of(const Pass *pass, const Request *request) {
    return request->memory + cache_offset(pass) * request->source.count;
}

// How many rows from r on, and before `end`, are of one request and so can attend together.
static int group_size(const Pass *pass, int r, int end) {
    int size = 1;
    while (size < MAX_QUERIES && r + size < end && pass->rows[r + size].request == pass->rows[r].request)
        size++;
    return size;
}

static bool follows_sibling(const Pass *pass, int r, int first) {
    return r > first && pass->rows[r].request == pass->rows[r - 1].request;
}

static void attend_within_source(void *context, int first, int end) {
    const Pass *pass = context;
    const Model *model = pass->model;
    size_t width = qkv_size(model);
    for (int r = first, size; r < end; r += size) {
        Row row = pass->rows[r];
        int length = row.request->source.count;
        size = length > model->attention_window ? 1 : group_size(pass, r, end);
        int before = min_int(row.position, model->attention_window);
        int count = before + 1 + min_int(length - 1 - row.position, model->attention_window);
        const char *tokens[count];
        for (int j = 0; j < count; j++) tokens[j] = (const char *)(pass->inner + (r - before + j) * width);
        Query queries[MAX_QUERIES];
        for (int i = 0; i < size; i++)
            queries[i] = (Query){pass->inner + (r + i) * width, before + i, heads_of(pass, r + i)};
        Context visible = {tokens, q_size(model) * sizeof(float), count, .is_cached = true};
        attend(model, pass->layer, queries, size, visible);
    }
}

static void attend_to_ancestors(void *context, int first, int end) {
    const Pass *pass = context;
    const Model *model = pass->model;
    for (int r = first; r < end; r++) {
        Row row = pass->rows[r];
        int before = min_int(row.position, model->attention_window);
        Query query = {pass->inner + r * qkv_size(model), before, heads_of(pass, r)};
        Context visible = {
            .tokens = row.caches + row.position - before,
            .offset = cache_offset(pass),
            .count = before + 1,
            .is_cached = follows_sibling(pass, r, first),
        };
        attend(model, pass->layer, &query, 1, visible);
    }
}

static void attend_to_source(void *context, int first, int end) {
    const Pass *pass = context;
    const Model *model = pass->model;
    for (int r = first, size; r < end; r += size) {
        size = group_size(pass, r, end);
        const Request *request = pass->rows[r].request;
        int count = request->source.count;
        const char *tokens[count];
        for (int j = 0; j < count; j++) tokens[j] = memory_of(pass, request) + j * kv_bytes(model);
        bool recorded = pass->member->is_first && request->first_attention_layer <= pass->layer_number &&
                        pass->layer_number < request->end_attention_layer;
        Query queries[MAX_QUERIES];
        for (int i = 0; i < size; i++) {
            float *weight_sums = recorded ? pass->rows[r + i].node->attention : NULL;
            queries[i] =
                (Query){pass->inner + (r + i) * q_size(model), -1, heads_of(pass, r + i), weight_sums};
        }
        Context visible = {
            .tokens = tokens,
            .count = count,
            .is_cached = follows_sibling(pass, r, first),
            .next = r + size < end ? memory_of(pass, pass->rows[r + size].request) : NULL,
        };
        attend(model, pass->layer, queries, size, visible);
    }
}

static bool encoder_layer(Pass *pass) {
    const SubLayer *self_attention = &pass->layer->self_attention;
    if (!sub_layer_in(pass, self_attention)) return false;
    if (pass->model->positions == ROTARY) rotate(pass);
    for (int r = 0; pass->model->bf16_cache && r < pass->count; r++) {
        float *keys_and_values = pass->inner + r * qkv_size(pass->model) + q_size(pass->model);
        write_to_cache(pass->model, (char *)keys_and_values, keys_and_values);
    }
    parallel_for(pass->pool, pass->count, 1, attend_within_source, pass);
    return sub_layer_out(pass, self_attention, pass->heads) && feed_forward(pass);
}

static bool decoder_layer(Pass *pass) {
    const Model *model = pass->model;
    const SubLayer *self_attention = &pass->layer->self_attention;
    if (!sub_layer_in(pass, self_attention)) return false;
    if (model->positions == ROTARY) rotate(pass);
    for (int r = 0; r < pass->count; r++) {
        const float *keys_and_values = pass->inner + r * qkv_size(model) + q_size(model);
        write_to_cache(model, pass->rows[r].node->cache + cache_offset(pass), keys_and_values);
    }
    parallel_for(pass->pool, pass->count, 1, attend_to_ancestors, pass);
    if (!sub_layer_out(pass, self_attention, pass->heads)) return false;

    const SubLayer *cross_attention = &pass->layer->cross_attention;
    if (!sub_layer_in(pass, cross_attention)) return false;
    parallel_for(pass->pool, pass->count, 1, attend_to_source, pass);
    return sub_layer_out(pass, cross_attention, pass->heads) && feed_forward(pass);
}

// Takes the rows through a whole stack. The result is in `pass->x`.
static bool run_stack(Pass *pass, Member *member, const Stack *stack, bool (*run_layer)(Pass *)) {
    if (!begin_pass(pass, member, stack)) return false;
    embed(pass, stack);
    if (stack->embedding_norm.gain) normalize(pass, stack->embedding_norm, pass->x);
    for (pass->layer_number = 0; pass->layer_number < stack->layer_count; pass->layer_number++) {
        pass->layer = &stack->layers[pass->layer_number];
        if (!run_layer(pass)) return false;
    }
    if (pass->model->pre_norm) normalize(pass, stack->final_norm, pass->x);
    return true;
}

bool encode(Member *member, Pool *pool, const Row *rows, int count) {
    const Model *model = member->model;
    Pass pass = {.pool = pool, .rows = rows, .count = count};
    if (!run_stack(&pass, member, &model->encoder, encoder_layer)) return false;
    for (pass.layer_number = 0; pass.layer_number < model->decoder.layer_count; pass.layer_number++) {
        if (!apply_linear(&pass, model->decoder.layers[pass.layer_number].cross_kv, pass.x, pass.inner))
            return false;
        for (int r = 0; r < count; r++) {
            char *memory = memory_of(&pass, rows[r].request) + rows[r].position * kv_bytes(model);
            write_to_cache(model, memory, pass.inner + r * kv_size(model));
        }
    }
    return true;
}

bool decode(Member *member, Pool *pool, const Row *rows, int count) {
    const Model *model = member->model;
    Pass pass = {.pool = pool, .rows = rows, .count = count};
    if (!run_stack(&pass, member, &model->decoder, decoder_layer)) return false;
    for (size_t i = 0; i < (size_t)count * model->d_model; i++) pass.x[i] *= model->output_scale;
    member->decoded = pass.x;
    return true;
}
