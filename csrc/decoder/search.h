// Choosing the next tokens. nmtkit/models/search does the same in torch, and the tests compare the two.
#pragma once

#include "scores.h"

// rules.c: sets the logit of every token that may not follow `node` to minus infinity.
void apply_rules(const Request *request, const Node *node, Scores *scores);

// rules.c: lowers the logits of the tokens that would repeat the output up to `node`.
void apply_repetition_rule(const Request *request, const Node *node, Scores *scores);

// rules.c: the hypothesis that ends after `node`.
Hypothesis eos_hypothesis(const Request *request, Node *node, const Scores *scores);

// beam.c: takes in one beam's scores.
void extend_beam(Request *request, Node *node, Scores *scores);

// beam.c: once every beam has been extended, chooses the next step's. False if memory runs out.
bool select_beams(Request *request);

// phrases.c: `extend_beam` for a request with required phrases.
void extend_beam_with_phrases(Request *request, Node *node, Scores *scores);

// phrases.c: keeps `beam` candidates, shared out among the banks, and sorts them.
void allocate_beams(Request *request);

// sample.c: draws the token that follows `node`. False if memory runs out.
bool draw_token(Request *request, Node *node, Scores *scores);
