"""Choosing the precision that a model translates in by default: int8, unless that changes its predictions."""

import dataclasses
import math
from typing import NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import engine_backend
from nmtkit.errors import NmtkitError
from nmtkit.search.options import DecodeOptions
from nmtkit.search.request import Request
from nmtkit.search.rules import Rules
from nmtkit.store.model import LoadedModel
from nmtkit.system.log import logger

# The text is generated. A model for another source language copies much of it, which tests it as well.
_SENTENCES = (
    "The committee will publish its report on Thursday.",
    "Prices rose by 3.5 percent between 2016 and 2019.",
    "She asked whether the train to Lisbon had already left.",
    "Open the settings, and choose a longer password.",
    "Heavy rain closed two roads near the old harbour last night.",
    "Nobody in the village could remember a colder winter.",
    "The doctor said that he should rest for at least a week.",
    "Thank you very much, but we have no time today!",
)
_LONGEST = 40  # tokens of a source, and of an output
_TOLERANCE = 0.05  # nats for each token. docs/reference/speed.md has what some models reach
_MOST_CHANGED = 3  # of the sentences. Rounding may tip a near tie in any model


class Disagreement(NamedTuple):
    """How far the greedy translations in int8 are from fp32."""

    nats: float
    """The difference in their log-probability, for each token."""
    changed: int
    """The sentences that fp32 translates otherwise."""


def disagreement(model: LoadedModel) -> Disagreement | None:
    """It is None for a model that the C engine cannot run."""
    fast = engine_backend([model], int8=True, shortlisted=True)
    exact = engine_backend([model])
    if not (fast and exact):
        return None
    template = model.directions.example.template
    longest = fast.limit(_LONGEST + template.most_added) - template.most_added
    if longest < 1:
        return None
    rules = Rules(longest, (*model.target_subwords.banned, *model.banned), model.target_subwords.blank)
    sources = model.source_subwords.encode(_SENTENCES)
    searches = [Request(ids[:longest], template, rules, DecodeOptions(beam=1)) for ids in sources]
    in_fp32 = Decoder([model], exact)
    try:
        found = [best for (best,) in Decoder([model], fast).decode(searches)]
        forced = [
            search._replace(rules=Rules(len(best.tokens), forced=best.tokens))
            for search, best in zip(searches, found, strict=True)
        ]
        scored = [best for (best,) in in_fp32.decode(forced)]
        plain = [best for (best,) in in_fp32.decode(searches)]
    except NmtkitError:  # its scores are not finite
        return Disagreement(math.inf, len(searches))
    gaps = (abs(ours.log_prob - wanted.log_prob) for ours, wanted in zip(found, scored, strict=True))
    changed = sum(ours.tokens != wanted.tokens for ours, wanted in zip(found, plain, strict=True))
    return Disagreement(sum(gaps) / sum(len(best.tokens) + 1 for best in found), changed)


def with_fastest_precision(model: LoadedModel) -> LoadedModel:
    found = disagreement(model)
    if found is None:
        return model
    if found.nats <= _TOLERANCE and found.changed <= _MOST_CHANGED:
        return dataclasses.replace(model, precision="int8")
    logger.info(
        f"The model translates in fp32. int8 would change {found.changed} of {len(_SENTENCES)} sentences, "
        f"and their scores by {found.nats:.2f} a token."
    )
    return dataclasses.replace(model, precision="fp32")
