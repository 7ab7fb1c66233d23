// The shortlist, after SVD-softmax (Shim et al., 2017). A low-rank copy of the output layer estimates
// every logit, and only the tokens with high estimates are scored by the layer itself.
//
// If one of the best tokens only just got onto the list, a better one may have been left off it. Such a row
// is given up, and the whole layer scores it.

#include "../kernels/dot16.h"
#include "output.h"

enum {
    RUN = 64,            // tokens that are compared with the threshold at once
    SAMPLED_RUNS = 4,    // one run in this many is read to find the threshold
    SETS = 4 * RUN,      // about 0.56 * SETS * SAMPLED_RUNS tokens survive. See `find_thresholds`
    SHARE = 512,         // tokens that are rescored for all the rows, while their weights are in the cache
    FETCH_AHEAD = 12,    // tokens
    CHUNK = 16 * LANES,  // weights. A token's are stored in whole chunks
};

static const float SAFE_LEAD = 2.5;  // in nats, of the best token over all that only just survive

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

// What one share of the vocabulary has for one row. Each is -INFINITY if no token counts towards it.
typedef struct {
    float normalizer;    // of the survivors
    float best_of_weak;  // the highest logit of a token that only just survived
} Share;

// One row on its way through the shortlist.
typedef struct {
    const Row *row;
    const float *inputs;  // of the output layer
    Scores *scores;
    float threshold, strong_threshold;  // of estimates. About half of the survivors reach the second
    char *levels;                       // the inputs, quantized and laid out as a token's weights are
    Range range;
    Share *shares;
} ListedRow;

static float mean_of(const float *x, int count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++) sum += x[i];
    return fminf(sum / count, largest_of(x, count));  // rounding must not lift it above equal numbers
}

// Deals a sample of the tokens out into sets, and takes the mean of each set's highest estimate. This needs
// no sorting. Where the estimates have an exponential tail, 0.56 of the sample's tokens for each set are
// above it.
static void find_thresholds(ListedRow *row) {
    float highest[SETS];
    for (int i = 0; i < SETS; i++) highest[i] = -INFINITY;
    for (int run = 0; (run + 1) * SAMPLED_RUNS * RUN <= row->scores->vocabulary; run++) {
        // The first run of all has the commonest tokens, and so would be no fair sample.
        const float *sample = row->scores->logits + (run * SAMPLED_RUNS + SAMPLED_RUNS / 2) * RUN;
        float *sets = highest + run * RUN % SETS;
        for (int i = 0; i < RUN; i++) sets[i] = sample[i] > sets[i] ? sample[i] : sets[i];
    }
    row->threshold = mean_of(highest, SETS);
    for (int i = 0; i < SETS / 2; i++) highest[i] = fmaxf(highest[i], highest[i + SETS / 2]);
    row->strong_threshold = mean_of(highest, SETS / 2);
}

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
        sums += lane_dots(levels + i, weights + i);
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
        row->range = quantize(row->inputs, inputs, plain, GROUP);
        for (size_t i = 0; i < bytes; i += 4) memcpy(row->levels + position_of_quad(i), plain + i, 4);
        Scores *scores = row->scores;
        find_thresholds(row);
        for (int block = 0; block < block_count(scores->vocabulary); block++)
            scores->block_maxima[block] = -INFINITY;
    }
}

typedef struct {
    uint16_t place;  // in its share
    bool is_weak;
} Survivor;

// Lists a row's survivors from `first` up to `end`, and makes all of those tokens impossible. Returns their
// count.
static int list_survivors(const ListedRow *row, int first, int end, Survivor *survivors) {
    float *estimates = row->scores->logits + first;
    int count = 0;
    for (int run = 0; run < end - first; run += RUN) {
        uint64_t bits = at_least_of(estimates + run, end - first - run, row->threshold);
        for (; bits; bits &= bits - 1) {
            int place = run + __builtin_ctzll(bits);
            survivors[count++] = (Survivor){place, estimates[place] < row->strong_threshold};
        }
    }
    for (int i = 0; i < end - first; i++) estimates[i] = -INFINITY;
    return count;
}

// Replaces all the rows' estimates in one share with logits.
static void rescore(const RowsJob *job, int share) {
    const Model *model = job->model;
    int first = share * SHARE, end = min_int(first + SHARE, model->output.weight->outputs);
    Survivor survivors[MAX_OUTPUT_ROWS * SHARE];
    int ends[MAX_OUTPUT_ROWS], total = 0;
    for (int r = 0; r < job->count; r++) {
        for (int i = 0; r + 2 < job->count && i < end - first; i += 16)
            __builtin_prefetch(job->rows[r + 2].scores->logits + first + i, 1);
        ends[r] = total += list_survivors(job->rows + r, first, end, survivors + total);
    }
    for (int i = 0; total > SHARE / 4 && i < end - first; i += 16) {
        __builtin_prefetch(model->output.weight->scales + first + i);
        __builtin_prefetch(model->output.weight->sums + first + i);
    }
    bool is_fetched[SHARE] = {0};
    for (int r = 0, i = 0, fetched = 0; r < job->count; r++) {
        const ListedRow *row = job->rows + r;
        float logits[SHARE], top = -INFINITY, best_of_weak = -INFINITY;
        int count = 0;
        for (; i < ends[r]; i++) {
            for (; fetched < min_int(i + FETCH_AHEAD, total); fetched++) {
                int place = survivors[fetched].place;
                for (size_t line = 0; !is_fetched[place] && line < token_bytes(model->d_model); line += 64)
                    __builtin_prefetch(weights_of(model, first + place) + line);
                is_fetched[place] = true;
            }
            float logit = logits[count++] = exact_logit(model, row, first + survivors[i].place);
            set_logit(row->scores, first + survivors[i].place, logit);
            top = logit > top ? logit : top;
            float if_weak = survivors[i].is_weak ? logit : -INFINITY;
            best_of_weak = if_weak > best_of_weak ? if_weak : best_of_weak;
        }
        int padded = round_up(count, 2 * LANES);  // whole vectors are faster than fewer numbers
        for (int j = count; j < padded; j++) logits[j] = -INFINITY;
        row->shares[share] = (Share){count ? log_sum_exp(logits, padded, top) : -INFINITY, best_of_weak};
    }
}

static void rescore_shares(void *context, int first, int end) {
    for (int share = first; share < end; share++) rescore(context, share);
}

// Gives a token its logit, if it has none yet, and adds it to the normalizer.
static void add_token(const Model *model, const ListedRow *row, int token) {
    Scores *scores = row->scores;
    if (scores->logits[token] > -INFINITY) return;
    float logit = exact_logit(model, row, token);
    set_logit(scores, token, logit);
    scores->normalizer = fmaxf(scores->normalizer, logit) + log1pf(expf(-fabsf(scores->normalizer - logit)));
}

// Returns whether the row's scores can be trusted.
static bool finish_row(const Model *model, const ListedRow *row) {
    Scores *scores = row->scores;
    int shares = share_count(model);
    float normalizers[shares], best_of_weak = -INFINITY;
    for (int share = 0; share < shares; share++) {
        normalizers[share] = row->shares[share].normalizer;
        best_of_weak = fmaxf(best_of_weak, row->shares[share].best_of_weak);
    }
    scores->normalizer = log_sum_exp(normalizers, shares, largest_of(normalizers, shares));

    const Request *request = row->row->request;
    add_token(model, row, request->end);
    const int *token = request->rules.required.tokens;
    for (int phrase = 0; phrase < request->rules.required.count; phrase++)
        for (int i = 0; i < request->rules.required.lengths[phrase]; i++) add_token(model, row, *token++);
    scores->top_logit = largest_of(scores->block_maxima, block_count(scores->vocabulary));
    return scores->top_logit - best_of_weak > SAFE_LEAD;
}

// A sample, a given token and a tree's next symbol may each be any token at all.
static bool needs_every_token(Row row) {
    const Request *request = row.request;
    return request->options.uniforms || request->rules.tree.kinds ||
           (request->rules.forced.count && row.node->length <= request->rules.forced.count);
}

bool shortlist_rows(const Model *model, Pool *pool, const Row *rows, const float *inputs, int count,
                    Scores *scores, bool *is_scored) {
    size_t level_bytes = token_bytes(model->d_model);
    size_t shares = share_count(model);
    size_t rank = model->shortlist.reduce->outputs;
    char *levels = allocate(count * (level_bytes + shares * sizeof(Share) + rank * sizeof(float)));
    if (!levels) return false;
    Share *all_shares = (Share *)(levels + count * level_bytes);
    float *reduced = (float *)(all_shares + count * shares);
    ListedRow listed[count];
    RowsJob job = {model, listed, 0};
    for (int r = 0; r < count; r++) {
        if (needs_every_token(rows[r])) continue;
        listed[job.count++] = (ListedRow){
            .row = &rows[r],
            .inputs = inputs + (size_t)r * model->d_model,
            .scores = &scores[r],
            .levels = levels + r * level_bytes,
            .shares = all_shares + r * shares,
        };
    }

    const Shortlist *shortlist = &model->shortlist;
    bool succeeded = !job.count || (matmul(pool, shortlist->reduce, NULL, inputs, count, reduced) &&
                                    matmul(pool, shortlist->expand, shortlist->expand_bias, reduced, count,
                                           scores->logits));
    if (succeeded && job.count) {
        parallel_for(pool, job.count, 4, prepare_rows, &job);
        parallel_for(pool, shares, 1, rescore_shares, &job);
        for (int r = 0; r < job.count; r++) is_scored[listed[r].row - rows] = finish_row(model, &listed[r]);
    }
    free(levels);
    return succeeded;
}
