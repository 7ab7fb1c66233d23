// The beam search of search/beam.py. Here a sentence's beams need not be as many as another's, so each beam
// is dropped as soon as it cannot win. That changes no result.

#include "engine.h"

enum { BOS = 1, EOS = 2, SCAN = 8 * LANES };

typedef struct {
    int beam, n_best;
    double length_penalty;
    float margin;
    const int *barred, *blank;
    int barred_count, blank_count;
    const int *caps;  // [sentences]: the most tokens of an output
    // The results, the best first. A place that is not filled keeps the score -infinity.
    int width;
    int *tokens, *lengths;       // [sentences][n_best][width] and [sentences][n_best]
    double *scores, *log_probs;  // [sentences][n_best]
} Search;

typedef struct {
    float log_prob;
    int parent, token;
} Beam;

static double penalty(const Search *search, int length) {
    return pow((5 + length) / 6.0, search->length_penalty);
}

static void forbid(const Search *search, int length, int cap, int last_token, float *log_probs) {
    bool shows_nothing = length == 0 && cap == 1;
    for (int i = 0; length == 1 && i < search->blank_count; i++)
        shows_nothing |= search->blank[i] == last_token;
    for (int i = 0; shows_nothing && i < search->blank_count; i++) log_probs[search->blank[i]] = -INFINITY;
    for (int i = 0; i < search->barred_count; i++) log_probs[search->barred[i]] = -INFINITY;
    if (length == 0 || shows_nothing) log_probs[EOS] = -INFINITY;
}

// Put a row's continuations among the `size` best so far, which are in order.
static void offer(Beam *best, int size, int row, float so_far, const float *log_probs, int vocabulary) {
    for (int first = 0; first < vocabulary; first += SCAN) {
        int end = least(first + SCAN, vocabulary), any = 0;
        float worst = best[size - 1].log_prob;
        for (int token = first; token < end; token++) any |= so_far + log_probs[token] > worst;
        for (int token = first; any && token < end; token++) {
            Beam beam = {so_far + log_probs[token], row, token};
            int place = size - 1;
            if (!(beam.log_prob > best[place].log_prob)) continue;
            for (; place && beam.log_prob > best[place - 1].log_prob; place--) best[place] = best[place - 1];
            best[place] = beam;
        }
    }
}

// Put the output that ends with a row of this step among its sentence's results, if it is good enough.
static void record(const Search *search, const Step *step, int row, float log_prob) {
    double score = log_prob / penalty(search, step->position + 1);
    size_t first = (size_t)step->sentences[row] * search->n_best, at = first + search->n_best - 1,
           width = search->width;
    if (!(score > search->scores[at])) return;
    for (; at > first && score > search->scores[at - 1]; at--) {
        search->scores[at] = search->scores[at - 1], search->log_probs[at] = search->log_probs[at - 1];
        search->lengths[at] = search->lengths[at - 1];
        memcpy(search->tokens + at * width, search->tokens + (at - 1) * width, width * sizeof(int));
    }
    search->scores[at] = score, search->log_probs[at] = log_prob, search->lengths[at] = step->position;
    for (; step->position; row = step->parents[row], step = step->before)
        search->tokens[at * width + step->position - 1] = step->tokens[row];
}

// From one sentence's rows, `first` up to `end`, to its next beams. Returns their number.
static int extend(const Search *search, const Step *step, const Beam *beams, int first, int end,
                  float *log_probs, int vocabulary, Beam *next) {
    int sentence = step->sentences[first], cap = search->caps[sentence], size = search->beam;
    float endings[end - first];
    for (int i = 0; i < size; i++) next[i].log_prob = -INFINITY;
    for (int row = first; row < end; row++) {
        float *own = log_probs + (size_t)row * vocabulary;
        forbid(search, step->position, cap, beams[row].token, own);
        endings[row - first] = beams[row].log_prob + own[EOS];
        own[EOS] = -INFINITY;
        offer(next, size, row, beams[row].log_prob, own, vocabulary);
    }

    // An ending counts if it would have earned a place in the beam. At the cap, every beam has to end.
    bool at_cap = step->position == cap;
    for (int row = first; row < end; row++)
        if (at_cap || endings[row - first] >= next[size - 1].log_prob)
            record(search, step, row, endings[row - first]);

    // A log-probability only falls, so a live beam can at best keep it up to the cap's penalty.
    double to_beat = search->scores[(size_t)(sentence + 1) * search->n_best - 1],
           most = penalty(search, cap + 1);
    if (at_cap || (size == 1 && to_beat > -INFINITY)) return 0;
    float lead = next[0].log_prob;
    if (to_beat > -INFINITY) lead = fmaxf(lead, search->log_probs[(size_t)sentence * search->n_best]);
    int hopeful = 0;
    for (; hopeful < size && next[hopeful].log_prob / most > to_beat; hopeful++)
        if (next[hopeful].log_prob < lead - search->margin) break;
    return hopeful;
}

bool beam_search(Batch *batch, const Search *search) {
    size_t most = (size_t)batch->sentences * search->beam;
    int vocabulary = batch->model->output.outputs, rows = batch->sentences;
    float *log_probs = allocate(most * vocabulary * sizeof(float));
    Beam *beams = malloc(2 * most * sizeof(Beam));
    int *parents = calloc(2 * most, sizeof(int));
    bool whole = log_probs && beams && parents;
    for (int s = 0; whole && s < rows; s++) beams[s] = (Beam){0, s, BOS};

    while (whole && rows) {
        int *tokens = parents + most, count = 0;
        for (int r = 0; r < rows; r++) parents[r] = beams[r].parent, tokens[r] = beams[r].token;
        if (!(whole = take_step(batch, parents, tokens, rows, log_probs))) break;
        const Step *step = batch->last;
        Beam *next = beams + most;
        for (int first = 0, end = 0; first < rows; first = end) {
            while (end < rows && step->sentences[end] == step->sentences[first]) end++;
            count += extend(search, step, beams, first, end, log_probs, vocabulary, next + count);
        }
        memcpy(beams, next, (rows = count) * sizeof(Beam));
    }
    free(log_probs), free(beams), free(parents);
    return whole;
}
