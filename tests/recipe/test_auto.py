"""`train.auto`, `train.minutes`, and what a run says of its length and size."""

import dataclasses
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import assert_same_weights, manifest, metrics, nmtkit, saved_steps, write_pairs
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.data.dataset.subword_dropout import SubwordDropout
from nmtkit.recipe import auto
from nmtkit.recipe.loading import WrittenRecipe, find_recipe
from nmtkit.recipe.schema import TrainSettings
from nmtkit.recipe.text_size import TextSize
from nmtkit.store.model import LoadedModel
from nmtkit.training import pace
from nmtkit.training.optim.schedule import Schedule
from nmtkit.training.run.resolution import first_recipe
from nmtkit.training.state import State

OWN = "data.train=text", "data.source=de", "data.target=en"
LAPTOP = 9e10
GPU = 2e14


def chosen(pairs, flops, *overrides, alphabet=100):
    written = WrittenRecipe(find_recipe("auto"), [*OWN, *overrides])
    text = TextSize(pairs, pairs, 70 * pairs, Counter(map(chr, range(alphabet))))
    choices = auto.choose_for_new_model(first_recipe(written), written.flat(), text, flops)
    return written.load(auto.choose_before_measuring(written.flat()) | choices).flat()


@given(st.integers(2, 2_000_000), st.floats(1e9, 1e16), st.floats(0.01, 1e4))
def test_more_time_never_gives_a_smaller_model(pairs, flops, minutes):
    short, long = (chosen(pairs, flops, f"train.minutes={minutes * factor}") for factor in (1, 10))
    assert short["model.d_model"] <= long["model.d_model"]
    assert 0 < short["data.hold_out_sample"] < pairs


def test_the_model_follows_the_data_and_the_device():
    assert chosen(2_000_000, GPU, "train.minutes=60")["model.d_model"] >= 512
    assert chosen(2_000_000, LAPTOP, "train.minutes=5")["model.dropout"] == 0
    few = chosen(3000, GPU, "train.minutes=60")
    assert few["model.d_model"] <= 96 and few["model.dropout"] == 0.3 and few["train.epochs"]
    assert chosen(3000, LAPTOP, alphabet=4000)["data.vocab_size"] > 5000


def test_only_many_epochs_begin_in_both_directions():
    assert chosen(3000, LAPTOP)["train.both_directions"] > 10
    assert not chosen(2_000_000, LAPTOP)["train.both_directions"]
    assert not chosen(3000, LAPTOP, "data.separate_vocabularies=true")["train.both_directions"]


def test_a_length_penalty_that_the_user_sets_is_not_tuned():
    assert chosen(3000, LAPTOP)["train.tune_length_penalty"]
    assert not chosen(3000, LAPTOP, "search.length_penalty=1")["train.tune_length_penalty"]


def test_a_frozen_encoder_leaves_time_for_more_tokens(trained):
    text = TextSize(10**7, 10**7, 10**9, Counter("abc"))
    encoder = {"encoder.0.weight": np.empty((4000, 4000))}
    base = dataclasses.replace(LoadedModel.load(trained / "model"), weights=encoder)
    batch_tokens = []
    for frozen in ("null", "[encoder, source_embedding]"):
        overrides = f"train.init_from={trained}", "train.minutes=10", f"train.freeze={frozen}"
        written = WrittenRecipe(find_recipe("adapt"), [*OWN, *overrides])
        choices = auto.choose_for_adapting(first_recipe(written), written.flat(), text, 1e12, base)
        batch_tokens.append(choices["train.batch_tokens"])
    # It does a third of the work, and a batch grows with the square root of the run's tokens.
    assert batch_tokens[1] / batch_tokens[0] == pytest.approx(3**0.5, rel=0.1)


def test_what_the_user_sets_is_kept():
    recipe = chosen(30_000, LAPTOP, "model.d_model=320", "data.vocab_size=900", "train.max_steps=50")
    assert (recipe["model.d_model"], recipe["model.heads"], recipe["model.d_ff"]) == (320, 5, 1280)
    assert (recipe["data.vocab_size"], recipe["train.minutes"], recipe["train.warmup_steps"]) == (
        900,
        None,
        5,
    )
    assert chosen(30_000, LAPTOP, "model.arch=gru")["model.d_hidden"] == 512


def test_auto_saves_an_ordinary_recipe_that_resumes_and_repeats(pairs):
    write_pairs("text", pairs[0][:300])
    command = "train", "auto", *OWN, "train.minutes=0.02", "train.save_every=5", "train.keep_checkpoints=999"
    command += "train.valid_every=999", "search.max_extra_tokens=2"
    log = nmtkit(*command).ok().err
    saved = yaml.safe_load(Path("runs/auto/recipe.yaml").read_text())
    assert f"model.d_model={saved['model']['d_model']} " in log
    assert not saved["train"]["auto"] and saved["train"]["minutes"] is None
    assert saved["train"]["max_steps"] == saved_steps("runs/auto")[-1]
    assert manifest("runs/auto/data")["pairs"]["valid"]["kept"] == saved["data"]["hold_out_sample"]
    assert "already finished" in nmtkit(*command).ok().err
    nmtkit(*command, "train.minutes=3").refused("train.max_steps")

    nmtkit("train", "runs/auto/recipe.yaml", "--out", "again").ok()
    assert_same_weights("again", "runs/auto")
    for step in saved_steps("again")[1:]:
        shutil.rmtree(f"runs/auto/checkpoints/step-{step}")
    nmtkit(*command).ok()
    assert_same_weights("again", "runs/auto")


@pytest.mark.parametrize("taken", [1, 2, 7, 100])
def test_a_run_is_never_shortened_so_much_that_past_rates_change(taken):
    settings = TrainSettings(schedule="hold-decay", warmup_steps=1, lr=1)
    fewest = Schedule(settings, 8, 10**6).fewest_steps(taken)
    assert Schedule(settings, 8, fewest).adam(taken) == pytest.approx(1)
    assert fewest == taken or Schedule(settings, 8, fewest - 1).adam(taken) < 1


def test_the_length_is_fixed_early_in_the_time_that_is_left_for_training(monkeypatch):
    """Back-translation takes half of the minutes before the first step."""
    monkeypatch.setattr(pace.time, "monotonic", lambda: 370)
    late = pace.Pace(TrainSettings(schedule="hold-decay"), 0, 0, 1, 1)
    for _ in range(70):
        late.add_step(1)
    assert late.must_fix_step_count(10)


def test_minutes_leave_time_for_validation(monkeypatch):
    monkeypatch.setattr(pace.time, "monotonic", lambda: 30)
    settings = TrainSettings(batch_tokens=1000, save_every=100)
    without, validating = (pace.Pace(settings, 0, tokens, beam=1, final_beam=4) for tokens in (0, 12_500))
    for seconds in (5, 0.5, 0.5):
        without.add_step(seconds)
        validating.add_step(seconds)
    assert without.steps_left(2) == 180
    assert validating.seconds_for(validating.steps_left(2)) == pytest.approx(90, abs=0.5)
    assert validating.steps_left(2) < 160


def test_a_run_says_how_long_it_takes_and_what_cuts_it_short(recipe, monkeypatch):
    monkeypatch.setattr(pace, "_SECONDS_BEFORE_FORECAST", 0)
    log = nmtkit("train", recipe, "train.epochs=50", "train.max_steps=2").ok().err
    assert log.count("the run will take about") == 1
    assert "of its 50 epochs" in log and "too large" not in log


def test_a_model_far_too_large_for_the_data_is_named(recipe):
    large = "model.d_model=512", "model.d_ff=2048", "train.max_steps=1", "train.batch_tokens=50"
    assert "far too large for the data" in nmtkit("train", recipe, *large).ok().err


def test_patience_can_ignore_tiny_gains():
    rows = [{"step": step, "bleu": 20 + step / 1000, "perplexity": 9} for step in range(4)]
    state = State("", validations=rows)
    assert not state.out_of_patience(TrainSettings(patience=2))
    assert state.out_of_patience(TrainSettings(patience=2, min_gain=0.1))


def test_subword_dropout_spells_the_same_text_in_more_pieces(data, pairs):
    subwords = PreparedData(data).vocabulary["de"]
    lines = [german for german, _ in pairs[1]]
    encoded = subwords.encode(lines)
    dropout = SubwordDropout(subwords, 0.3)
    rng = random.Random(0)
    split = [dropout(ids, rng) for ids in encoded]
    assert list(map(subwords.decode, split)) == lines
    assert sum(map(len, split)) > 1.2 * sum(map(len, encoded))
    assert split != [dropout(ids, rng) for ids in encoded]


def test_auto_names_what_is_missing():
    nmtkit("train", "auto").refused("train")
    nmtkit("train", "auto", "data.train=text").refused("source and target")
    nmtkit("train", "auto", *OWN).refused("text")


def test_any_metric_can_choose_the_best_checkpoint(recipe):
    nmtkit("train", recipe, "train.select_by=chrff").refused("train.select_by", "Did you mean 'chrf'")
    log = nmtkit("train", recipe, "train.metrics=chrF++", "train.select_by=ter", "--out", "run").ok().err
    assert "chrF++ " in log and list(metrics("run", "valid_chrf++")) == list(metrics("run", "valid_ter"))
    rows = [
        {"step": 1, "ter": 60, "chrf": 30, "perplexity": 9},
        {"step": 2, "ter": 70, "chrf": 40, "perplexity": 9},
    ]
    best = [State("", validations=rows).best_step(TrainSettings(select_by=name)) for name in ("ter", "chrf")]
    assert best == [1, 2]
