// Muon's orthogonalization. The matrices are small, so each thread takes whole ones, which stay in its cache.

#include "matmul.h"

typedef struct {
    const Tiles *tiles;
    float *scratch, *gram, *polynomial, *other;  // the last is as large as a matrix
} Work;

static void multiply(const Work *w, View a, View b, float *c, int rows, int depth, int columns) {
    Matmul product = {.rows = rows, .columns = columns, .depth = depth, .a = a, .b = b, .c = {c, columns, 1}};
    run_matmul(&product, w->tiles, w->scratch, 1, 1);
}

// One step from x into y. The Gram matrix is that of the shorter side.
static void step(const Work *w, View x, float *y, int rows, int columns, const float *abc) {
    int size = min_int(rows, columns);
    View gram = {w->gram, size, 1}, polynomial = {w->polynomial, size, 1};
    View wide = rows <= columns ? x : transposed(x);
    multiply(w, wide, transposed(wide), w->gram, size, max_int(rows, columns), size);
    multiply(w, gram, gram, w->polynomial, size, size, size);
    for (int i = 0; i < size * size; i++) w->polynomial[i] = abc[1] * w->gram[i] + abc[2] * w->polynomial[i];
    for (int i = 0; i < size; i++) w->polynomial[i * size + i] += abc[0];
    if (rows <= columns)
        multiply(w, polynomial, x, y, rows, size, columns);
    else
        multiply(w, x, polynomial, y, rows, size, columns);
}

bool orthogonalize(float *matrices, int count, int rows, int columns, const float *coefficients, int steps,
                   const char *operands, int threads) {
    size_t area = (size_t)rows * columns, side = min_int(rows, columns);
    size_t square = PANEL * ((side * side + PANEL - 1) / PANEL);
    size_t per_thread = SCRATCH + 2 * square + PANEL * (area / PANEL + 1);
    float *memory = allocate(threads * per_thread * sizeof(float));
    if (!memory) return false;
    _Atomic int next = 0;
#pragma omp parallel for num_threads(threads)
    for (int t = 0; t < threads; t++) {
        float *scratch = memory + t * per_thread, *gram = scratch + SCRATCH;
        Work w = {tiles_for(operands), scratch, gram, gram + square, gram + 2 * square};
        for (int m; (m = next++) < count;) {
            float *buffers[2] = {matrices + m * area, w.other};
            for (int s = 0; s < steps; s++)
                step(&w, (View){buffers[s % 2], columns, 1}, buffers[1 - s % 2], rows, columns,
                     coefficients + 3 * s);
            if (steps % 2) memcpy(buffers[0], w.other, area * sizeof(float));
        }
    }
    free(memory);
    return true;
}
