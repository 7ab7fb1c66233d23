"""Choosing the precision that a model translates in by default: int8, unless that changes its predictions."""

import dataclasses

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


def disagreement(model: LoadedModel) -> float | None:
    """How far int8 is from fp32 in the log-probability of its own translations, for each token.

    It is None for a model that the C engine cannot run.
    """
    fast = engine_backend([model], int8=True, shortlisted=True)
    exact = engine_backend([model])
    if not (fast and exact):
        return None
    template = model.directions.example.template
    special_tokens = max(len(template.encoder_input([])), len(template.target_prefix))
    longest = fast.limit(_LONGEST + special_tokens) - special_tokens
    if longest < 1:
        return None
    rules = Rules(longest, (*model.target_subwords.banned, *model.banned), model.target_subwords.blank)
    sources = model.source_subwords.encode(_SENTENCES)
    searches = [Request(ids[:longest], template, rules, DecodeOptions(beam=1)) for ids in sources]
    try:
        found = [best for (best,) in Decoder([model], fast).decode(searches)]
        forced = [
            search._replace(rules=Rules(len(best.tokens), forced=best.tokens))
            for search, best in zip(searches, found, strict=True)
        ]
        scored = [best for (best,) in Decoder([model], exact).decode(forced)]
    except NmtkitError:  # its scores are not finite
        return float("inf")
    gaps = (abs(ours.log_prob - wanted.log_prob) for ours, wanted in zip(found, scored, strict=True))
    return sum(gaps) / sum(len(best.tokens) + 1 for best in found)


def with_fastest_precision(model: LoadedModel) -> LoadedModel:
    gap = disagreement(model)
    if gap is None:
        return model
    if gap <= _TOLERANCE:
        return dataclasses.replace(model, precision="int8")
    logger.info(f"In int8 this model's scores move by {gap:.2f} nats a token, so it translates in fp32.")
    return dataclasses.replace(model, precision="fp32")
