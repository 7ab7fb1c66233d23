"""The stepper for CUDA graphs against the plain one. A trace stands in for a graph: it too fixes every shape,
address and Python number, and refuses to read a tensor on the host."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from nmtkit.models.base import pack_sources
from nmtkit.models.registry import ModelConfig
from nmtkit.vocab import Sizes
from nmtkit.vocab.base import BOS


@torch.no_grad()
@pytest.mark.parametrize(
    ("positions", "window"),
    [
        ("sinusoidal", None),
        ("learned", None),
        ("rotary", None),
        ("relative", 3),
        ("alibi", 40),
        ("bucketed", None),
    ],
)
def test_replayed_steps_are_the_plain_ones_and_seldom_recorded(positions, window):
    torch.manual_seed(0)
    small = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 8, "heads": 2}
    spec = ModelConfig.parse(small | {"positions": positions, "attention_window": window})
    model = spec.build(Sizes(50, 30)).eval()
    recorded = []

    def record(step):
        recorded.append(make_fx(lambda: step())())
        return recorded[-1]

    source = pack_sources([list(range(3, 4 + length)) for length in range(8)])
    steppers = model.start(source), model.start_with_graphs(source, record)
    tokens = torch.full((8, 1), BOS)
    for step in range(60):
        assert_close(*(stepper.step(tokens) for stepper in steppers), atol=2e-5, rtol=0)
        finished = 1 if step % 8 == 7 else 0
        kept = torch.arange(finished, len(tokens))
        parents = torch.randint(tokens.shape[1], (len(kept), 3))
        for stepper in steppers:
            stepper.keep(kept)
            stepper.reorder(parents)
        tokens = torch.randint(3, 30, parents.shape)
    assert len(recorded) == 3  # at the start, when the cache is full, and when most sentences have ended
