"""Both directions, back-translation, the tuned length penalty, and the precision that a run chooses."""

import itertools
import shutil
from pathlib import Path

import pytest
import torch
from helpers import assert_same_weights, manifest, nmtkit, saved_steps, weights, write_pairs

from nmtkit.data.dataset.mixture import Mixture
from nmtkit.data.dataset.plan import Position
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.errors import InputError, Stopped
from nmtkit.recipe.loading import load_recipe
from nmtkit.store.model import LoadedModel
from nmtkit.training import back_translation, precision
from nmtkit.training.batches import TrainingBatches
from nmtkit.training.distributed.placement import Placement
from nmtkit.training.distributed.world import World
from nmtkit.training.learner import Learner
from nmtkit.training.validation.length_penalty import best_penalty
from nmtkit.training.validation.validator import Validation, Validator
from nmtkit.vocab import PLAIN_TEMPLATE
from nmtkit.vocab.base import BOS

CPU = torch.device("cpu")


def sentences(packed):
    return [tuple(part.tolist()) for part in packed.tokens.tensor_split(packed.layout.starts[1:-1].long())]


def epochs_of(recipe, data, count):
    """For each epoch, its sources and targets as the model sees them, without BOS and EOS."""
    batches = TrainingBatches(data, recipe, World(Placement(), CPU))
    updates = batches.updates(Position(), 10**6, [PLAIN_TEMPLATE])
    for _ in range(count):
        pairs = []
        for update in updates:
            (batch,) = update.batches
            assert update.tokens == len(batch.labels)
            both = zip(sentences(batch.source), sentences(batch.target), strict=True)
            pairs += [(source[:-1], target[1:]) for source, target in both]
            if not update.following.update:
                break
        yield sorted(pairs)


def test_two_epochs_in_both_directions_have_each_pair_once_each_way(recipe, data):
    (plain,) = epochs_of(load_recipe(recipe), Mixture(data), 1)
    first, second, third = epochs_of(load_recipe(recipe, ["train.both_directions=2"]), Mixture(data), 3)
    assert sorted(first + second) == sorted(plain + [pair[::-1] for pair in plain])
    assert len(set(first) & set(plain)) == pytest.approx(len(plain) / 2, abs=2)
    assert third == plain


def test_the_new_keys_resume_exactly(recipe):
    keys = "train.both_directions=1", "train.consistency=1", "train.sampled_gradient=true"
    command = "train", recipe, *keys, "train.precision=int16", "train.batch_tokens=2000", "train.max_steps=12"
    assert "int16" in nmtkit(*command, "--out", "whole").ok().err
    shutil.copytree("whole", "resumed")
    for step in saved_steps("resumed")[1:]:
        shutil.rmtree(f"resumed/checkpoints/step-{step}")
    assert "Resuming from step 5" in nmtkit(*command, "--out", "resumed").ok().err
    assert_same_weights("whole", "resumed")


@pytest.mark.parametrize("key", ["train.both_directions=1", "train.back_translate=text"])
def test_what_cannot_be_reversed_is_refused(recipe, trained, key):
    name = key.partition("=")[0].removeprefix("train.")
    nmtkit("train", recipe, key, "data.directions=[de-en,en-de]").refused(name, "one direction")
    nmtkit(
        "train", "adapt", key, f"train.init_from={trained}", f"data.path={recipe.parent / 'data'}"
    ).refused(name)


def test_both_directions_need_one_vocabulary(recipe, texts):
    own = (
        "data.path=null",
        f"data.train={texts / 'train'}",
        "data.hold_out=5",
        "data.source=de",
        "data.target=en",
    )
    keys = "data.separate_vocabularies=true", "data.vocab_size=400", "train.both_directions=1"
    nmtkit("train", recipe, *own, *keys).refused("both_directions", "one vocabulary")


class TestBackTranslation:
    @pytest.fixture
    def train(self, recipe, pairs):
        write_pairs("real", pairs[0][:200])
        write_pairs("valid", pairs[1])
        lines = [english for _, english in pairs[0][200:600] + pairs[1]]
        Path("text.en").write_text("\n".join(lines))
        data = "data.path=null", "data.train=real", "data.valid=valid", "data.source=de", "data.target=en"
        keys = *data, "data.vocab_size=500", "train.back_translate=text.en", "train.valid_every=20"
        return lambda *more, out="run": nmtkit("train", recipe, *keys, *more, "--out", out)

    def test_the_pairs_are_tagged_and_leave_out_the_validation_set(self, train, pairs):
        train().ok()
        reverse = LoadedModel.load(Path("run/back-translation/reverse/model"))
        assert reverse.direction[:2] == ("en", "de")
        assert manifest("run/back-translation/data")["pairs"]["train"]["read"] == 400
        data = Mixture(Path("run/data"))
        data.synthetic = PreparedData(Path("run/back-translation/data"))
        (epoch,) = epochs_of(load_recipe(Path("run/recipe.yaml")), data, 1)
        decode = data.vocabulary["en"].decode
        tagged = {decode(target) for source, target in epoch if source[0] == BOS}
        real = {decode(target) for source, target in epoch if source[0] != BOS}
        assert len(tagged) > 200 and tagged <= {english for _, english in pairs[0][200:600]}
        assert real == {english for _, english in pairs[0][:200]}
        assert LoadedModel.load(Path("run/model")).direction.template == PLAIN_TEMPLATE

    def test_the_model_starts_from_the_reverse_one(self, train):
        train("train.lr=1e-12").ok()
        torch.testing.assert_close(weights("run/model"), weights("run/back-translation/reverse/model"))

    def test_a_stop_at_any_stage_changes_nothing(self, train, monkeypatch):
        train(out="whole").ok()

        def stop_once(owner, name, call):
            original = getattr(owner, name)
            calls = itertools.count(1)

            def stopping(*arguments, **keywords):
                if next(calls) == call:
                    raise Stopped("Stopped")
                return original(*arguments, **keywords)

            with monkeypatch.context() as patch:
                patch.setattr(owner, name, stopping)
                assert train().status == 75

        stop_once(Learner, "update", 8)  # in the reverse model's training
        stop_once(back_translation, "translate_texts", 2)
        stop_once(back_translation, "prepare_texts", 1)
        stop_once(Learner, "update", 2)  # before the first checkpoint
        stop_once(Learner, "update", 8)
        assert "Resuming from step 5" in train().ok().err
        assert_same_weights("whole", "run")

    def test_the_text_may_go_but_not_change(self, train):
        train().ok()
        with Path("text.en").open("a") as file:
            file.write("\nOne more line.")
        train("train.max_steps=22").refused("another text")
        Path("text.en").unlink()
        assert "is gone" in train("train.max_steps=22").ok().err
        train(out="new").refused("text.en")

    def test_auto_shares_the_time_among_the_stages(self, train):
        data = "data.train=real", "data.source=de", "data.target=en", "search.max_extra_tokens=2"
        command = "train", "auto", *data, "train.back_translate=text.en", "train.minutes=0.03"
        assert "reverse model has translated" in nmtkit(*command).ok().err
        assert "already finished" in nmtkit(*command).ok().err


@pytest.mark.parametrize(("peak", "wanted"), [(0, 0.6), (1.05, 1.0), (1.5, 1.4), (2.1, 2.0), (9, 2.8)])
def test_the_search_for_a_length_penalty_climbs_to_the_best(peak, wanted):
    assert best_penalty(lambda penalty: -abs(penalty - peak), 1.4) == wanted


def test_the_tuned_length_penalty_is_stored_with_the_model(recipe, monkeypatch):
    def validate(validator, *_):
        search = validator._search
        return Validation({"perplexity": 9, "bleu": search.beam * 5 - abs(search.length_penalty - 2)}, [])

    monkeypatch.setattr(Validator, "__call__", validate)
    log = (
        nmtkit("train", recipe, "train.tune_length_penalty=true", "train.valid_beam=1", "--out", "run")
        .ok()
        .err
    )
    assert LoadedModel.load(Path("run/model")).search.length_penalty == 2
    assert "length penalty of 2: validation BLEU 20.00" in log


@pytest.mark.parametrize(
    ("has_bf16", "is_amd", "d_model", "wanted"),
    [
        (True, True, 128, "bfloat16"),
        (False, True, 128, "int16"),
        (False, False, 128, "float32"),
        (True, True, 32, "float32"),
    ],
)
def test_auto_is_the_fastest_precision_of_the_processor(monkeypatch, has_bf16, is_amd, d_model, wanted):
    monkeypatch.setattr(precision, "cpu_has_bf16", lambda: has_bf16)
    monkeypatch.setattr(precision, "made_by_amd", lambda: is_amd)
    monkeypatch.setattr(precision, "chosen_instruction_set", lambda _: type("Set", (), {"name": "avx2"}))
    monkeypatch.setattr(precision, "load_library", lambda _: True)
    assert str(precision.choose_precision("auto", CPU, d_model)) == wanted
    assert str(precision.choose_precision("fp32", CPU, d_model)) == "float32"


def test_int16_without_the_kernels_is_refused(monkeypatch):
    monkeypatch.setenv("NMTKIT_NATIVE", "0")
    with pytest.raises(InputError, match="compiled kernels"):
        precision.choose_precision("int16", CPU)
