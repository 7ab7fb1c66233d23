import itertools
import math

import pytest
import torch

from nmtkit.errors import NmtkitError
from nmtkit.models.base import Batch, pack_sources
from nmtkit.models.registry import ModelSpec
from nmtkit.models.search.beam import beam_search
from nmtkit.search.settings import SearchSettings
from nmtkit.vocab import BOS, EOS, UNK, Bans, Sizes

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


def search(chain, lengths, blanks=(), **settings):
    settings = SearchSettings(**settings)
    caps = [length + settings.max_extra_tokens for length in lengths]
    return [found.tokens for (found,) in beam_search(chain, caps, settings, CPU, Bans(blank=blanks))]


@pytest.mark.parametrize("alpha", [0, 0.6, 3])
@pytest.mark.parametrize("seed", range(4))
@torch.no_grad()
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, alpha):
    torch.manual_seed(seed)
    model = (
        ModelSpec.parse({"encoder_layers": 1, "decoder_layers": 2, "d_model": 8, "heads": 2})
        .build(Sizes(6))
        .eval()
    )
    sources = [[3, 4, 5], [4], [5, 3]]
    settings = SearchSettings(beam=400, length_penalty=alpha)
    found = beam_search(
        model.start(pack_sources(sources)), [len(ids) + 2 for ids in sources], settings, CPU, Bans(), 3
    )
    for source, hypotheses in zip(sources, found, strict=True):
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
        assert [one[:2] for one in hypotheses] == [
            (ids, pytest.approx(score, abs=1e-4)) for ids, score in best
        ]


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
    lists = (
        beam_search(Chain(logits), [3], SearchSettings(beam_margin=margin), CPU, Bans(), 3)
        for margin in (None, 0.1)
    )
    assert next(lists) == next(lists)


def test_a_margin_takes_no_account_of_other_sentences_endings():
    """The first sentence ends at its cap, while the second has only endings that earn no place."""
    logits, alone = [-9, -9, -3, 0, 0.1, 0.2], {"max_extra_tokens": 0, "beam": 3, "beam_margin": 1}
    assert search(Chain(logits), [1, 12], **alone)[1:] == search(Chain(logits), [12], **alone) == [[5] * 12]


def test_d6_a_model_that_wants_to_end_at_once_still_says_something():
    assert search(Chain([9, 9, 20, 2, 1, 0]), [3]) == [[3]]
    assert search(Chain([9, 9, 20, 2, 1, 0]), [3], blanks=[3], beam=1) == [[3, 4]]


def test_d6_a_model_that_never_ends_is_capped_and_sentences_leave_the_batch():
    chain = Chain([0, 0, -99, 5, 1, 0])
    assert search(chain, [1, 4]) == [[3] * 51, [3] * 54]
    assert chain.sizes == [2] * 52 + [1] * 3


def test_d6_a_beam_wider_than_the_vocabulary_is_clamped():
    assert search(Chain([0, 0, 3, 2, 1, 0]), [2], beam=1000) == [[3]]


def test_d6_nan_scores_are_named():
    with pytest.raises(NmtkitError, match="NaN"):
        search(Chain([math.nan] * 6), [2])
