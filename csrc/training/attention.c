// Attention over packed sentences, and its gradient, as in nn/dot_product.py, with optional rotary positions.
//
// Each head of each sentence is done whole while it is in the cache, so nothing is padded or kept. Its
// weights are laid out as [keys][queries], so that one vector serves the softmaxes of several queries.

#include "training.h"

typedef struct {
    View q, k, v, out;  // each [tokens][heads * size], with sizes that are whole panels
} Heads;

typedef struct {
    int sentences, heads, d_k, d_v, longest;
    bool causal;
    const int32_t *query_starts, *key_starts;  // [sentences + 1]
    float *rotations;  // for rotary positions: [longest][d_k], sines and cosines interleaved
} Attention;

// One head of one sentence, with one thread's memory.
typedef struct {
    int queries, keys, width;  // width is the number of queries, rounded up to whole panels
    View rotated_q, rotated_k, columns, weights, grad_scores;
} Work;

INLINE void multiply_rows(View a, View b, View c, int rows, int depth, int columns) {
    for (int j = 0; j < columns; j += PANEL) {
        Tile sums = {0};
        ROLLED for (int k = 0; k < depth; k++)
            add_outer(sums, rows, offset(a, 0, k).data, a.row_stride, offset(b, k, j).data);
        EACH_VECTOR(rows) vectors(offset(c, 0, j), r)[h] = sums[r][h];
    }
}

// c = a b. The last tile goes back over rows that are done, which is quicker than a shorter one.
static void multiply(View a, View b, View c, int rows, int depth, int columns) {
    b.column_stride = c.column_stride = 1;
    for (int r = 0; rows < 4 && r < rows; r++)
        multiply_rows(offset(a, r, 0), b, offset(c, r, 0), 1, depth, columns);
    for (int r = 0; rows >= 4 && r < rows; r += 4) {
        int first = min_int(r, rows - 4);
        multiply_rows(offset(a, first, 0), b, offset(c, first, 0), 4, depth, columns);
    }
}

// c = a b^T, where b has a row for each query.
static void multiply_by_queries(const Work *w, View a, View b, View c, int size) {
    for (int t = 0; w->queries < 4 && t < w->queries; t++)
        for (int i = 0; i < size; i++) *offset(w->columns, i, t).data = *offset(b, t, i).data;
    for (int t = 0; w->queries >= 4 && t < w->queries; t += 4) {
        int first = min_int(t, w->queries - 4);
        for (int i = 0; i < size; i += 4) transpose_four(offset(b, first, i), offset(w->columns, i, first));
    }
    multiply(a, w->columns, c, w->keys, size, w->width);
}

// Rotates row t of x by the angles of position t, into y. A direction of -1 undoes the rotation.
static View rotate(const Attention *a, View x, View y, int rows, float direction) {
    if (!a->rotations) return x;
    typedef uint64_t Pairs __attribute__((vector_size(4 * LANES)));
    Floats signs;
    for (int i = 0; i < LANES; i++) signs[i] = i % 2 ? direction : -direction;
    for (int t = 0; t < rows; t++) {
        for (int i = 0; i < a->d_k / LANES; i++) {
            Pairs both = (Pairs)vectors((View){a->rotations, a->d_k, 1}, t)[i],
                  pairs = (Pairs)vectors(x, t)[i];
            Floats sines = (Floats)(both << 32 | both << 32 >> 32);
            Floats cosines = (Floats)(both >> 32 | both >> 32 << 32);
            vectors(y, t)[i] = (Floats)pairs * cosines + (Floats)(pairs << 32 | pairs >> 32) * sines * signs;
        }
    }
    return y;
}

static void softmax(const Attention *a, const Work *w) {
    View x = w->weights;
    Ints queries = lane_numbers();
    Floats masked = -INFINITY - (Floats){0};
    float scale = 1 / sqrtf(a->d_k);
    for (int i = 0; i < w->width / LANES; i++, queries += LANES) {
        Floats top = masked;
        for (int j = 0; j < w->keys; j++) {
            Floats score = vectors(x, j)[i] = blend(queries < (a->causal ? j : 0), masked, vectors(x, j)[i]);
            top = blend(score > top, score, top);
        }
        for (int j = 0; j < w->keys; j++) vectors(x, j)[i] = (vectors(x, j)[i] - top) * scale;
    }
    for (size_t i = 0, count = (size_t)w->keys * w->width; i < count; i++)
        x.data[i] = x.data[i] < -60 ? 0 : fast_exp(x.data[i]);
    for (int i = 0; i < w->width / LANES; i++) {
        Floats sum = {0};
        for (int j = 0; j < w->keys; j++) sum += vectors(x, j)[i];
        Floats inverse_sum = 1 / sum;
        for (int j = 0; j < w->keys; j++) vectors(x, j)[i] *= inverse_sum;
    }
}

static void backward(const Attention *a, Heads x, Heads grad, const Work *w) {
    View p = w->weights, g = w->grad_scores;
    multiply(p, grad.out, grad.v, w->keys, w->queries, a->d_v);
    multiply_by_queries(w, x.v, grad.out, g, a->d_v);
    float scale = 1 / sqrtf(a->d_k);
    for (int i = 0; i < w->width / LANES; i++) {
        Floats mean = {0};
        for (int j = 0; j < w->keys; j++) mean += vectors(p, j)[i] * vectors(g, j)[i];
        for (int j = 0; j < w->keys; j++)
            vectors(g, j)[i] = (vectors(g, j)[i] - mean) * vectors(p, j)[i] * scale;
    }
    multiply(transposed(g), x.k, grad.q, w->queries, w->keys, a->d_k);
    multiply(g, x.q, grad.k, w->keys, w->queries, a->d_k);
    rotate(a, grad.q, grad.q, w->queries, -1);
    rotate(a, grad.k, grad.k, w->keys, -1);
}

static Heads select_head(const Attention *a, const Heads *all, int sentence, int head) {
    int64_t query = a->query_starts[sentence], key = a->key_starts[sentence];
    return (Heads){offset(all->q, query, head * a->d_k), offset(all->k, key, head * a->d_k),
                   offset(all->v, key, head * a->d_v), offset(all->out, query, head * a->d_v)};
}

INLINE void prefetch(View x, int rows, int size) {
    for (int t = 0; t < rows; t++)
        for (int i = 0; i < size; i += 16) __builtin_prefetch(offset(x, t, i).data, 0, 2);
}

// A head's rows are short and far apart, so the processor would wait for them one by one.
INLINE void prefetch_head(const Attention *a, const Heads *all, int s, int head) {
    Heads x = select_head(a, all, s, head);
    int queries = a->query_starts[s + 1] - a->query_starts[s];
    int keys = a->key_starts[s + 1] - a->key_starts[s];
    prefetch(x.q, queries, a->d_k);
    prefetch(x.k, keys, a->d_k);
    prefetch(x.v, keys, a->d_v);
    prefetch(x.out, queries, a->d_v);
}

static void run_head(const Attention *a, const Heads *all, const Heads *grad, int s, int head,
                     float *memory) {
    Work w = {.queries = a->query_starts[s + 1] - a->query_starts[s],
              .keys = a->key_starts[s + 1] - a->key_starts[s]};
    w.width = PANEL * ceil_div(w.queries, PANEL);
    w.rotated_q = (View){memory, a->d_k, 1};
    w.rotated_k = offset(w.rotated_q, w.queries, 0);
    w.columns = (View){offset(w.rotated_k, w.keys, 0).data, w.width, 1};
    w.weights = offset(w.columns, a->d_k + a->d_v, 0);
    w.grad_scores = offset(w.weights, w.keys, 0);

    prefetch_head(a, all, s, head);
    if (grad) prefetch_head(a, grad, s, head);
    Heads x = select_head(a, all, s, head);
    x.q = rotate(a, x.q, w.rotated_q, w.queries, 1);
    x.k = rotate(a, x.k, w.rotated_k, w.keys, 1);
    multiply_by_queries(&w, x.k, x.q, w.weights, a->d_k);
    softmax(a, &w);
    if (grad)
        backward(a, x, select_head(a, grad, s, head), &w);
    else
        multiply(transposed(w.weights), x.v, x.out, w.queries, w.keys, a->d_v);
}

static bool run_heads(const Attention *a, const Heads *x, const Heads *grad, int threads) {
    size_t width = PANEL * ceil_div(a->longest, PANEL);
    size_t per_thread = width * (3 * a->d_k + a->d_v + 2 * width);
    float *memory = allocate(threads * per_thread * sizeof(float));
    if (!memory) return false;
    _Atomic int next = 0;
#pragma omp parallel for num_threads(threads)
    for (int t = 0; t < threads; t++) {
        memset(memory + t * per_thread, 0,
               per_thread * sizeof(float));  // the padding columns are computed on too
        for (int s; (s = next++) < a->sentences;)
            for (int head = 0; head < a->heads; head++)
                run_head(a, x, grad, s, head, memory + t * per_thread);
    }
    free(memory);
    return true;
}

bool attention(int sentences, int heads, int d_k, int d_v, int longest, bool causal,
               const int32_t *query_starts, const int32_t *key_starts, float *rotations, float *q, float *k,
               float *v, int64_t query_stride, int64_t key_stride, float *out, float *grad_q, float *grad_k,
               float *grad_v, int threads) {
    Attention a = {sentences, heads, d_k, d_v, longest, causal, query_starts, key_starts, rotations};
    Heads x = {{q, query_stride, 1}, {k, key_stride, 1}, {v, key_stride, 1}, {out, heads * d_v, 1}};
    Heads grad = {{grad_q, query_stride, 1}, {grad_k, key_stride, 1}, {grad_v, key_stride, 1}, x.out};
    return run_heads(&a, &x, grad_q ? &grad : NULL, threads);
}
