#include "output.h"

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
    OutputLayer *output = context;
    for (int r = first; r < end; r++) {
        Scores *scores = &output->scores[r];
        if (output->member_count == 1)
            compute_normalizer(scores);
        else
            average_members(scores, output->member_count, (size_t)output->row_count * scores->vocabulary);
    }
}

static bool score_with_shortlist(OutputLayer *output, Pool *pool, const Row *rows, int first, int count) {
    const Model *model = output->members->model;
    size_t d = model->d_model, vocabulary = model->output.weight->outputs;
    const float *inputs = state_of(output->members, first);
    bool is_scored[MAX_OUTPUT_ROWS] = {0};
    if (!shortlist_rows(model, pool, rows + first, inputs, count, output->scores, is_scored)) return false;

    int left[MAX_OUTPUT_ROWS], left_count = 0;
    for (int r = 0; r < count; r++)
        if (!is_scored[r]) left[left_count++] = r;
    if (left_count == 0) return true;
    float *logits = reserve(&output->unlisted, left_count * (vocabulary + d) * sizeof(float));
    if (!logits) return false;
    float *gathered = logits + left_count * vocabulary;
    for (int i = 0; i < left_count; i++) memcpy(gathered + i * d, inputs + left[i] * d, d * sizeof(float));
    if (!matmul(pool, model->output.weight, model->output.bias, gathered, left_count, logits)) return false;
    for (int i = 0; i < left_count; i++) {
        output->scores[left[i]].logits = logits + i * vocabulary;
        compute_normalizer(&output->scores[left[i]]);
    }
    return true;
}

Scores *score_rows(OutputLayer *output, Pool *pool, const Row *rows, int first, int count) {
    const Model *model = output->members->model;
    size_t vocabulary = model->output.weight->outputs;
    size_t blocks = block_count(vocabulary);
    size_t all_logits = output->member_count * count * vocabulary;
    float *logits = reserve(&output->memory, (all_logits + count * blocks) * sizeof(float));
    if (!logits) return NULL;
    output->row_count = count;
    for (int r = 0; r < count; r++) {
        output->scores[r] = (Scores){
            .logits = logits + r * vocabulary,
            .vocabulary = vocabulary,
            .block_maxima = logits + all_logits + r * blocks,
        };
    }

    if (output->member_count == 1 && model->shortlist.tokens) {
        return score_with_shortlist(output, pool, rows, first, count) ? output->scores : NULL;
    }
    for (int m = 0; m < output->member_count; m++) {
        const Member *member = &output->members[m];
        Linear linear = member->model->output;
        float *own_logits = logits + m * count * vocabulary;
        if (!matmul(pool, linear.weight, linear.bias, state_of(member, first), count, own_logits))
            return NULL;
    }
    parallel_for(pool, count, 1, normalize_rows, output);
    return output->scores;
}
