"""A decoder-only Transformer: masked self-attention over the target, with no source."""

import math

from pydantic import Field
from torch import Tensor, nn

from nmtkit.models import layers
from nmtkit.models.base import Model
from nmtkit.nn.cache import Ancestry, KeyValueCache
from nmtkit.nn.packed import Packed
from nmtkit.vocab import Sizes


class LanguageModelConfig(layers.LayerConfig):
    d_ff: int = Field(2048, ge=0, description="The inner size of the feed-forward layers. 0 leaves them out.")
    max_positions: int = Field(1024, gt=1, description="For `learned` positions: the length of the table.")
    tie_embeddings: bool = Field(
        True, description="Let one matrix serve input and output. Only then is it scaled by sqrt(d_model)."
    )

    @property
    def head_size(self) -> int:
        """Word vectors set d_model, so heads need not divide it. The size is then the next even number."""
        size, rest = divmod(self.d_model, self.heads)
        return 2 * math.ceil((size + 1) / 2) if rest else size


class LanguageModel(Model):
    reads_source = False

    def __init__(self, config: LanguageModelConfig, sizes: Sizes) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(sizes.target, config.d_model)
        self.positions = layers.learned_positions(config)
        self.place = layers.Placing(config, config.d_model**0.5 if config.tie_embeddings else 1)
        self.decoder = nn.ModuleList(
            layers.SelfAttentionLayer(config, causal=True) for _ in range(config.decoder_layers)
        )
        self.decoder_norm = layers.final_norm(config)
        self.output = None if config.tie_embeddings else nn.Embedding(sizes.target, config.d_model)
        layers.initialize(self)
        if self.output:
            nn.init.normal_(self.embedding.weight)

    @property
    def output_weight(self) -> Tensor:
        return (self.output or self.embedding).weight

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        return None, self.embedding.weight

    def limit(self, length: int) -> int:
        return self.config.limit(length)

    def forward(self, source: Packed, target: Packed) -> Tensor:
        layout = target.layout
        x = self.place(self.embedding(target.tokens), self.positions, layout.positions, layout.width)
        for layer in self.decoder:
            x = layer(x, layout)
        hidden: Tensor = self.decoder_norm(x)
        return hidden

    def start(self, source: Packed) -> "LanguageModelStepper":
        return LanguageModelStepper(self)


class LanguageModelStepper:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._ancestry = Ancestry(model.config.attention_window)
        self._caches = [KeyValueCache(self._ancestry) for _ in model.decoder]

    def step(self, tokens: Tensor) -> Tensor:
        model, position = self._model, self._ancestry.steps
        self._ancestry.advance(tokens)
        x = model.place(model.embedding(tokens.flatten()), model.positions, position, position + 1)
        for layer, cache in zip(model.decoder, self._caches, strict=True):
            x = layer(x, cache)
        return model.log_probs(model.decoder_norm(x)).view(*tokens.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._ancestry.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._ancestry.keep(sentences)
        for cache in self._caches:
            cache.keep(sentences)
