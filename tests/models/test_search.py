import itertools
import math

import pytest
import torch
from helpers import NO_SPECIAL_TOKENS, requests_for

from nmtkit.models.base import Batch, pack_sources
from nmtkit.models.registry import ModelConfig
from nmtkit.models.search.beam import beam_search
from nmtkit.vocab import Sizes
from nmtkit.vocab.base import BOS, EOS, UNK

CPU = torch.device("cpu")


class Chain:
    """A model whose next token depends on the last one alone. It notes the sentences in each step."""

    def __init__(self, logits):
        self.table, self.sizes = torch.as_tensor(logits).float().log_softmax(-1).expand(6, 6), []

    def step(self, tokens):
        self.sizes.append(len(tokens))
        return self.table[tokens]

    def reorder(self, parents):
        pass

    def keep(self, sentences):
        pass


def hypotheses(chain, lengths, rules=NO_SPECIAL_TOKENS, max_extra_tokens=50, **options):
    max_lengths = [length + max_extra_tokens for length in lengths]
    return beam_search(chain, requests_for([[]] * len(lengths), max_lengths, rules, **options), CPU)


def search(chain, lengths, blank=(), **options):
    rules = NO_SPECIAL_TOKENS._replace(blank=blank)
    return [found.tokens for (found,) in hypotheses(chain, lengths, rules, **options)]


@pytest.mark.parametrize("alpha", [0, 0.6, 3])
@pytest.mark.parametrize("seed", range(4))
@torch.no_grad()
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, alpha):
    torch.manual_seed(seed)
    model = (
        ModelConfig.parse({"encoder_layers": 1, "decoder_layers": 2, "d_model": 8, "heads": 2})
        .build(Sizes(6))
        .eval()
    )
    sources = [[3, 4, 5], [4], [5, 3]]
    requests = requests_for(
        sources, [len(ids) + 2 for ids in sources], beam=400, length_penalty=alpha, n_best=3
    )
    found = beam_search(model.start(pack_sources(sources)), requests, CPU)
    for source, listed in zip(sources, found, strict=True):
        outputs = [
            list(ids)
            for size in range(1, len(source) + 3)
            for ids in itertools.product([3, 4, 5], repeat=size)
        ]
        batch = Batch.of([source] * len(outputs), outputs)
        log_probs = (model(batch.source, batch.target) @ model.output_weight.T).log_softmax(1)
        parts = log_probs.gather(1, batch.labels[:, None]).split([len(output) + 1 for output in outputs])
        scores = [part.sum().item() / ((5 + len(part)) / 6) ** alpha for part in parts]
        best = sorted(zip(outputs, scores, strict=True), key=lambda pair: -pair[1])[:3]
        assert [one[:2] for one in listed] == [(ids, pytest.approx(score, abs=1e-4)) for ids, score in best]


def test_beam_1_is_greedy():
    torch.manual_seed(0)
    for _ in range(30):
        chain, tokens = Chain(torch.randn(6, 6)), []
        while len(tokens) < 8:
            row = chain.table[tokens[-1] if tokens else BOS].clone()
            row[[UNK, BOS] if tokens else [UNK, BOS, EOS]] = -math.inf
            if row.argmax() == EOS:
                break
            tokens.append(int(row.argmax()))
        assert search(chain, [3], beam=1, max_extra_tokens=5, length_penalty=2) == [tokens]


def test_search_stops_once_no_live_beam_can_win():
    chain = Chain([0, 0, 9, 5, 0, 0])
    search(chain, [10])
    assert len(chain.sizes) <= 5


def test_a_margin_drops_beams_that_are_far_behind_but_leaves_a_list_whole():
    """From BOS, 3 leads to a dead end. 4 starts 2 behind it, and wins."""
    logits = torch.zeros(6, 6)
    logits[BOS], logits[4, EOS] = torch.tensor([-9, -9, -9, 2, 0, -9]), 9
    logits[3] = torch.tensor([2, 2, 0, -9, -9, -9])
    assert search(Chain(logits), [3]) == search(Chain(logits), [3], beam_margin=2.1) == [[4]]
    assert search(Chain(logits), [3], beam_margin=1.9) == [[3]]
    lists = (hypotheses(Chain(logits), [3], beam_margin=margin, n_best=3) for margin in (None, 0.1))
    assert next(lists) == next(lists)


def test_a_margin_takes_no_account_of_other_sentences_endings():
    """The first sentence ends at its cap, while the second's endings are too unlikely to count."""
    logits, alone = [-9, -9, -3, 0, 0.1, 0.2], {"max_extra_tokens": 0, "beam": 3, "beam_margin": 1}
    assert search(Chain(logits), [1, 12], **alone)[1:] == search(Chain(logits), [12], **alone) == [[5] * 12]


def test_a_model_that_wants_to_end_at_once_still_says_something():
    assert search(Chain([9, 9, 20, 2, 1, 0]), [3]) == [[3]]
    assert search(Chain([9, 9, 20, 2, 1, 0]), [3], blank=[3], beam=1) == [[3, 4]]


def test_a_model_that_never_ends_is_capped_and_sentences_leave_the_batch():
    chain = Chain([0, 0, -99, 5, 1, 0])
    assert search(chain, [1, 4]) == [[3] * 51, [3] * 54]
    assert chain.sizes == [2] * 52 + [1] * 3


def test_a_beam_wider_than_the_vocabulary_is_clamped():
    assert search(Chain([0, 0, 3, 2, 1, 0]), [2], beam=1000) == [[3]]


def test_nan_scores_give_no_hypothesis():
    assert hypotheses(Chain([math.nan] * 6), [2]) == [[]]


@pytest.mark.parametrize(("end_logit", "reason"), [(-99, "length"), (9, "end")])
def test_an_output_at_the_limit_is_cut_only_if_the_model_would_go_on(end_logit, reason):
    ((found,),) = hypotheses(Chain([0, 0, end_logit, 5, 1, 0]), [1], max_extra_tokens=0)
    assert (found.tokens, found.finish_reason) == ([3], reason)


def test_forced_tokens_start_the_output_even_if_they_are_banned_and_count_in_its_score():
    chain = Chain([0, 0, 9, 5, 1, 0])
    ((found,),) = hypotheses(chain, [3], NO_SPECIAL_TOKENS._replace(forced=[5, UNK]))
    assert found.tokens == [5, UNK]
    assert found.log_prob == pytest.approx(chain.table[0, [5, UNK, EOS]].sum().item())
