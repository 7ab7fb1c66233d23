"""A search whose steps are replayed, against the plain one.

A list of the step's operations stands in for a graph. It too fixes every shape, address and Python number.
"""

import dataclasses

import pytest
import torch
from fake_cuda import record_operations
from helpers import NO_SPECIAL_TOKENS, requests_for

from nmtkit.models import backend
from nmtkit.models.backend import TorchBackend
from nmtkit.models.registry import ModelConfig
from nmtkit.models.search import loop
from nmtkit.store.model import LoadedModel
from nmtkit.vocab import Sizes
from nmtkit.vocab.base import EOS

SOURCES = [list(range(3, 4 + length)) for length in range(8)]
MAX_LENGTHS = [4, 5, 9, 14, 14, 40, 45, 70]


def build(end_bias=-9, seed=0, **options):
    torch.manual_seed(seed)
    small = {
        "encoder_layers": 1,
        "decoder_layers": 1,
        "d_model": 16,
        "d_ff": 8,
        "heads": 2,
        "output_bias": True,
    }
    model = ModelConfig.parse(small | options).build(Sizes(30)).eval()
    model.bias.data[EOS] = end_bias
    return model


@pytest.fixture
def recordings_in_both_ways(monkeypatch):
    """Checks that both ways find the same, and returns how often the step was recorded."""

    def compare(models, requests):
        plain = TorchBackend(models).decode(requests)
        recorded = []

        def record(step):
            recorded.append(step)
            return record_operations(step)

        monkeypatch.setattr(backend, "graph_recorder", lambda device: record)
        monkeypatch.setattr(TorchBackend, "_has_tried_replaying", True)
        monkeypatch.setitem(loop.STEPS_BETWEEN_LOOKS, "cpu", loop.STEPS_BETWEEN_LOOKS["cuda"])
        for found, wanted in zip(TorchBackend(models).decode(requests), plain, strict=True):
            assert wanted
            assert [(one.tokens, one.finish_reason) for one in found] == [
                (one.tokens, one.finish_reason) for one in wanted
            ]
            assert [one.score for one in found] == pytest.approx([one.score for one in wanted], abs=1e-3)
        return len(recorded)

    return compare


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
def test_replayed_steps_are_the_plain_ones_and_seldom_recorded(recordings_in_both_ways, positions, window):
    model = build(positions=positions, attention_window=window)
    requests = requests_for(SOURCES, MAX_LENGTHS, beam=3, length_penalty=2)
    # At the start, twice when the cache is full, and when most sentences have ended.
    assert recordings_in_both_ways([model], requests) == 4


@pytest.mark.parametrize("end_bias", [-1, 1])
@pytest.mark.parametrize(
    "options",
    [
        {"beam": 1},
        {"beam": 4, "n_best": 3},
        {"beam": 4, "beam_margin": 1.0},
        {"sample": True, "top_k": 20, "seed": 1},
    ],
    ids=str,
)
def test_an_ensemble_with_a_prefix_follows_the_same_rules(recordings_in_both_ways, end_bias, options):
    rules = NO_SPECIAL_TOKENS._replace(forced=[7, 0, 9], blank=(4, 5))
    requests = [
        request._replace(template=request.template._replace(target_prefix=(1, 6)))
        for request in requests_for(SOURCES, MAX_LENGTHS, rules, **options)
    ]
    assert recordings_in_both_ways([build(end_bias, seed) for seed in (0, 1)], requests)


def failing_capture(step):
    step()
    raise RuntimeError("operation failed due to a previous error during capture")


def replay_that_does_nothing(step):
    step()
    return lambda: None


@pytest.mark.parametrize(
    ("record", "cause"),
    [(record_operations, None), (failing_capture, "during capture"), (replay_that_does_nothing, "a trial")],
)
def test_graphs_are_tried_once_and_dropped_if_they_fail_or_disagree(monkeypatch, record, cause):
    model = build()
    requests = requests_for(SOURCES, MAX_LENGTHS, beam=3)
    wanted = [found[0].tokens for found in TorchBackend([model]).decode(requests)]
    events = []
    monkeypatch.setattr(backend, "graph_recorder", lambda device: record)
    monkeypatch.setattr(backend.logger, "warning", events.append)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: events.append("emptied"))
    replaying = TorchBackend([model])
    for _ in range(2):
        assert [found[0].tokens for found in replaying.decode(requests)] == wanted
    assert events[0] == "emptied"
    assert [cause in event for event in events if event != "emptied"] == ([True] if cause else [])


def test_t5_is_never_put_in_fp16_unless_that_is_asked_for(trained, monkeypatch):
    monkeypatch.setattr(backend, "choose_dtype", lambda *_: torch.float16)  # as on a T4 or a V100
    monkeypatch.setattr(backend, "build_module", lambda _: build())
    paper = LoadedModel.load(trained / "model")
    t5 = dataclasses.replace(paper, architecture={"positions": "bucketed"})
    cases = [(t5, "auto"), (t5, "fp16"), (paper, "auto")]
    halves = [TorchBackend.load([model], torch.device("cpu"), name).half_precision for model, name in cases]
    assert halves == [False, True, True]
