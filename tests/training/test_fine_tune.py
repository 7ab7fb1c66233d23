"""Runs that start from another's model, and what `info` says of both."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import assert_same_weights, load_module, metrics, nmtkit, spawn, weights, write_pairs

from nmtkit.recipe.loading import find_recipe, load_recipe
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import SearchSettings


@pytest.fixture
def command(trained, pairs):
    """Its domain has `one` where the model has learned `the`."""
    for name, rows in (("train", pairs[0][:200]), ("valid", pairs[1])):
        write_pairs(
            name,
            [(german, english.replace(" the ", " one ")) for german, english in rows if len(german) < 70],
        )
    shutil.copytree(trained / "model", "start")
    files = "train.init_from=start", "data.train=train", "data.valid=valid"
    return "train", "fine-tune", *files, "train.batch_tokens=200", "train.warmup_steps=2", "train.lr=3e-3"


def test_it_starts_from_the_model_and_shows_the_gain(command):
    log = nmtkit(*command, "--out", "run").ok().err
    scores = metrics("run", "valid_bleu")
    output = nmtkit("translate", "--model", "start", stdin=Path("valid.de").read_text()).out
    assert scores[0] == json.loads(nmtkit("score", "valid.en", "--json", stdin=output).out)["bleu"]["score"]
    assert max(scores.values()) > scores[0] + 3 and f"BLEU from {scores[0]:.2f} to" in log
    start, tuned = LoadedModel.load(Path("start")), LoadedModel.load(Path("run/model"))
    assert (tuned.spec, tuned.vocabulary.hash, tuned.longest_source) == (
        start.spec,
        start.vocabulary.hash,
        start.longest_source,
    )
    shutil.rmtree("start")
    nmtkit("compare", "run").ok()
    nmtkit("plot", "curves", "run", "--metric", "bleu").ok()


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_frozen_parts_stay_and_resuming_is_exact(command, optimizer):
    command += (
        "train.freeze=[embeddings, encoder]",
        "train.schedule=inverse-sqrt",
        f"train.optimizer={optimizer}",
    )
    for run, steps in (("whole", 6), ("parts", 3), ("parts", 6)):
        nmtkit(*command, "train.weight_decay=0.1", f"train.max_steps={steps}", "--out", run).ok()
    assert_same_weights("whole", "parts")
    before, after = weights("start"), weights("whole")
    assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {
        "decoder",
        "decoder_norm",
    }
    nmtkit(*command, "train.freeze=encoder.0", "--out", "parts").refused("cannot resume", "train.freeze")


def test_null_turns_off_an_inherited_margin_and_resuming_keeps_it_off(command):
    start = LoadedModel.load(Path("start"))
    dataclasses.replace(start, search=SearchSettings(beam_margin=2)).save(Path("pruned"))
    command += ("train.init_from=pruned",)
    inherited = load_recipe(find_recipe("fine-tune"), command[2:]).search
    assert (inherited.beam_margin, inherited.max_length_ratio) == (2, None)
    for steps in (1, 2):
        log = nmtkit(*command, "search.beam_margin=null", f"train.max_steps={steps}", "--out", "run").ok().err
        assert "beam_margin" not in log
        assert LoadedModel.load(Path("run/model")).search.beam_margin is None


def test_it_fine_tunes_on_two_workers(command):
    spawn(*command, "train.freeze=encoder.0", "train.max_steps=2", "--workers", 2, "--out", "run").ok()
    assert list(metrics("run", "valid_bleu")) == [0, 2]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.d_model=64", "only its dropout can change"),
        ("model.arch=gru", "model.arch"),
        ("data.vocab_size=100", "the vocabulary comes from start"),
        ("train.freeze=encodr", "Did you mean 'encoder'"),
        ("train.freeze=[encoder, decoder, embeddings]", "nothing to train"),
        ("train.init_from=nowhere", "train.init_from: There is no model"),
    ],
)
def test_what_contradicts_the_model_is_refused(command, override, message):
    nmtkit(*command, override).refused(message)


def test_prepared_data_needs_the_models_vocabulary(command):
    prepare = "prepare", "--langs", "en-de", "--train", "train", "--valid", "valid", "--out", "data"
    command += (
        "data.train=null",
        "data.valid=null",
        "data.path=data",
        "train.max_steps=1",
        "model.dropout=0.2",
    )
    nmtkit(*prepare).ok()
    nmtkit(*command).refused("the vocabulary of start")
    nmtkit(*prepare, "--vocab-from", "start").ok()
    assert "from de to en" in nmtkit(*command).ok().err


def test_info_lists_and_describes(trained, data):
    listed = nmtkit("info").ok().out
    assert all(name in listed for name in ("transformer-big", "gru", "fine-tune", "wmt14-en-fr"))
    run, model, prepared = (
        json.loads(nmtkit("info", path, "--json").ok().out) for path in (trained, trained / "model", data)
    )
    assert (run["kind"], run["finished"], run["step"]) == ("run", True, 200)
    assert run["validation"]["bleu"] == metrics(trained, "valid_bleu")[200]
    assert model["parameters"] == run["parameters"] == load_module(trained / "model").size
    assert prepared["pairs"]["train"]["read"] == 1500 and prepared["vocabulary"] == model["vocabulary"]
    assert "read 12, kept 12" in nmtkit("info", data).ok().out
    assert "init_from:" in nmtkit("info", "fine-tune").ok().out
    nmtkit("info", ".").refused("not a model, a run or prepared data")
