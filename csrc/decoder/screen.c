// Vocabulary screening, after SVD-softmax (Shim et al., 2017). A low-rank copy of the output layer estimates
// every logit, and only the tokens with high estimates are scored by the layer itself.

#include "../kernels/dot16.h"
#include "output.h"

enum {
    SETS = 1536,  // about half as many tokens survive. See `find_threshold`
    MAX_SURVIVORS = 4096,
    FETCH_AHEAD = 6,     // tokens
    CHUNK = 16 * LANES,  // weights. A token's are stored in whole chunks
};

// A token's int8 weights are stored as [chunks][4][LANES][4]: a lane has one GROUP of inputs, in four quads.
static size_t token_bytes(int inputs) { return round_up(inputs, CHUNK); }

static size_t position_of_quad(size_t input) {
    return input / CHUNK * CHUNK + input % GROUP * LANES + input % CHUNK / GROUP * 4;
}

size_t screen_tokens_size(int outputs, int inputs) { return round_up(outputs * token_bytes(inputs), 64); }

void pack_screen_tokens(void *tokens, const void *packed, int outputs, int inputs) {
    for (int token = 0; token < outputs; token++) {
        const char *column =
            (const char *)packed + token / PANEL * panel_bytes(inputs, INT8) + token % PANEL * 4;
        char *own = (char *)tokens + token * token_bytes(inputs);
        for (int i = 0; i < inputs; i += 4) memcpy(own + position_of_quad(i), column + i * PANEL, 4);
    }
}

// Deals the tokens out into sets, and takes the mean of each set's highest estimate. This needs no sorting,
// and where the estimates have an exponential tail, 0.56 tokens for each set are above it.
static float find_threshold(const float *estimates, int vocabulary) {
    float highest[SETS];
    memcpy(highest, estimates, sizeof highest);
    for (int first = SETS; first < vocabulary; first += SETS) {
        int count = min_int(SETS, vocabulary - first);
        for (int i = 0; i < count; i++)
            highest[i] = estimates[first + i] > highest[i] ? estimates[first + i] : highest[i];
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < SETS; i++) sum += highest[i];
    return sum / SETS;
}

// Lists the tokens whose estimates reach the threshold. Returns their number, or -1 if there are too many.
static int list_survivors(const float *estimates, int vocabulary, float threshold, int *survivors) {
    int count = 0;
    int token = 0;
    for (; token + 64 <= vocabulary; token += 64) {
        if (count + 128 > MAX_SURVIVORS) return -1;
        for (uint64_t bits = at_least(estimates + token, threshold); bits; bits &= bits - 1)
            survivors[count++] = token + __builtin_ctzll(bits);
    }
    for (; token < vocabulary; token++)
        if (estimates[token] >= threshold) survivors[count++] = token;
    return count;
}

// One row of the output layer's inputs, quantized and laid out as a token's weights are.
typedef struct {
    const Model *model;
    const Ints *levels;
    Range range;
} State;

static const char *weights_of(const Model *model, int token) {
    return model->screen.tokens + token * token_bytes(model->d_model);
}

static float exact_logit(State state, int token) {
    const Ints *weights = (const Ints *)weights_of(state.model, token);
    Ints sums = {0};
    for (size_t i = 0; i < token_bytes(state.model->d_model) / sizeof(Ints); i += 4)
        sums = add_lane_dots(sums, state.levels + i, weights + i);
    Linear output = state.model->output;
    float product = sum_lanes(__builtin_convertvector(sums, Floats));
    float logit = product * output.weight->scales[token] * state.range.step +
                  output.weight->sums[token] * state.range.low;
    return output.bias ? logit + output.bias[token] : logit;
}

static void set_logit(Scores *scores, int token, float logit) {
    float *block_maximum = &scores->block_maxima[token / SCORE_BLOCK];
    scores->logits[token] = logit;
    *block_maximum = logit > *block_maximum ? logit : *block_maximum;
}

// Gives a token its logit, if it has none yet, and adds it to the normalizer.
static void add_token(State state, Scores *scores, int token) {
    if (scores->logits[token] > -INFINITY) return;
    float logit = exact_logit(state, token);
    set_logit(scores, token, logit);
    scores->top_logit = fmaxf(scores->top_logit, logit);
    scores->normalizer = fmaxf(scores->normalizer, logit) + log1pf(expf(-fabsf(scores->normalizer - logit)));
}

static void add_required_tokens(State state, Scores *scores, const Row *row) {
    const Rules *rules = &row->request->rules;
    int length = row->node->length;
    add_token(state, scores, row->request->end);
    if (0 <= length && length < rules->forced.count) add_token(state, scores, rules->forced.ids[length]);
    const int *token = rules->required.tokens;
    for (int phrase = 0; phrase < rules->required.count; phrase++)
        for (int i = 0; i < rules->required.lengths[phrase]; i++) add_token(state, scores, *token++);
}

void rescore_survivors(const Model *model, const Row *row, const float *inputs, Scores *scores) {
    size_t bytes = token_bytes(model->d_model);
    uint8_t plain[bytes];
    _Alignas(64) char levels[bytes];
    memset(plain, 0, bytes);
    State state = {model, (const Ints *)levels, quantize(inputs, model->d_model, plain)};
    for (size_t i = 0; i < bytes; i += 4) memcpy(levels + position_of_quad(i), plain + i, 4);

    int vocabulary = scores->vocabulary;
    int survivors[MAX_SURVIVORS];
    int count = -1;
    // A tree rule may allow any token and no other.
    if (vocabulary >= SETS && !row->request->rules.tree.kinds)
        count =
            list_survivors(scores->logits, vocabulary, find_threshold(scores->logits, vocabulary), survivors);
    if (count < SETS / 16) {  // the estimates tell the tokens apart too badly
        for (int token = 0; token < vocabulary; token++) scores->logits[token] = exact_logit(state, token);
        compute_normalizer(scores);
        return;
    }

    for (int token = 0; token < vocabulary; token++) scores->logits[token] = -INFINITY;
    for (int block = 0; block < block_count(vocabulary); block++) scores->block_maxima[block] = -INFINITY;
    float logits[count];
    for (int i = 0; i < count; i++) {
        const char *later = weights_of(model, survivors[min_int(i + FETCH_AHEAD, count - 1)]);
        for (size_t line = 0; line < bytes; line += 64) __builtin_prefetch(later + line, 0, 2);
        logits[i] = exact_logit(state, survivors[i]);
        set_logit(scores, survivors[i], logits[i]);
    }
    scores->top_logit = largest_of(logits, count);
    scores->normalizer = log_sum_exp(logits, count, scores->top_logit);
    add_required_tokens(state, scores, row);
}
