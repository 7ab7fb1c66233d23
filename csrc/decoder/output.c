#include "output.h"

// The rows that are being scored.
typedef struct {
    OutputLayer *output;
    const Row *rows;
    int first, count;
    bool screened;
} Chunk;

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
    // It is made exactly 0, so that equal members change nothing.
    if (isfinite(scores->normalizer)) scores->normalizer = 0;
}

static const float *state_of(const Member *member, int row) {
    return member->decoded + (size_t)row * member->model->d_model;
}

static void normalize_rows(void *context, int first, int end) {
    const Chunk *chunk = context;
    const Member *members = chunk->output->members;
    int member_count = chunk->output->member_count;
    for (int r = first; r < end; r++) {
        Scores *scores = &chunk->output->scores[r];
        int row = chunk->first + r;
        if (chunk->screened)
            rescore_survivors(members->model, &chunk->rows[row], state_of(members, row), scores);
        else if (member_count == 1)
            compute_normalizer(scores);
        else
            average_members(scores, member_count, (size_t)chunk->count * scores->vocabulary);
    }
}

Scores *score_rows(OutputLayer *output, Pool *pool, const Row *rows, int first, int count) {
    const Model *model = output->members->model;
    Chunk chunk = {.output = output, .rows = rows, .first = first, .count = count};
    chunk.screened = output->member_count == 1 && model->screen.tokens;
    size_t vocabulary = model->output.weight->outputs;
    size_t blocks = block_count(vocabulary);
    size_t rank = chunk.screened ? model->screen.reduce->outputs : 0;
    size_t all_logits = output->member_count * count * vocabulary;
    float *logits = reserve(&output->memory, (all_logits + count * (blocks + rank)) * sizeof(float));
    if (!logits) return NULL;
    float *block_maxima = logits + all_logits;
    float *reduced = block_maxima + count * blocks;

    if (chunk.screened) {
        if (!matmul(pool, model->screen.reduce, NULL, state_of(output->members, first), count, reduced))
            return NULL;
        if (!matmul(pool, model->screen.expand, model->output.bias, reduced, count, logits)) return NULL;
    }
    for (int m = 0; !chunk.screened && m < output->member_count; m++) {
        const Member *member = &output->members[m];
        Linear linear = member->model->output;
        float *own_logits = logits + m * count * vocabulary;
        if (!matmul(pool, linear.weight, linear.bias, state_of(member, first), count, own_logits))
            return NULL;
    }
    for (int r = 0; r < count; r++) {
        output->scores[r] = (Scores){
            .logits = logits + r * vocabulary,
            .vocabulary = vocabulary,
            .block_maxima = block_maxima + r * blocks,
        };
    }
    parallel_for(pool, count, 1, normalize_rows, &chunk);
    return output->scores;
}
