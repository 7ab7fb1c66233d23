// The encoder, and a step of the decoder: models/transformer.py without dropout.

#include "engine.h"

// The rows that pass through a stack, and room for what its sub-layers make of them.
typedef struct {
    const Model *model;
    int rows, threads;
    float *x, *normed, *inner, *heads;
} Pass;

static size_t kv_size(const Model *model) { return model->heads * (model->d_k + model->d_v); }
static size_t qkv_size(const Model *model) { return model->heads * model->d_k + kv_size(model); }

static bool begin_pass(Batch *batch, int rows, Pass *pass) {
    const Model *model = batch->model;
    size_t d = model->d_model, heads = model->heads * model->d_v;
    size_t inner = qkv_size(model) > (size_t)model->d_ff ? qkv_size(model) : (size_t)model->d_ff;
    size_t size = rows * (2 * d + heads + inner) * sizeof(float);
    if (size > batch->scratch_size) {
        free(batch->scratch);
        batch->scratch = allocate(size);
        batch->scratch_size = batch->scratch ? size : 0;
    }
    float *x = batch->scratch;
    if (x)
        *pass = (Pass){model,           rows, batch->threads, x, x + rows * d, x + rows * (2 * d + heads),
                       x + rows * 2 * d};
    return x;
}

// Sines and cosines in turn. `y` has room for an even number.
static void sinusoids(int position, int size, float *y) {
    double angle = position, ratio = pow(10000, -2.0 / size);
    for (int i = 0; i < size; i += 2, angle *= ratio) y[i] = sin(angle), y[i + 1] = cos(angle);
}

// For rows that all stand at one position, as in `rotate`.
static void embed(const Model *model, const Stack *stack, const int *tokens, int rows, int position,
                  float *x) {
    size_t d = model->d_model;
    float place[d + 1];
    memset(place, 0, sizeof place);
    if (model->positions == SINUSOIDAL) sinusoids(position, d, place);
    if (model->positions == LEARNED)
        memcpy(place, stack->learned_positions + position * d, d * sizeof(float));
    for (int r = 0; r < rows; r++)
        for (size_t i = 0; i < d; i++)
            x[r * d + i] = stack->embedding[tokens[r] * d + i] * model->embedding_scale + place[i];
}

static void rotate(const Model *model, float *qkv, int rows, const float *turns) {
    for (int r = 0; r < rows; r++) {
        float *x = qkv + r * qkv_size(model);
        for (int head = 0; head < 2 * model->heads; head++, x += model->d_k) {
            for (int i = 0; i < model->d_k; i += 2) {
                float a = x[i], b = x[i + 1], sine = turns[i], cosine = turns[i + 1];
                x[i] = a * cosine - b * sine, x[i + 1] = a * sine + b * cosine;
            }
        }
    }
}

static void normalize(const Pass *pass, Norm norm, float *into) {
    size_t d = pass->model->d_model;
    for (int r = 0; r < pass->rows; r++) {
        const float *x = pass->x + r * d;
        float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < d; i++) sum += x[i];
        float mean = sum / d;
#pragma omp simd reduction(+ : squares)
        for (size_t i = 0; i < d; i++) squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / sqrtf(squares / d + 1e-5f);
#pragma omp simd
        for (size_t i = 0; i < d; i++) into[r * d + i] = (x[i] - mean) * scale * norm.gain[i] + norm.bias[i];
    }
}

// A sub-layer is `enter`, its own work, and `leave`, which adds the result to x.
static bool enter(const Pass *pass, const SubLayer *sub, float *y) {
    if (pass->model->pre_norm) normalize(pass, sub->norm, pass->normed);
    return multiply(&sub->in, pass->model->pre_norm ? pass->normed : pass->x, pass->rows, y, pass->threads);
}

static bool leave(const Pass *pass, const SubLayer *sub, const float *y) {
    if (!multiply(&sub->out, y, pass->rows, pass->normed, pass->threads)) return false;
    for (size_t i = 0; i < (size_t)pass->rows * pass->model->d_model; i++) pass->x[i] += pass->normed[i];
    if (!pass->model->pre_norm) normalize(pass, sub->norm, pass->x);
    return true;
}

static bool feed_forward(const Pass *pass, const Layer *layer) {
    float *x = pass->inner;
    size_t count = (size_t)pass->rows * pass->model->d_ff;
    if (!enter(pass, &layer->feed, x)) return false;
    if (pass->model->activation == RELU)
        for (size_t i = 0; i < count; i++) x[i] = x[i] < 0 ? 0 : x[i];
    else if (pass->model->activation == SWISH)
        for (size_t i = 0; i < count; i++) x[i] /= 1 + exponential(-x[i]);
    else
        for (size_t i = 0; i < count; i++) x[i] *= 0.5f + 0.5f * erff(x[i] * 0.70710678f);
    return leave(pass, &layer->feed, x);
}

// Row r attends to `count` neighbouring entries.
static void attend_along(const Pass *pass, const Layer *layer, int r, const float *query, const float *first,
                         size_t stride, int count, int own) {
    const float *entries[count];
    for (int j = 0; j < count; j++) entries[j] = first + j * stride;
    const Model *model = pass->model;
    attend(model, layer, query, (Sight){entries, count, own},
           pass->heads + (size_t)r * model->heads * model->d_v);
}

static bool encoder_layer(const Batch *batch, const Pass *pass, const Layer *layer, const float *turns) {
    const Model *model = batch->model;
    size_t width = qkv_size(model);
    if (!enter(pass, &layer->self, pass->inner)) return false;
    for (int s = 0; s < batch->sentences; s++) {
        int first = batch->starts[s], length = batch->starts[s + 1] - first;
        float *qkv = pass->inner + first * width;
        for (int t = 0; turns && t < length; t++) rotate(model, qkv + t * width, 1, turns + t * model->d_k);
#pragma omp parallel for num_threads(pass->threads) if (pass->threads > 1)
        for (int t = 0; t < length; t++) {
            int behind = least(t, model->window), ahead = least(length - 1 - t, model->window);
            const float *keys = qkv + (t - behind) * width + model->heads * model->d_k;
            attend_along(pass, layer, first + t, qkv + t * width, keys, width, behind + 1 + ahead, behind);
        }
    }
    return leave(pass, &layer->self, pass->heads) && feed_forward(pass, layer);
}

static bool encode(Batch *batch, const int *tokens, int longest) {
    const Model *model = batch->model;
    const Stack *encoder = &model->encoder;
    int rows = batch->starts[batch->sentences];
    Pass pass;
    if (!begin_pass(batch, rows, &pass)) return false;
    for (int s = 0; s < batch->sentences; s++)
        for (int r = batch->starts[s]; r < batch->starts[s + 1]; r++)
            embed(model, encoder, tokens + r, 1, r - batch->starts[s], pass.x + (size_t)r * model->d_model);

    float *turns = NULL;
    if (model->positions == ROTARY && !(turns = allocate(sizeof(float) * longest * model->d_k))) return false;
    for (int t = 0; turns && t < longest; t++) sinusoids(t, model->d_k, turns + t * model->d_k);
    bool whole = true;
    for (int l = 0; whole && l < encoder->depth; l++)
        whole = encoder_layer(batch, &pass, encoder->layers + l, turns);
    free(turns);

    if (encoder->norm.gain) normalize(&pass, encoder->norm, pass.x);
    for (int l = 0; whole && l < model->decoder.depth; l++) {
        float *memory = batch->memory + l * kv_size(model) * rows;
        whole = multiply(&model->decoder.layers[l].memory, pass.x, rows, memory, batch->threads);
    }
    return whole;
}

// `starts` has to outlive the batch.
Batch *start_batch(const Model *model, const int *tokens, const int *starts, int sentences, int threads) {
    Batch *batch = malloc(sizeof(Batch));
    if (!batch) return NULL;
    float *memory = allocate(model->decoder.depth * kv_size(model) * starts[sentences] * sizeof(float));
    *batch = (Batch){
        .model = model, .sentences = sentences, .threads = threads, .starts = starts, .memory = memory};
    int longest = 0;
    for (int s = 0; s < sentences; s++) longest = -least(-longest, starts[s] - starts[s + 1]);
    if (memory && encode(batch, tokens, longest)) return batch;
    free_batch(batch);
    return NULL;
}

static void attend_to_ancestors(const Pass *pass, const Step *step, int depth, int r) {
    const Model *model = pass->model;
    size_t width = qkv_size(model);
    int count = least(step->position, model->window) + 1;
    const float *entries[count], *query = step->qkv + ((size_t)depth * step->rows + r) * width;
    for (int j = count - 1, row = r; j >= 0; j--, row = step->parents[row], step = step->before)
        entries[j] = step->qkv + ((size_t)depth * step->rows + row) * width + model->heads * model->d_k;
    float *heads = pass->heads + (size_t)r * model->heads * model->d_v;
    attend(model, model->decoder.layers + depth, query, (Sight){entries, count, count - 1}, heads);
}

static bool decoder_layer(const Batch *batch, const Pass *pass, int depth, const float *turns) {
    const Model *model = batch->model;
    const Layer *layer = model->decoder.layers + depth;
    const Step *step = batch->last;
    float *qkv = step->qkv + depth * qkv_size(model) * step->rows;
    if (!enter(pass, &layer->self, qkv)) return false;
    if (model->positions == ROTARY) rotate(model, qkv, step->rows, turns);
#pragma omp parallel for num_threads(pass->threads) if (pass->threads > 1)
    for (int r = 0; r < step->rows; r++) attend_to_ancestors(pass, step, depth, r);
    if (!leave(pass, &layer->self, pass->heads) || !enter(pass, &layer->cross, pass->inner)) return false;

    size_t width = kv_size(model);
    const float *memory = batch->memory + depth * width * batch->starts[batch->sentences];
#pragma omp parallel for num_threads(pass->threads) if (pass->threads > 1)
    for (int r = 0; r < step->rows; r++) {
        const int *start = batch->starts + step->sentences[r];
        const float *query = pass->inner + (size_t)r * model->heads * model->d_k;
        attend_along(pass, layer, r, query, memory + start[0] * width, width, start[1] - start[0], -1);
    }
    return leave(pass, &layer->cross, pass->heads) && feed_forward(pass, layer);
}

static void log_softmax(float *logits, int rows, int count, int threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1)
    for (int r = 0; r < rows; r++) {
        float *x = logits + (size_t)r * count, top = x[0], sum = 0;
#pragma omp simd reduction(max : top) simdlen(4 * LANES)
        for (int i = 0; i < count; i++) top = x[i] > top ? x[i] : top;
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < count; i++) sum += exponential(x[i] - top);
        float normalizer = top + logf(sum);
        for (int i = 0; i < count; i++) x[i] -= normalizer;
    }
}

// Row r reads tokens[r], and continues row parents[r] of the last step or, in the first, that sentence.
bool take_step(Batch *batch, const int *parents, const int *tokens, int rows, float *log_probs) {
    const Model *model = batch->model;
    const Stack *decoder = &model->decoder;
    size_t floats = decoder->depth * qkv_size(model) * rows;
    float *qkv = allocate(floats * sizeof(float));
    Step *before = batch->last, *step = qkv ? malloc(sizeof(Step) + rows * 3 * sizeof(int)) : NULL;
    if (!step) return free(qkv), false;
    int *numbers = (int *)(step + 1), position = before ? before->position + 1 : 0;
    *step = (Step){before, position, rows, numbers, numbers + rows, numbers + 2 * rows, qkv};
    batch->last = step;
    for (int r = 0; r < rows; r++) {
        step->parents[r] = parents[r], step->tokens[r] = tokens[r];
        step->sentences[r] = before ? before->sentences[parents[r]] : parents[r];
    }

    Pass pass;
    float turns[model->d_k + 1];
    if (!begin_pass(batch, rows, &pass)) return false;
    if (model->positions == ROTARY) sinusoids(position, model->d_k, turns);
    embed(model, decoder, tokens, rows, position, pass.x);
    for (int depth = 0; depth < decoder->depth; depth++)
        if (!decoder_layer(batch, &pass, depth, turns)) return false;
    if (decoder->norm.gain) normalize(&pass, decoder->norm, pass.x);
    if (!multiply(&model->output, pass.x, rows, log_probs, batch->threads)) return false;
    log_softmax(log_probs, rows, model->output.outputs, batch->threads);
    return true;
}

void free_batch(Batch *batch) {
    for (Step *step = batch->last, *before; step; step = before) {
        before = step->before;
        free(step->qkv), free(step);
    }
    free(batch->memory), free(batch->scratch), free(batch);
}
