"""The training rate of an architecture on one device, beside a plain loop over torch.nn.Transformer."""

import itertools
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from nmtkit.data.dataset.plan import BatchPlan, micro_batches
from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.nn.positions import sinusoids
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.specs import TransformerSpec
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.precision import Precision
from nmtkit.training.setup.memory import find_micro_tokens
from nmtkit.vocab import Sizes
from nmtkit.vocab.base import BOS, EOS, UNK

VOCABULARY = 37_000
LONGEST = 120
PAD = UNK

Update = list[tuple[list[int], list[int]]]


def random_updates(count: int, batch_tokens: int) -> list[Update]:
    """Random tokens in sentences of about WMT's lengths, batched as training would."""
    rng = np.random.default_rng(0)
    sources = rng.lognormal(3.2, 0.55, 500_000)
    lengths = (
        np.stack([sources, sources * rng.lognormal(0, 0.15, len(sources))]).clip(1, LONGEST).astype(np.uint16)
    )
    epoch = BatchPlan(*lengths, batch_tokens=batch_tokens, seed=1, corpora=[(len(sources), 1)]).epoch(0)

    def sentence(length: int) -> list[int]:
        return rng.integers(EOS + 1, VOCABULARY, length).tolist()

    return [
        [(sentence(one), sentence(other)) for one, other in lengths.T[epoch[number]]]
        for number in range(count)
    ]


def _split(update: Update, micro_tokens: int) -> list[Update]:
    return [
        update[part] for part in micro_batches([max(map(len, pair)) + 1 for pair in update], micro_tokens)
    ]


def _tokens(update: Update, side: int = 1) -> int:
    return sum(len(pair[side]) + 1 for pair in update)


def _seconds(work: Sequence[Callable[[], object]], device: torch.device) -> float:
    """The time of a second pass. The first lets the allocator and the kernels meet every shape."""
    for _ in range(2):
        start = time.perf_counter()
        for item in work:
            item()
        if device.type == "cuda":
            torch.cuda.synchronize()
    return time.perf_counter() - start


def peak_flops(device: torch.device, dtype: torch.dtype) -> float:
    """The device's measured rate on one large matrix product."""
    size = 8192 if device.type == "cuda" else 1024
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    return 20 * 2 * size**3 / _seconds([lambda: matrix @ matrix] * 20, device)


def _useful_flops(config: TransformerSpec, updates: list[Update]) -> float:
    """Six FLOPs for each weight and unpadded token. The matmuls of attention scores are left out."""
    square = config.d_model**2
    feed = 2 * config.d_model * config.d_ff
    source = config.encoder_layers * (4 * square + feed) + config.decoder_layers * 2 * square
    target = config.decoder_layers * (6 * square + feed) + VOCABULARY * config.d_model
    return sum(6 * (source * _tokens(update, 0) + target * _tokens(update, 1)) for update in updates)


def _time_ours(
    spec: ModelConfig, updates: list[Update], world: World, dtype: torch.dtype
) -> tuple[float, int]:
    settings = TrainSettings(batch_tokens=max(map(_tokens, updates)), compile="auto")
    model = spec.build(Sizes(VOCABULARY)).to(world.device)
    learner = Learner(model, Schedule(settings, model.output_weight.shape[1], 1000), Precision(dtype), world)
    micro_tokens = find_micro_tokens(learner, settings, (LONGEST, LONGEST), world)

    def step(update: Update) -> Callable[[], object]:
        batches = [Batch.of(*zip(*part, strict=True)) for part in _split(update, micro_tokens)]
        if world.device.type == "cuda":
            batches = [batch.apply(torch.Tensor.pin_memory) for batch in batches]
        tokens = _tokens(update)
        return lambda: learner.update(batches, tokens, 1)

    return _seconds(list(map(step, updates)), world.device), micro_tokens


def _time_plain(
    config: TransformerSpec,
    updates: list[Update],
    micro_tokens: int,
    device: torch.device,
    dtype: torch.dtype,
) -> float:
    d_model = config.d_model
    layers = config.encoder_layers, config.decoder_layers
    body = nn.Transformer(d_model, config.heads, *layers, config.d_ff, config.dropout, batch_first=True).to(
        device
    )
    for layer in itertools.chain(
        body.encoder.layers, body.decoder.layers
    ):  # the paper has no dropout in these
        layer.dropout = nn.Identity()
        layer.self_attn.dropout = getattr(layer, "multihead_attn", layer.self_attn).dropout = 0.0
    embedding = nn.Embedding(VOCABULARY, d_model, device=device)
    nn.init.normal_(embedding.weight, std=d_model**-0.5)
    optimizer = torch.optim.Adam([*body.parameters(), embedding.weight], 1e-5, fused=True)
    scaler = torch.amp.GradScaler(device.type, enabled=dtype == torch.float16)

    def pad(sentences: list[list[int]]) -> torch.Tensor:
        return nn.utils.rnn.pad_sequence(list(map(torch.tensor, sentences)), True, PAD).to(device)

    def embed(ids: torch.Tensor) -> torch.Tensor:
        return F.dropout(
            embedding(ids) * d_model**0.5 + sinusoids(LONGEST, d_model, device)[: ids.shape[1]],
            config.dropout,
        )

    def step(update: Update) -> Callable[[], object]:
        parts = [
            (pad([[*ids, EOS] for ids, _ in part]), pad([[BOS, *ids, EOS] for _, ids in part]))
            for part in _split(update, micro_tokens)
        ]
        tokens = _tokens(update)

        def run() -> None:
            optimizer.zero_grad()
            for source, target in parts:
                causal = nn.Transformer.generate_square_subsequent_mask(target.shape[1] - 1, device)
                masks = dict.fromkeys(("src_key_padding_mask", "memory_key_padding_mask"), source == PAD)
                with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
                    hidden = body(
                        embed(source), embed(target[:, :-1]), tgt_mask=causal, tgt_is_causal=True, **masks
                    )
                    logits = F.linear(hidden, embedding.weight).flatten(0, 1)
                    labels = target[:, 1:].flatten()
                    loss = F.cross_entropy(
                        logits, labels, ignore_index=PAD, label_smoothing=0.1, reduction="sum"
                    )
                scaler.scale(loss / tokens).backward()
            scaler.step(optimizer)
            scaler.update()

        return run

    return _seconds(list(map(step, updates)), device)


def compare(arch: str, updates: list[Update], world: World, dtype: torch.dtype, peak: float) -> str:
    spec = ModelConfig.parse({"arch": arch})
    ours, micro_tokens = _time_ours(spec, updates, world, dtype)
    plain = None
    while plain is None:
        torch.cuda.empty_cache()
        try:
            plain = _time_plain(spec.spec, updates, micro_tokens, world.device, dtype)
        except torch.OutOfMemoryError:  # it holds all the logits at once
            if micro_tokens <= LONGEST:
                raise
            micro_tokens //= 2
    tokens = sum(map(_tokens, updates))
    flops = _useful_flops(spec.spec, updates)
    rates = (
        f"{tokens / seconds:,.0f} tokens/s ({flops / seconds / peak:.0%} of peak)"
        for seconds in (ours, plain)
    )
    return "nmtkit {}, torch.nn.Transformer {}".format(*rates)
