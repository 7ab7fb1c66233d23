"""An architecture from outside the package: each word follows from the one before and the source's mean."""

import torch
from torch import nn

from nmtkit.models.base import Model
from nmtkit.models.registry import Architecture
from nmtkit.settings import Settings


class BagConfig(Settings):
    size: int = 8


class Bag(Model):
    def __init__(self, config, sizes):
        super().__init__()
        self.source = nn.EmbeddingBag(sizes.source or sizes.target, config.size)
        self.target = nn.Embedding(sizes.target, config.size)
        self.output = nn.Linear(config.size, sizes.target, bias=False)

    @property
    def output_weight(self):
        return self.output.weight

    def means(self, source):
        lengths = source.layout.lengths
        return self.source(source.tokens, lengths.cumsum(0) - lengths)

    def forward(self, source, target):
        return self.target(target.tokens) + torch.repeat_interleave(
            self.means(source), target.layout.lengths, 0
        )

    def start(self, source):
        return BagStepper(self, self.means(source))


class BagStepper:
    def __init__(self, model, means):
        self.model, self.means = model, means

    def step(self, tokens):
        return self.model.output(self.model.target(tokens) + self.means[:, None]).log_softmax(2)

    def reorder(self, parents):
        pass

    def keep(self, sentences):
        self.means = self.means[sentences]


BAG = Architecture(BagConfig, Bag)
