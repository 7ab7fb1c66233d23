// Matrix multiplication with weights that are packed once. A row's result never depends on the other rows.
#pragma once

#include "simd.h"
#include "threads.h"

// How weights are stored. BF16 is only for weights that it holds exactly, and gives the same result as FP32.
// SPARSE is int8 for a layer that begins with ReLU, which the product then applies.
typedef enum { FP32, BF16, INT8, SPARSE } Format;

enum { WIDE_PANEL = 4 * PANEL };
enum { GROUP = 16 };  // inputs. A matrix is padded with zeros to whole groups and whole panels

// Without VNNI, x86 adds products up in 16-bit lanes, and widening them takes as long as multiplying. So they
// are widened only once in a group of 16 inputs. A lane then holds 8 products: those of the first two, or the
// last two, of every four inputs. It cannot overflow, because a level is at most 127 and the packing keeps
// the sum of a lane's positive weights, and that of its negative ones, within this.
enum { MAX_LANE_SUM = INT16_MAX / 127 };

// A linear layer's weights, in panels of PANEL outputs.
//   FP32: [panels][inputs][PANEL]
//   BF16: [panels][inputs][LANES][2], where a lane has one output of each half of the panel
//   INT8: [panels][inputs / 4][PANEL][4]
//   SPARSE: [wide panels][inputs][PANEL][4], where a lane has one output of each of four panels
typedef struct {
    Format format;
    int inputs, outputs;
    const char *panels;
    const float *scales;  // in int8, for each output: what one step of its weights is worth
    const float *sums;    // in INT8, for each output: the sum of its weights
} Matrix;

// In INT8, a row of inputs is quantized to 7 bits, for the same reason: x = low + step * level.
typedef struct {
    float low, step;
} Range;

static inline size_t round_up(size_t count, size_t step) { return (count + step - 1) / step * step; }

static inline int panel_outputs(Format format) { return format == SPARSE ? WIDE_PANEL : PANEL; }

static inline size_t panel_bytes(int inputs, Format format) {
    static const size_t WEIGHT_BYTES[] = {[FP32] = 4, [BF16] = 2, [INT8] = 1, [SPARSE] = 1};
    return round_up(inputs, GROUP) * panel_outputs(format) * WEIGHT_BYTES[format];
}

// pack.c: a multiple of 64.
size_t packed_size(int outputs, int inputs, Format format);

// pack.c: packs the outputs from `first` up to `end`, given as [end - first][inputs], into zeroed memory.
void pack_outputs(void *packed, int outputs, int inputs, Format format, const float *weights, int first,
                  int end);

// pack.c: the matrix that lies in packed memory.
Matrix packed_matrix(const void *packed, int outputs, int inputs, Format format);

// pack.c: reads one output's weights back. This is how an embedding is looked up.
void unpack_output(const Matrix *matrix, int output, float *weights);

// int8_tiles.c: quantizes one row of inputs, into whole groups that begin `group_stride` bytes apart.
Range quantize(const float *x, int count, uint8_t *levels, size_t group_stride);

// y = x W^T + bias, where x is [rows][inputs]. `bias` may be NULL. Returns false if memory runs out.
bool matmul(Pool *pool, const Matrix *matrix, const float *bias, const float *x, int rows, float *y);
