"""The language model: preparing its text, training, `generate`, and perplexity."""

import json
import math
from pathlib import Path

import pytest
import torch
import yaml
from helpers import assert_same_weights, load_module, manifest, metrics, nmtkit, spawn

from nmtkit.models.base import Batch
from nmtkit.models.registry import ModelConfig
from nmtkit.models.search.sample import draw
from nmtkit.search.options import DecodeOptions
from nmtkit.store.model import LoadedModel
from nmtkit.vocab import Sizes


@pytest.fixture(scope="module")
def folder(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("lm")
    options = "--hold-out", 20, "--subwords", "word", "--lowercase", "--max-length", 40
    nmtkit("prepare", "--task", "lm", "--train", texts / "train.en", *options, "--out", folder / "data").ok()
    recipe = {
        "data": {"path": str(folder / "data")},
        "model": {"decoder_layers": 1, "d_model": 18, "d_ff": 0, "heads": 4, "dropout": 0},
        "train": {"batch_tokens": 300, "max_steps": 60, "warmup_steps": 5, "lr": 0.02, "save_every": 30},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    nmtkit("train", folder / "recipe.yaml", "--out", folder / "run").ok()
    return folder


@pytest.fixture
def generate(folder):
    return lambda *options, stdin="": nmtkit("generate", "--model", folder / "run", *options, stdin=stdin)


def perplexity(model, *arguments):
    return json.loads(nmtkit("score", "--model", model, *arguments, "--json").ok().out)["perplexity"]


@pytest.mark.parametrize("heads", [4, 12])
def test_it_can_be_one_attention_layer_over_50_dimensions(heads):
    config = {"arch": "transformer-lm", "decoder_layers": 1, "d_model": 50, "d_ff": 0, "heads": heads}
    model = ModelConfig.parse(config).build(Sizes(30))
    layers = {name.rpartition(".")[0].removeprefix("decoder.0.") for name in model.state_dict()}
    assert layers == {"embedding", "self_attention.qkv", "self_attention.out", "around_self.norm"}
    batch = Batch.of([[]], [[5, 6]])
    assert model(batch.source, batch.target).shape == (3, 50)


def test_the_first_rows_are_taken_and_the_last_of_those_held_out():
    rows = "".join(f'{number},"text, number {number}"\n' for number in range(10))
    options = "--column", "Text", "--rows", 7, "--hold-out", 2, "--out", "out"
    nmtkit("prepare", "--task", "lm", "--train", "-", *options, stdin=f'Id,Text\n{rows}unread,"').ok()
    assert manifest("out")["pairs"]["train"]["kept"] == 5
    assert Path("out/valid.text").read_text() == "text, number 5\ntext, number 6\n"


def test_preparing_names_what_is_wrong(texts):
    prepare = "prepare", "--task", "lm", "--out", "out", "--train", texts / "test.en"
    nmtkit(*prepare).refused("--valid", "--hold-out")
    nmtkit(*prepare, "--hold-out", 12).refused("12 rows", "leaves none")
    nmtkit(*prepare, "--hold-out", 1, "--valid", texts / "test.en").refused("already")
    nmtkit(*prepare, "--hold-out", 1, "--langs", "de-en").refused("--langs")
    nmtkit("prepare", "demo-de-en", "--column", "Text").refused("column", "lm")
    nmtkit("prepare", "--task", "ml").refused("--task", "lm")


def test_perplexity_is_that_of_validation_and_of_a_plain_sum(folder):
    result = perplexity(folder / "run", folder / "data/valid.text")
    assert result["score"] == pytest.approx(min(metrics(folder / "run", "valid_perplexity").values()))
    model = LoadedModel.load(folder / "run/model")
    module = load_module(model.folder)
    total = 0
    for ids in model.target_subwords.encode((folder / "data/valid.text").read_text().splitlines()):
        batch = Batch.of([[]], [ids])
        log_probs = module.log_probs(module(batch.source, batch.target))
        total -= log_probs.gather(1, batch.labels[:, None]).sum().item()
    assert result["score"] == pytest.approx(math.exp(total / result["tokens"]), rel=1e-5)
    assert result["score"] < len(model.target_subwords) / 4


def test_perplexity_counts_every_token_of_an_overlong_text(folder):
    Path("t.csv").write_text("Text\n" + "the dog " * 50 + "zebra\n\n")
    result = perplexity(folder / "run", "t.csv", "--column", "Text")
    assert (result["tokens"], result["unknown"]) == (102, 1)
    Path("blank").write_text("\n")
    nmtkit("score", "--model", folder / "run", "blank").refused("empty")


def test_a_text_depends_on_the_seed_and_its_number_alone(generate):
    many, few, other = (
        generate("--count", count, "--seed", seed).ok().out for count, seed in ((40, 1), (3, 1), (3, 2))
    )
    assert many.startswith(few) and few != other
    assert len(many.splitlines()) == 40 and all(many.splitlines()) and len(set(many.splitlines())) > 30
    assert generate("--seed", 1, stdin="\n\n\n").ok().out == few
    unseeded = generate("--count", 2).ok()
    assert generate("--count", 2, "--seed", unseeded.err.split()[-1]).ok().out == unseeded.out


def test_prompts_stay_as_typed_and_are_continued(generate):
    prompts = ["The Zebra", "the", "the dog " * 30 + "the"]
    result = generate("--temperature", 0, "--max-tokens", 1, stdin="\n".join(prompts)).ok()
    assert [line.rpartition(" ")[0] for line in result.out.splitlines()] == prompts
    assert "line 3" in result.err


def test_top_k_of_one_and_a_tiny_top_p_are_greedy(generate):
    options = ("--temperature", 0), ("--top-k", 1), ("--top-p", 1e-6), ("--temperature", 1e-30)
    assert len({generate(*option, stdin="the dog\nthe\n").ok().out for option in options}) == 1
    generate("--top-p", 0).refused("--top-p")


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 4, 0, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 0, 4, 9]),
        ({"top_k": 2}, [0, 4, 0, 0, 3]),
        ({"top_p": 0.75}, [0, 4, 0, 2, 3]),
        ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 0, 3]),
    ],
)
def test_draws_follow_the_distribution(settings, weights):
    log_probs = torch.tensor([0.1, 0.4, 0, 0.2, 0.3]).log().expand(1000, -1)
    drawn = draw(log_probs, torch.arange(1000).double() / 1000, DecodeOptions(**settings))
    counts = drawn.bincount(minlength=5).tolist()
    assert counts == pytest.approx([1000 * weight / sum(weights) for weight in weights], abs=1.1)
    assert [count > 0 for count in counts] == [weight > 0 for weight in weights]


def test_two_workers_train_it_as_one_does(folder):
    short = "train", folder / "recipe.yaml", "train.max_steps=6", "train.adam_epsilon=1e-5"
    nmtkit(*short, "--out", "one").ok()
    assert "2 workers" in spawn(*short, "--workers", 2, "--out", "two").ok().err
    assert_same_weights("one", "two", tolerance=1e-4)
    assert metrics("one", "valid_perplexity") == pytest.approx(metrics("two", "valid_perplexity"), rel=1e-4)


def test_the_other_commands_accept_it(folder, texts):
    run = folder / "run"
    nmtkit("average-checkpoints", run, "--out", "mean").ok()
    (group,) = json.loads(nmtkit("compare", run, "--on", texts / "test.en", "--json").ok().out)
    assert group["perplexity"]["mean"] == pytest.approx(perplexity(run, texts / "test.en")["score"])
    assert "bleu" not in group
    nmtkit("plot", "attention", "the dog sees", "--model", "mean", "--out", "a.json").ok()
    assert json.loads(Path("a.json").read_text())["keys"] == ["<s>", "the", "dog", "sees"]


def test_a_recurrent_model_can_be_a_language_model(folder):
    model = "model.arch=gru", "model.d_model=8", "model.d_hidden=8", "train.max_steps=2"
    Path("gru.yaml").write_text(f"data:\n  path: {folder / 'data'}\n")
    nmtkit("train", "gru.yaml", *model, "train.batch_tokens=200").ok()
    assert nmtkit("generate", "--count", 2).ok().out.count("\n") == 2


def test_a_model_of_the_wrong_kind_is_refused(folder, undisturbed, data):
    nmtkit("translate", "--model", folder / "run").refused("language model", "generate")
    nmtkit("generate", "--model", undisturbed).refused("not a language model", "translate")
    nmtkit("score", "--model", undisturbed, folder / "data/valid.text").refused("not a language model")
    nmtkit("train", folder / "recipe.yaml", f"data.path={data}", "model.arch=transformer-lm").refused(
        "no source"
    )
