// From the decoder's states to the scores of the next token.
#pragma once

#include "scores.h"
#include "transformer.h"

enum { MAX_OUTPUT_ROWS = 48 };  // that are scored at one time. It bounds the memory for logits

typedef struct {
    const Member *members;
    int member_count;
    Buffer memory;
    Scores scores[MAX_OUTPUT_ROWS];
} OutputLayer;

// Scores `count` rows of the members' last pass, from `first` on. Returns NULL if memory runs out.
Scores *score_rows(OutputLayer *output, Pool *pool, const Row *rows, int first, int count);

// screen.c: takes scores whose logits are estimates. The likely tokens get their exact logits, and so do
// those that the request may be made to write. The others become impossible. `state` is the layer's input.
void rescore_survivors(const Model *model, const Row *row, const float *state, Scores *scores);
