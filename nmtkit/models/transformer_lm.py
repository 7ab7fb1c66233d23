"""A decoder-only Transformer: masked self-attention over the target, with no source."""

from torch import Tensor, nn

from nmtkit.models import layers
from nmtkit.models.base import Model
from nmtkit.nn.cache import BeamHistory, KeyValueCache
from nmtkit.nn.packed import Packed
from nmtkit.store.specs import LanguageModelSpec
from nmtkit.vocab import Sizes


class LanguageModel(Model):
    reads_source = False

    def __init__(self, spec: LanguageModelSpec, sizes: Sizes) -> None:
        super().__init__()
        self.spec = spec
        self.embedding = nn.Embedding(sizes.target, spec.d_model)
        self.positions = layers.learned_positions(spec)
        self.decoder_position_bias = layers.position_bias(spec)
        self.add_positions = layers.PositionalEmbedding(spec, spec.d_model**0.5 if spec.tie_embeddings else 1)
        self.decoder = nn.ModuleList(
            layers.SelfAttentionLayer(spec, self.decoder_position_bias, causal=True)
            for _ in range(spec.decoder_layers)
        )
        self.decoder_norm = layers.final_norm(spec)
        self.output = None if spec.tie_embeddings else nn.Embedding(sizes.target, spec.d_model)
        layers.initialize(self)
        if self.output:
            nn.init.normal_(self.embedding.weight)

    @property
    def output_weight(self) -> Tensor:
        return (self.output or self.embedding).weight

    def embeddings(self) -> tuple[Tensor | None, Tensor]:
        return None, self.embedding.weight

    def limit(self, length: int) -> int:
        return self.spec.limit(length)

    def forward(self, source: Packed, target: Packed) -> Tensor:
        layout = target.layout
        x = self.add_positions(self.embedding(target.tokens), self.positions, layout.positions, layout.width)
        for layer in self.decoder:
            x = layer(x, layout)
        hidden: Tensor = self.decoder_norm(x)
        return hidden

    def start(self, source: Packed) -> "LanguageModelStepper":
        return LanguageModelStepper(self)


class LanguageModelStepper:
    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._history = BeamHistory(model.spec.attention_window)
        self._caches = [KeyValueCache(self._history) for _ in model.decoder]

    def step(self, tokens: Tensor) -> Tensor:
        model = self._model
        position = self._history.steps
        self._history.advance(tokens)
        x = model.add_positions(model.embedding(tokens.flatten()), model.positions, position, position + 1)
        for layer, cache in zip(model.decoder, self._caches, strict=True):
            x = layer(x, cache)
        return model.log_probs(model.decoder_norm(x)).view(*tokens.shape, -1)

    def reorder(self, parents: Tensor) -> None:
        self._history.reorder(parents)

    def keep(self, sentences: Tensor) -> None:
        self._history.keep(sentences)
        for cache in self._caches:
            cache.keep(sentences)
