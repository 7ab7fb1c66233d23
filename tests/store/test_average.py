import dataclasses
from pathlib import Path

import torch
from helpers import assert_same_weights, nmtkit, weights

from nmtkit.store.directions import Directions
from nmtkit.store.model import LoadedModel
from nmtkit.vocab import KINDS, Vocabulary


def test_the_last_of_a_run_or_those_named(undisturbed):
    named = [undisturbed / f"checkpoints/step-{step}" for step in (10, 15, 20)]
    nmtkit("average-checkpoints", undisturbed, "--last", 3, "--out", "last").ok()
    nmtkit("average-checkpoints", *named, "--out", "named").ok()
    assert_same_weights("last", "named")
    for name, weight in weights("last").items():
        torch.testing.assert_close(weight, torch.stack([weights(folder)[name] for folder in named]).mean(0))
    assert nmtkit("translate", "--model", "last", stdin="Hund\n").ok().out.strip()
    nmtkit("average-checkpoints", undisturbed, "--last", 5, "--out", "more").refused("only 4")


def test_a_model_averaged_with_itself_is_unchanged(undisturbed):
    nmtkit("average-checkpoints", *[undisturbed / "model"] * 7, "--out", "same").ok()
    assert_same_weights("same", undisturbed / "model")


def test_other_vocabularies_languages_and_architectures_are_refused(undisturbed, trained, pairs):
    model = LoadedModel.load(undisturbed / "model")
    other = KINDS["bpe"].learn(
        [line.upper() for pair in pairs[0] for line in pair], len(model.target_subwords)
    )
    assert len(other) == len(model.target_subwords)
    dataclasses.replace(model, vocabulary=Vocabulary({"": other})).save(Path("vocabularies"))
    dataclasses.replace(model, directions=Directions.only("en", "de", model.direction.template)).save(
        Path("languages")
    )
    for folder, cause in (
        ("vocabularies", "vocabularies differ"),
        ("languages", "languages differ"),
        (trained / "model", "d_model"),
    ):
        nmtkit("average-checkpoints", undisturbed / "model", folder, "--out", "out").refused(cause)
    assert not Path("out").exists()


def test_a_run_or_a_checkpoint_is_never_overwritten(undisturbed):
    nmtkit("average-checkpoints", undisturbed, "--out", undisturbed).refused("left alone")
    nmtkit("average-checkpoints", undisturbed, "--out", undisturbed / "checkpoints/step-20").refused(
        "optimizer"
    )
