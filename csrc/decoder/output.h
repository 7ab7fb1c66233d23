// From the decoder's states to the scores of the next token.
#pragma once

#include "scores.h"
#include "transformer.h"

enum { MAX_OUTPUT_ROWS = 96 };  // that are scored at one time. It bounds the memory for logits

typedef struct {
    const Member *members;
    int member_count;
    Buffer memory, unlisted;  // the second is for the rows that the shortlist leaves
    int row_count;
    Scores scores[MAX_OUTPUT_ROWS];
} OutputLayer;

// Scores `count` rows of the members' last pass, from `first` on. Returns NULL if memory runs out.
Scores *score_rows(OutputLayer *output, Pool *pool, const Row *rows, int first, int count);

// shortlist.c: fills the rows' scores, whose logits lie one after another. The likely tokens get their exact
// logits, and so do those that a request may be made to write. The others become impossible.
// `inputs` are the output layer's. It sets `is_scored` for each row that it does not leave to the whole
// layer. Returns false if memory runs out.
bool shortlist_rows(const Model *model, Pool *pool, const Row *rows, const float *inputs, int count,
                    Scores *scores, bool *is_scored);
