"""The recurrent baseline: a bidirectional GRU encodes, and a GRU decodes with or without attention.

The context never feeds back into the decoder's state, so in training each GRU runs over whole sentences.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from nmtkit.models.base import Model
from nmtkit.nn.attention import Memory
from nmtkit.nn.ops.dropout import dropout
from nmtkit.nn.packed import Grid, Layout, Packed
from nmtkit.store.specs import GruSpec
from nmtkit.vocab import Sizes


def _pad(x: Tensor, layout: Grid) -> Tensor:
    """[tokens, d] to [1, sentences, width, d]."""
    return layout.pad(x[:, None])


def _run(gru: nn.GRU, x: Tensor, layout: Layout, state: Tensor | None = None) -> Tensor:
    """The state after each token. Padding comes last, so it reaches no real token's state."""
    # Under any autocast cuDNN would work in fp16, even in a bf16 run, which has no loss scaling.
    with torch.autocast("cuda", enabled=False):
        states, _ = gru(_pad(x, layout)[0], None if state is None else state.to(x.dtype))
    return layout.unpad(states[None])


class Gru(Model):
    parts: ClassVar[Mapping[str, Sequence[str]]] = {
        "embeddings": ("embedding", "source_embedding"),
        "encoder": ("rightwards", "leftwards", "bridge"),
        "decoder": ("decoder", "query", "key", "readout"),
    }

    def __init__(self, spec: GruSpec, sizes: Sizes) -> None:
        super().__init__()
        self.spec = spec
        d_model = spec.d_model
        d_hidden = spec.d_hidden
        self.embedding = nn.Embedding(sizes.target, d_model)  # for target, output and a joint source
        self.source_embedding = nn.Embedding(sizes.source, d_model) if sizes.source else None
        self.rightwards = nn.GRU(d_model, d_hidden // 2, batch_first=True)
        self.leftwards = nn.GRU(d_model, d_hidden // 2, batch_first=True)
        self.bridge = nn.Linear(d_hidden, d_hidden)
        self.decoder = nn.GRU(d_model, d_hidden, batch_first=True)
        if spec.attention == "dot":
            self.query = nn.Linear(d_hidden, d_model, bias=False)
            self.key = nn.Linear(d_hidden, d_model, bias=False)
        self.readout = nn.Linear(d_hidden * (1 if spec.attention == "none" else 2), d_model)
        for embedding in filter(None, (self.embedding, self.source_embedding)):
            nn.init.normal_(embedding.weight, std=d_model**-0.5)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        return self.source_embedding.weight if self.source_embedding else None, self.embedding.weight

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.spec.dropout if self.training else 0)

    def embed(self, embedding: nn.Embedding, tokens: Tensor) -> Tensor:
        return self._drop(embedding(tokens) * self.spec.d_model**0.5)

    def encode(self, source: Packed) -> tuple[Tensor, Memory | None]:
        """The decoder's first state, [sentences, d_hidden], and what it attends to."""
        layout = source.layout
        x = self.embed(self.source_embedding or self.embedding, source.tokens)
        lasts = layout.lengths.cumsum(0) - 1
        reverse = lasts[layout.slots // layout.width] - layout.positions  # reverses each sentence
        rightwards = _run(self.rightwards, x, layout)
        leftwards = _run(self.leftwards, x.index_select(0, reverse), layout)
        first = self.bridge(torch.cat([rightwards, leftwards], dim=1).index_select(0, lasts)).tanh()
        if self.spec.attention == "none":
            return first, None
        states = torch.cat([rightwards, leftwards.index_select(0, reverse)], dim=1)
        return first, Memory(_pad(self._project("key", states), layout), _pad(states, layout), layout.mask)

    def _project(self, role: str, states: Tensor) -> Tensor:
        """Project states to queries or keys. For `mean` attention they are zero, giving equal weights."""
        dot = self.spec.attention == "dot"
        return self.get_submodule(role)(states) if dot else states.new_zeros(len(states), 1)

    def predict(self, states: Tensor, layout: Grid, memory: Memory | None) -> Tensor:
        """Combine the decoder's states with their attention contexts, into the input of the output layer."""
        if memory is not None:
            context = layout.unpad(memory.read(_pad(self._project("query", states), layout)))
            states = torch.cat([states, context], dim=1)
        hidden: Tensor = self.readout(self._drop(states))
        return hidden

    def forward(self, source: Packed, target: Packed) -> Tensor:
        first, memory = self.encode(source)
        states = _run(self.decoder, self.embed(self.embedding, target.tokens), target.layout, first[None])
        return self.predict(states, target.layout, memory)

    def start(self, source: Packed) -> "GruStepper":
        return GruStepper(self, *self.encode(source))


class GruStepper:
    def __init__(self, model: Gru, first: Tensor, memory: Memory | None) -> None:
        self._model = model
        self._memory = memory
        self._states = first[:, None]  # [sentences, beams, d_hidden]

    def step(self, tokens: Tensor) -> Tensor:
        model = self._model
        x = model.embed(model.embedding, tokens.flatten())
        _, (states,) = model.decoder(x[:, None], self._states.flatten(0, 1)[None])
        self._states = states.view(*tokens.shape, -1)
        hidden = model.predict(states, Grid(*tokens.shape), self._memory)
        return model.log_probs(hidden).view(*tokens.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._states = self._states.take_along_dim(parents[:, :, None], dim=1)

    def keep(self, sentences: Tensor) -> None:
        self._states = self._states[sentences]
        self._memory = None if self._memory is None else self._memory.select(sentences)
