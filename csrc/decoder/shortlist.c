// The shortlist, after SVD-softmax (Shim et al., 2017). A low-rank copy of the output layer estimates
// every logit, and only the tokens with high estimates are scored by the layer itself.

#include "../kernels/dot16.h"
#include "output.h"

enum {
    RUN = 64,            // tokens that are compared with the threshold at once
    SAMPLED_RUNS = 4,    // one run in this many is read to find the threshold
    SETS = 6 * RUN,      // about 0.56 * SETS * SAMPLED_RUNS tokens survive. See `find_threshold`
    SHARE = 1024,        // tokens that are rescored for all the rows, while their weights are in the cache
    FETCH_AHEAD = 4,     // tokens
    CHUNK = 16 * LANES,  // weights. A token's are stored in whole chunks
};

// A token's int8 weights are stored as [chunks][4][LANES][4]: a lane has one GROUP of inputs, in four quads.
static size_t token_bytes(int inputs) { return round_up(inputs, CHUNK); }

static size_t position_of_quad(size_t input) {
    return input / CHUNK * CHUNK + input % GROUP * LANES + input % CHUNK / GROUP * 4;
}

size_t shortlist_tokens_size(int outputs, int inputs) { return round_up(outputs * token_bytes(inputs), 64); }

void pack_shortlist_tokens(void *tokens, const void *packed, int outputs, int inputs) {
    for (int token = 0; token < outputs; token++) {
        const char *column =
            (const char *)packed + token / PANEL * panel_bytes(inputs, INT8) + token % PANEL * 4;
        char *own = (char *)tokens + token * token_bytes(inputs);
        for (int i = 0; i < inputs; i += 4) memcpy(own + position_of_quad(i), column + i * PANEL, 4);
    }
}

// Deals a sample of the tokens out into sets, and takes the mean of each set's highest estimate. This needs
// no sorting. Where the estimates have an exponential tail, 0.56 of the sample's tokens for each set are
// above it.
static float find_threshold(const float *estimates, int vocabulary) {
    float highest[SETS];
    for (int i = 0; i < SETS; i++) highest[i] = -INFINITY;
    for (int run = 0; (run * SAMPLED_RUNS + 1) * RUN <= vocabulary; run++) {
        const float *sample = estimates + run * SAMPLED_RUNS * RUN;
        float *sets = highest + run * RUN % SETS;
        for (int i = 0; i < RUN; i++) sets[i] = sample[i] > sets[i] ? sample[i] : sets[i];
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < SETS; i++) sum += highest[i];
    // Rounding must not lift it above estimates that are all equal.
    return fminf(sum / SETS, largest_of(highest, SETS));
}

// One row on its way through the shortlist.
typedef struct {
    const Row *row;
    const float *inputs;  // of the output layer
    Scores *scores;
    float threshold;
    char *levels;  // the inputs, quantized and laid out as a token's weights are
    Range range;
    float *share_normalizers;  // for each share of the vocabulary, that of its survivors alone
} ListedRow;

typedef struct {
    const Model *model;
    ListedRow *rows;
    int count;
} RowsJob;

static int share_count(const Model *model) { return (model->output.weight->outputs + SHARE - 1) / SHARE; }

static const char *weights_of(const Model *model, int token) {
    return model->shortlist.tokens + token * token_bytes(model->d_model);
}

INLINE float exact_logit(const Model *model, const ListedRow *row, int token) {
    const Ints *weights = (const Ints *)weights_of(model, token);
    const Ints *levels = (const Ints *)row->levels;
    Ints sums = {0};
    for (size_t i = 0; i < token_bytes(model->d_model) / sizeof(Ints); i += 4)
        sums = add_lane_dots(sums, levels + i, weights + i);
    const Matrix *matrix = model->output.weight;
    float product = sum_lanes(__builtin_convertvector(sums, Floats));
    float logit = product * matrix->scales[token] * row->range.step + matrix->sums[token] * row->range.low;
    return model->output.bias ? logit + model->output.bias[token] : logit;
}

static void set_logit(Scores *scores, int token, float logit) {
    float *block_maximum = &scores->block_maxima[token / SCORE_BLOCK];
    scores->logits[token] = logit;
    *block_maximum = logit > *block_maximum ? logit : *block_maximum;
}

static void prepare_rows(void *context, int first, int end) {
    const RowsJob *job = context;
    int inputs = job->model->d_model;
    size_t bytes = token_bytes(inputs);
    uint8_t plain[bytes];
    memset(plain, 0, bytes);
    for (ListedRow *row = job->rows + first; row < job->rows + end; row++) {
        row->range = quantize(row->inputs, inputs, plain);
        for (size_t i = 0; i < bytes; i += 4) memcpy(row->levels + position_of_quad(i), plain + i, 4);
        Scores *scores = row->scores;
        bool needs_all = row->row->request->rules.tree.kinds;  // that rule may allow any token and no other
        row->threshold = needs_all ? -INFINITY : find_threshold(scores->logits, scores->vocabulary);
        for (int block = 0; block < block_count(scores->vocabulary); block++)
            scores->block_maxima[block] = -INFINITY;
    }
}

// Replaces the estimates from `first` up to `end` with logits. Returns their normalizer.
static float rescore(const Model *model, const ListedRow *row, int first, int end) {
    float *estimates = row->scores->logits;
    int survivors[SHARE];
    int count = 0;
    int token = first;
    for (; token + RUN <= end; token += RUN) {
        for (uint64_t bits = at_least(estimates + token, row->threshold); bits; bits &= bits - 1)
            survivors[count++] = token + __builtin_ctzll(bits);
    }
    for (; token < end; token++)
        if (estimates[token] >= row->threshold) survivors[count++] = token;
    for (token = first; token < end; token++) estimates[token] = -INFINITY;
    if (count == 0) return -INFINITY;

    float logits[SHARE];
    for (int i = 0; i < count; i++) {
        const char *later = weights_of(model, survivors[min_int(i + FETCH_AHEAD, count - 1)]);
        for (size_t line = 0; line < token_bytes(model->d_model); line += 64)
            __builtin_prefetch(later + line);
        logits[i] = exact_logit(model, row, survivors[i]);
        set_logit(row->scores, survivors[i], logits[i]);
    }
    int padded = round_up(count, 2 * LANES);  // whole vectors are faster than fewer numbers
    for (int i = count; i < padded; i++) logits[i] = -INFINITY;
    return log_sum_exp(logits, padded, largest_of(logits, padded));
}

static void rescore_shares(void *context, int first, int end) {
    const RowsJob *job = context;
    int vocabulary = job->model->output.weight->outputs;
    for (int share = first; share < end; share++) {
        int end_token = min_int((share + 1) * SHARE, vocabulary);
        for (ListedRow *row = job->rows; row < job->rows + job->count; row++)
            row->share_normalizers[share] = rescore(job->model, row, share * SHARE, end_token);
    }
}

// Gives a token its logit, if it has none yet, and adds it to the normalizer.
static void add_token(const Model *model, const ListedRow *row, int token) {
    Scores *scores = row->scores;
    if (scores->logits[token] > -INFINITY) return;
    float logit = exact_logit(model, row, token);
    set_logit(scores, token, logit);
    scores->normalizer = fmaxf(scores->normalizer, logit) + log1pf(expf(-fabsf(scores->normalizer - logit)));
}

static void finish_row(const Model *model, const ListedRow *row) {
    Scores *scores = row->scores;
    int shares = share_count(model);
    scores->normalizer =
        log_sum_exp(row->share_normalizers, shares, largest_of(row->share_normalizers, shares));

    const Rules *rules = &row->row->request->rules;
    int length = row->row->node->length;
    add_token(model, row, row->row->request->end);
    if (0 <= length && length < rules->forced.count) add_token(model, row, rules->forced.ids[length]);
    const int *token = rules->required.tokens;
    for (int phrase = 0; phrase < rules->required.count; phrase++)
        for (int i = 0; i < rules->required.lengths[phrase]; i++) add_token(model, row, *token++);
    scores->top_logit = largest_of(scores->block_maxima, block_count(scores->vocabulary));
}

bool shortlist_rows(const Model *model, Pool *pool, const Row *rows, const float *inputs, int count,
                 Scores *scores) {
    size_t level_bytes = token_bytes(model->d_model);
    size_t shares = share_count(model);
    size_t rank = model->shortlist.reduce->outputs;
    char *levels = allocate(count * (level_bytes + (shares + rank) * sizeof(float)));
    if (!levels) return false;
    float *share_normalizers = (float *)(levels + count * level_bytes);
    float *reduced = share_normalizers + count * shares;
    ListedRow shortlisted[count];
    for (int r = 0; r < count; r++) {
        shortlisted[r] = (ListedRow){
            .row = &rows[r],
            .inputs = inputs + (size_t)r * model->d_model,
            .scores = &scores[r],
            .levels = levels + r * level_bytes,
            .share_normalizers = share_normalizers + r * shares,
        };
    }

    const Shortlist *shortlist = &model->shortlist;
    bool estimated = matmul(pool, shortlist->reduce, NULL, inputs, count, reduced) &&
                     matmul(pool, shortlist->expand, model->output.bias, reduced, count, scores->logits);
    if (estimated) {
        RowsJob job = {model, shortlisted, count};
        parallel_for(pool, count, 4, prepare_rows, &job);
        parallel_for(pool, shares, 1, rescore_shares, &job);
        for (int r = 0; r < count; r++) finish_row(model, &shortlisted[r]);
    }
    free(levels);
    return estimated;
}
