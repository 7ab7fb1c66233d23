"""`train adapt`: adapters, new characters, the guard, and the verdict at the end."""

import dataclasses
import shutil
import statistics
from pathlib import Path

import checkpoints
import numpy as np
import pytest
import torch
from helpers import assert_same_weights, load_module, metrics, nmtkit, saved_steps, weights, write_pairs
from safetensors.torch import load_file
from torch.nn import functional as F

from nmtkit import Tokenizer
from nmtkit.convert.resolve import resolve_model
from nmtkit.data.prepare.new_characters import with_new_characters
from nmtkit.models.base import Batch
from nmtkit.models.weights import build_module, load_weights
from nmtkit.recipe.schema import TrainSettings
from nmtkit.store.model import LoadedModel
from nmtkit.text.language_id import language_identifier
from nmtkit.training.finetune.base_model import starting_weights
from nmtkit.training.finetune.general_text import generate_text
from nmtkit.training.finetune.lora import Adapters, MergedWeights
from nmtkit.training.objectives import Distillation, SmoothedCrossEntropy

UNGUARDED = "train.rehearse=null", "train.guard=0"
BATCH = Batch.of([[5, 6, 7], [8]], [[9, 10], [11, 12, 13]])


@pytest.fixture
def adapt(trained, pairs):
    """Its domain has `one` where the model has learned `the`. The set `general` has `the`."""
    for name, rows in (("train", pairs[0][:200]), ("valid", pairs[1])):
        write_pairs(name, [(german, english.replace(" the ", " one ")) for german, english in rows])
    write_pairs("general", pairs[1])
    files = f"train.init_from={trained}", "data.train=train", "data.valid=valid"
    length = "train.max_steps=30", "train.batch_tokens=200", "train.save_every=15", "train.lr=3e-2"
    return lambda *more, out="run": nmtkit("train", "adapt", *files, *length, *more, "--out", out)


def test_it_says_what_was_gained_and_what_was_lost(adapt):
    log = adapt("data.valid_sets=general", *UNGUARDED).ok().err
    scores = metrics("run", "valid_bleu")
    assert scores[30] > scores[0] + 5
    assert "the change in BLEU is significant" in log and "got worse on general" in log
    assert "Training made the model worse" not in log


def test_the_embeddings_stay_fixed_unless_asked(adapt, trained):
    start = weights(trained / "model")["embedding.weight"]
    adapt("train.max_steps=2").ok()
    assert torch.equal(weights("run")["embedding.weight"], start)
    adapt("train.max_steps=2", "train.freeze=null", out="all").ok()
    assert not torch.equal(weights("all")["embedding.weight"], start)


def test_a_worse_model_is_not_kept(adapt, trained):
    log = adapt("train.lr=3", "train.max_steps=5").ok().err
    assert "Training made the model worse" in log
    assert_same_weights("run/model", trained / "model")


def test_the_guard_moves_the_weights_back(adapt, trained):
    adapt("train.guard=0.25", "train.max_steps=5", "train.keep_better=false").ok()
    start, tuned = weights(trained / "model"), weights("run")
    wanted = {name: 0.25 * start[name] + 0.75 * tuned[name] for name in start}
    torch.testing.assert_close(weights("run/model"), wanted)


def test_rehearsal_trains_on_the_starting_models_translations_and_resumes_exactly(adapt, trained, pairs):
    Path("text.de").write_text("".join(f"{german}\n" for german, _ in pairs[0][200:400] + pairs[1]))
    rehearse = "train.rehearse=text.de", "train.keep_checkpoints=2", "data.valid_sets=general"
    assert "rehearses 200 of the 200 lines" in adapt(*rehearse).ok().err
    translated = (
        nmtkit("translate", "--model", trained, "--fast", "--beam", 1, "run/rehearsal/source.txt").ok().out
    )
    assert translated == Path("run/rehearsal/target.txt").read_text()

    adapt("data.valid_sets=general", "train.rehearse=null", out="plain").ok()
    assert metrics("run", "valid_general/perplexity")[30] < metrics("plain", "valid_general/perplexity")[30]

    shutil.copytree("run", "again")
    shutil.rmtree("again/checkpoints/step-30")
    Path("text.de").unlink()
    adapt(*rehearse, out="again").ok()
    assert_same_weights("again", "run")


def test_by_default_it_forgets_less_and_resumes_exactly(adapt):
    options = "data.valid_sets=general", "train.keep_checkpoints=2"
    assert "lines of generated text" in adapt(*options).ok().err
    adapt(*options, *UNGUARDED, out="plain").ok()
    kept, forgotten = (metrics(run, "valid_general/perplexity")[30] for run in ("run", "plain"))
    assert kept < forgotten
    assert metrics("run", "valid_perplexity")[30] < metrics("run", "valid_perplexity")[0]

    shutil.copytree("run", "again")
    shutil.rmtree("again/checkpoints/step-30")
    adapt(*options, out="again").ok()
    assert_same_weights("again/model", "run/model")


def test_generated_text_keeps_the_grammar_and_has_new_words_of_the_source_language(t5_small):
    model = LoadedModel.load(t5_small)
    sentences = [
        f"The {word} of the king is in the garden, and he sees it." for word in ("dog", "horse") * 50
    ]
    lines = generate_text(
        sentences * 2, "en", model.source_subwords, model.weights["embedding.weight"], seed=1
    )
    assert all(line[0].isupper() or line[0].isdigit() for line in lines)
    assert statistics.median(len(line.split()) for line in lines) == 13
    new_words = set(" ".join(lines).split()) - set(" ".join(sentences).split())
    assert len(new_words) > 150
    (probabilities,) = language_identifier().probabilities([" ".join(sorted(new_words))], 10_000)
    assert language_identifier().languages[probabilities.argmax()] == "en"


def test_each_of_several_directions_is_rehearsed(pairs):
    Path("published").mkdir()
    checkpoints.m2m100(Path("published"), pairs)
    write_pairs("text", pairs[0][:60])
    files = "train.init_from=published", "data.train=text", "data.directions=de-en,en-de"
    nmtkit("train", "adapt", *files, "train.max_steps=2", "search.max_extra_tokens=0", "--out", "run").ok()
    for direction in ("de-en", "en-de"):
        assert Path("run/rehearsal", direction, "target.txt").read_text().strip()


def test_too_little_text_to_rehearse_is_refused(adapt):
    Path("text.de").write_text("Der Hund sieht uns.\n")
    adapt("train.rehearse=text.de").refused("train.rehearse", "many thousands")


def test_lora_changes_each_matrix_by_a_low_rank_and_resumes_exactly(adapt, trained):
    lora = "train.lora_rank=2", "train.keep_checkpoints=2"
    adapt(*lora).ok()
    scores = metrics("run", "valid_perplexity")
    assert scores[30] < scores[0]
    start, tuned = weights(trained / "model"), weights("run")
    for name, before in start.items():
        if before.dim() == 2 and "embedding" not in name:
            assert torch.linalg.matrix_rank(tuned[name] - before, atol=1e-5) == 2
        else:
            assert torch.equal(tuned[name], before)
    state = load_file("run/checkpoints/step-30/optimizer.safetensors")
    assert all("adapters" in name for name, tensor in state.items() if tensor.dim())

    shutil.copytree("run", "again")
    shutil.rmtree("again/checkpoints/step-30")
    adapt(*lora, out="again").ok()
    assert saved_steps("again") == [15, 30]
    assert_same_weights("again", "run")


def test_lora_validates_in_smaller_batches_with_the_same_scores(adapt, monkeypatch):
    monkeypatch.setattr("nmtkit.training.validation.validator._LORA_BATCH_TOKENS", 20)
    adapt("train.max_steps=1", out="full").ok()
    adapt("train.max_steps=1", "train.lora_rank=2").ok()
    for score in ("valid_perplexity", "valid_bleu"):
        assert metrics("run", score)[0] == pytest.approx(metrics("full", score)[0], rel=1e-4)


@pytest.mark.parametrize("with_gradients", [False, True])
def test_merged_adapters_give_the_same_log_probabilities(trained, with_gradients):
    """With gradients, the fused feed-forward layer would skip an adapter."""
    module, merged = load_module(trained / "model"), load_module(trained / "model")
    plain = module.loss(BATCH)[1]
    adapters = Adapters(module, 4)
    for adapter in adapters.adapters:
        torch.nn.init.normal_(adapter.up, std=0.1)
    load_weights(merged, MergedWeights(module, adapters))
    with torch.set_grad_enabled(with_gradients):
        unmerged = module.loss(BATCH)[1]
    torch.testing.assert_close(merged.loss(BATCH)[1], unmerged, rtol=0, atol=1e-4)
    assert (unmerged - plain).abs().max() > 0.01


def test_a_frozen_output_layer_leaves_the_other_gradients_as_they_are(trained):
    gradients = []
    for is_trained in (True, False):
        module = load_module(trained / "model")
        module.embedding.requires_grad_(is_trained)
        SmoothedCrossEntropy(TrainSettings())(module, BATCH)[0].backward()
        gradients.append([weight.grad for weight in module.decoder.parameters()])
    assert module.embedding.weight.grad is None
    torch.testing.assert_close(*gradients)


def test_distillation_is_cross_entropy_against_a_mixture(trained):
    student, *teachers = (load_module(trained / "model") for _ in range(3))
    for scale, teacher in zip((0.5, 1.5), teachers, strict=True):
        teacher.decoder_norm.weight.data *= scale
    logits, *others = (one.log_probs(one(BATCH.source, BATCH.target)) for one in (student, *teachers))
    reference = 0.9 * F.one_hot(BATCH.labels, logits.shape[1]) + 0.1 / logits.shape[1]
    target = 0.7 * reference + 0.3 * (others[0].exp() + others[1].exp()) / 2
    loss, _ = Distillation(teachers, 0.3, 0.1)(student, BATCH)
    torch.testing.assert_close(loss, F.cross_entropy(logits, target, reduction="sum"))


def test_a_teacher_changes_what_is_learned(recipe, trained, undisturbed):
    nmtkit("train", recipe, f"train.teacher={trained}", "train.max_steps=2", "--out", "run").ok()
    assert metrics("run", "grad_norm")[2] != metrics(undisturbed, "grad_norm")[2]


@pytest.mark.parametrize("family", ["t5", "marian", "nllb", "bart"])
def test_each_family_gains_the_characters_that_it_lacks(family, pairs):
    Path("published").mkdir()
    getattr(checkpoints, family)(Path("published"), pairs)
    write_pairs(
        "text", [(f"{german}\x94", english.replace("the", "ŋəe")) for german, english in pairs[0][:60]]
    )
    files = "train.init_from=published", "data.train=text", "data.source=de", "data.target=en"
    short = "train.max_steps=4", "train.lr=3e-2", "train.select_by=perplexity", "train.keep_better=false"
    log = nmtkit("train", "adapt", *files, *short, "search.max_extra_tokens=0", "--out", "run").ok().err
    assert ("train.freeze=embeddings" in log) == (family == "bart")  # whose bytes spell every character
    tokenizer = Tokenizer.load("run")
    assert tokenizer.decode(tokenizer.encode("Hund ŋəe")).endswith("Hund ŋəe")
    model = LoadedModel.load(Path("run/model"))
    assert "\x94" not in model.source_subwords.pieces
    assert len(np.unique(model.weights["embedding.weight"][-2:], axis=0)) == 2
    nmtkit("translate", "--model", "run", stdin="Hund").ok()


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_the_starting_model_is_scored_in_the_memory_of_the_grown_one(family, pairs):
    Path("published").mkdir()
    getattr(checkpoints, family)(Path("published"), pairs)
    base = LoadedModel.load(resolve_model(Path("published")))
    vocabulary = with_new_characters(base.vocabulary, list(base.vocabulary.models)[:1], [["ŋŋŋ"]])
    larger = dataclasses.replace(base, vocabulary=vocabulary)
    grown = build_module(dataclasses.replace(larger, weights=starting_weights(base, larger)))
    shared = build_module(base, within=grown)
    assert len(shared.output_weight) < len(grown.output_weight)
    assert shared.output_weight.data_ptr() == grown.output_weight.data_ptr()
    torch.testing.assert_close(shared.loss(BATCH), build_module(base).loss(BATCH))


def test_what_needs_a_starting_model_says_so(recipe):
    nmtkit("train", recipe, "train.lora_rank=4").refused("lora_rank", "init_from")
    nmtkit("train", "adapt", "data.train=a", "data.source=de", "data.target=en").refused("init_from")
