"""The parser, from a treebank to trees."""

import itertools
import json
import random
from pathlib import Path

import pytest
import torch
import yaml
from helpers import SYMBOLS, manifest, metrics, nmtkit, requests_for, tree_rules
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.formats.corpus import trees
from nmtkit.models.search.beam import beam_search
from nmtkit.models.search.trees import TreeMask
from nmtkit.recipe.loading import find_recipe, load_recipe

CPU = torch.device("cpu")


def generated_tree(rng):
    def noun_phrase():
        noun = rng.choice(["Dog", "cat", "horse", "fox", "king", "cook"])
        adjectives = "".join(f"(JJ {word}) " for word in rng.sample(["old", "red", "shy"], rng.randrange(3)))
        return f"(NP (DT {rng.choice(['the', 'a'])}) {adjectives}(NN {noun}))"

    rest = rng.choice([f"(VBZ sees) {noun_phrase()}", "(VBZ sleeps) (NP (-NONE- *))"])
    return f"( (S\n    {noun_phrase().replace('NP', 'NP-SBJ')}\n    (VP {rest})\n    (. .) ))\n"


def only_tree(line):
    ((tree,),) = trees.parse_trees([line], "output")
    return tree


@pytest.fixture(scope="module")
def parser(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parser")
    rng = random.Random(0)
    for name, count in (("train/00/a.mrg", 200), ("train/01/b.mrg", 200), ("dev.mrg", 12)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(generated_tree(rng) for _ in range(count)))
    files = "--train", folder / "train", "--valid", folder / "dev.mrg", "--out", folder / "data"
    nmtkit("prepare", "--task", "parse", *files, "--lowercase", "--max-length", 40).ok()
    recipe = {
        "data": {"path": str(folder / "data")},
        "model": {
            "encoder_layers": 1,
            "decoder_layers": 1,
            "d_model": 32,
            "d_ff": 32,
            "heads": 2,
            "norm": "pre",
        },
        "train": {"batch_tokens": 300, "max_steps": 100, "warmup_steps": 10, "lr": 0.01, "save_every": 50},
        "search": {"beam": 3, "length_penalty": 0.3},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    nmtkit("train", folder / "recipe.yaml", "--out", folder / "run").ok()
    return folder


class RandomStepper:
    """A stepper with random logits, which strongly prefers one symbol."""

    def __init__(self, seed, favourite):
        self.generator = torch.Generator().manual_seed(seed)
        self.favourite = favourite

    def step(self, tokens):
        logits = 3 * torch.randn(*tokens.shape, len(SYMBOLS), generator=self.generator)
        logits[:, :, self.favourite] += 8
        return logits.log_softmax(2)

    def reorder(self, parents):
        pass

    keep = reorder


@given(
    st.integers(0, 999),
    st.integers(0, len(SYMBOLS) - 1),
    st.sampled_from([1, 2, 21]),
    st.lists(st.tuples(st.integers(1, 6), st.integers(2, 13)), min_size=1, max_size=3),
)
def test_any_model_writes_one_whole_tree_over_the_words(seed, favourite, beam, sentences):
    counts = [count for count, _ in sentences]
    requests = requests_for([[]] * len(counts), [count + room for count, room in sentences], beam=beam)
    requests = [
        one._replace(rules=tree_rules(one.rules.max_length, count))
        for one, count in zip(requests, counts, strict=True)
    ]
    for count, (found,) in zip(
        counts, beam_search(RandomStepper(seed, favourite), requests, CPU), strict=True
    ):
        words = [f"w{number}" for number in range(count)]
        tree = trees.rebuild([SYMBOLS[token] for token in found.tokens], words)
        assert trees.words_of(tree) == words
        assert tree == trees.simplify(tree) == only_tree(trees.to_line(tree))


def test_the_constraint_lets_every_tree_through():
    written = "<s> ( (A (A x )A )A y (B x )B ) </s>"
    wanted = [SYMBOLS.index(symbol) for symbol in written.split()]
    mask = TreeMask([tree_rules(len(wanted) - 2, 3)], wanted[-1], CPU)
    for token, following in itertools.pairwise(wanted):
        assert mask.allowed_after(torch.tensor([[token]]))[0, 0, following]


def test_it_learns_and_validation_equals_translate_and_score(parser):
    assert manifest(parser / "data")["pairs"]["train"]["read"] == 400
    output = (
        nmtkit("translate", "--model", parser / "run", stdin=(parser / "data/valid.words").read_text())
        .ok()
        .out
    )
    options = "--metric", "brackets", "--reference-tags", "--json"
    result = json.loads(nmtkit("score", parser / "dev.mrg", *options, stdin=output).ok().out)["brackets"]
    assert result["score"] == max(metrics(parser / "run", "valid_f1").values()) > 80
    assert result["errors"] == 0


def test_any_line_gives_a_tree_over_exactly_its_words(parser):
    lines = ["The DOG ( f(x) ) sleeps </s> ✓", "", "a " * 90 + "é" * 100, "."]
    result = nmtkit("translate", "--model", parser / "run", stdin="\n".join(lines)).ok()
    first, blank, *others = result.out.splitlines()
    assert " ".join(trees.words_of(only_tree(first))) == "The DOG -LRB- f-LRB-x-RRB- -RRB- sleeps </s> ✓"
    assert [trees.words_of(only_tree(line)) for line in others] == [line.split() for line in lines[2:]]
    assert blank == "" and "line 3" in result.err


def test_the_model_remembers_its_search_and_works_with_the_other_commands(parser):
    run = parser / "run"
    search = json.loads((run / "model/config.json").read_text())["search"]
    assert search == {
        "beam": 3,
        "length_penalty": 0.3,
        "max_extra_tokens": 300,
        "max_length_ratio": None,
        "beam_margin": None,
        "min_length": 0,
        "no_repeat_ngram_size": 0,
        "repetition_penalty": 1,
    }
    nmtkit("average-checkpoints", run, "--out", "mean").ok()
    assert nmtkit("translate", "--model", "mean", stdin="a cat sleeps .").ok().out.startswith("( (S")
    recorded, anew = (nmtkit("compare", run, "--on", on).ok().out for on in ("valid", parser / "dev.mrg"))
    assert recorded == anew and "F1" in recorded and "BLEU" not in recorded
    nmtkit("plot", "curves", run, "--metric", "f1", "--out", "f1.svg").ok()
    nmtkit("plot", "attention", "a cat sleeps .", "--model", run, "--out", "a.json").ok()
    assert json.loads(Path("a.json").read_text())["queries"][:4] == ["(", "(S", "(NP", "DT"]


def test_mistakes_are_named(parser, data):
    Path("bad.mrg").write_text("(S (A a))\n(S (A a)\n")
    prepare = "prepare", "--task", "parse", "--valid", parser / "dev.mrg", "--out", "out", "--train"
    nmtkit(*prepare, "bad.mrg").refused("bad.mrg, line 2")
    nmtkit(*prepare, parser / "train", "--vocab-from", data).refused("no vocabulary of trees")
    assert not Path("out").exists()
    nmtkit("train", parser / "recipe.yaml", "data.source=trees").refused("data.source")
    nmtkit("train", parser / "recipe.yaml", "data.task=lm").refused("prepared for the task parse")
    nmtkit("train", parser / "recipe.yaml", "train.select_by=bleu").refused("not scored by bleu")


@pytest.mark.parametrize(("name", "entries"), [("wsj-parser", 16_000), ("wsj-parser-semi", 32_000)])
def test_the_papers_parsers_hold_the_papers_settings(name, entries):
    recipe = load_recipe(find_recipe(name))
    model = recipe.model.spec
    assert (model.encoder_layers, model.decoder_layers, model.d_model) == (4, 4, 1024)
    assert (recipe.data.task, recipe.data.vocab_size) == ("parse", entries)
    assert recipe.search.model_dump() == {
        "beam": 21,
        "length_penalty": 0.3,
        "max_extra_tokens": 300,
        "max_length_ratio": None,
        "beam_margin": None,
        "min_length": 0,
        "no_repeat_ngram_size": 0,
        "repetition_penalty": 1,
    }
