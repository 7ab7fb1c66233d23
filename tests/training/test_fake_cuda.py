"""Training and search on fake CUDA tensors. A tensor on the wrong device fails, as does an unplanned wait.

`pytest -rP tests/training/test_fake_cuda.py` shows the operators and bytes of each.
"""

import pytest
import torch
from fake_cuda import DEVICE, fake_h100, record_operations, to_fake_gpu
from helpers import NO_SPECIAL_TOKENS, requests_for, tree_rules

from nmtkit.models import backend
from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.models.search import loop
from nmtkit.nn import positions
from nmtkit.recipe.schema import TrainSettings
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.finetune.lora import Adapters
from nmtkit.training.learner import Learner
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision
from nmtkit.vocab import Sizes

pytestmark = pytest.mark.skipif(bool(torch.version.cuda), reason="a build for CUDA would ask the real driver")

SMALL = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 8, "heads": 2}
MODELS = {
    "paper": SMALL,
    "rotary": SMALL | {"positions": "rotary", "norm": "pre", "attention_window": 3},
    "learned": SMALL | {"positions": "learned", "output_bias": True},
    "relative": SMALL | {"positions": "relative"},
    "alibi": SMALL | {"positions": "alibi", "attention_window": 3},
    "t5": SMALL
    | {"positions": "bucketed", "norm": "pre", "norm_kind": "rms", "biases": False, "gated": True},
    "language model": {"arch": "transformer-lm", "decoder_layers": 1, "d_model": 16, "heads": 2},
    "gru": {"arch": "gru", "d_model": 8, "d_hidden": 12},
}
SOURCES = [[3, 4, 5], [6], [7, 8]]
BATCH = Batch.of(SOURCES, [[9, 10], [3, 4, 5, 6], [7]])


@pytest.fixture
def watch():
    with fake_h100() as watch:
        yield watch
    positions._table.cache_clear()
    print(f"{watch.launches.total():,} operators, {watch.bytes.total():,} bytes")


def build(name):
    return ModelConfig.parse(MODELS[name]).build(Sizes(11))


def take_two_updates(watch, model, dtype, adapters=None, **settings):
    """The first may build tables. Only the second is watched."""
    schedule = Schedule(TrainSettings(**settings), 16, 10)
    learner = Learner(
        to_fake_gpu(model), schedule, Precision(dtype), World(Placement(), DEVICE), adapters=adapters
    )
    for step in (1, 2):
        watch.reset()
        assert learner.update([BATCH, BATCH], 20, step).is_cuda
    assert not watch.waits
    assert all(weight.grad.is_cuda and weight.grad.dtype == torch.float32 for weight in learner.weights)


@pytest.mark.parametrize("name", MODELS)
def test_an_update_never_waits(watch, name):
    take_two_updates(watch, build(name), torch.bfloat16)
    # With a bias for positions, only cross-attention is packed.
    packed_attentions = {"paper": 3, "rotary": 3, "learned": 3, "gru": 0}.get(name, 1)
    assert watch.launches["_varlen_attn"] == 2 * packed_attentions
    assert watch.launches["_foreach_copy_"] == (name != "gru")  # the one cast of all the weights


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_an_update_with_muon_and_clipping_never_waits(watch, dtype):
    take_two_updates(watch, build("paper"), dtype, optimizer="muon", clip_norm=1)


def test_an_update_with_lora_never_waits(watch):
    model = build("paper")
    take_two_updates(watch, model, torch.bfloat16, to_fake_gpu(Adapters(model, 2)))


def waits_in_search(watch, name, rules=NO_SPECIAL_TOKENS, **options):
    """The waits that twelve more steps add to a search."""
    torch_backend = backend.TorchBackend([to_fake_gpu(build(name), torch.bfloat16).eval()])
    counts = []
    for max_length in (3, 3, 15):
        watch.reset()
        assert all(torch_backend.decode(requests_for(SOURCES, [max_length] * 3, rules, **options)))
        counts.append(len(watch.waits))
    return counts[2] - counts[1]


@pytest.fixture
def graphs(watch, monkeypatch):
    """The steps that were recorded. None may wait."""
    recorded = []

    def record(step):
        waits = len(watch.waits)
        recorded.append(record_operations(step))
        assert len(watch.waits) == waits
        return recorded[-1]

    monkeypatch.setattr(backend, "graph_recorder", lambda device: record)
    monkeypatch.setattr(backend.TorchBackend, "_has_tried_replaying", True)  # a trial needs real values
    return recorded


PLANNED_LOOKS = 12 // loop.STEPS_BETWEEN_LOOKS["cuda"]


@pytest.mark.parametrize("name", MODELS)
def test_a_beam_search_waits_only_to_see_what_has_ended(watch, graphs, name):
    assert waits_in_search(watch, name, NO_SPECIAL_TOKENS._replace(forced=[4], blank=(5,))) == PLANNED_LOOKS
    assert len(graphs) == (0 if name in ("language model", "gru") else 3)


def test_sampling_and_parsing_wait_only_to_see_what_has_ended(watch, graphs):
    assert waits_in_search(watch, "paper", sample=True, top_p=0.9, seed=1) == PLANNED_LOOKS
    assert waits_in_search(watch, "paper", tree_rules(9, 1)) == PLANNED_LOOKS


def test_the_watch_sees_waits_and_mismatches(watch):
    on_gpu = torch.ones(3).to(DEVICE)
    assert watch.waits == ["a blocking copy"]
    with pytest.raises(RuntimeError, match="both the CPU and the GPU"):
        on_gpu[torch.tensor([0, 1])]
    with pytest.raises(RuntimeError, match="_local_scalar_dense"):
        on_gpu.sum().item()
