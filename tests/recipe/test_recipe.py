from pathlib import Path

import pytest
import yaml

from nmtkit.errors import InputError
from nmtkit.recipe.loading import find_recipe, load_recipe
from nmtkit.recipe.shipped import shipped_recipes
from nmtkit.training.optim.schedule import Schedule

DATA = "data:\n  path: somewhere\n"


def load(text, *overrides):
    Path("r.yaml").write_text(text, encoding="utf-8")
    return load_recipe(Path("r.yaml"), overrides)


def test_scalars_are_converted_by_the_type_of_their_key():
    recipe = load(
        "\ufeff"
        + DATA
        + "  source: no\r\ntrain:\r\n  lr: 1e-3\t\n  compile: yes\n  max_steps: 10_000\nsearch:\n"
    )
    assert (recipe.data.source, recipe.train.lr, recipe.train.compile, recipe.train.max_steps) == (
        "no",
        0.001,
        True,
        10_000,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  max_step: 3", "r.yaml, line 4: train.max_step.*Did you mean 'max_steps'"),
        ("trian:\n  seed: 3", "line 3: trian.*Did you mean 'train'"),
        ("train:\n  seed: 3\n  seed: 4", "line 5: train.seed is repeated from line 4"),
        ("train:\n\tseed: 3", "line 4: YAML takes no tabs"),
        ("train:\n  lr: fast", "line 4: train.lr.*number.*'fast'"),
        ("train:\n  lr: nan", "train.lr.*finite"),
        ("train: 3", "line 3: train"),
        ("model:\n  arch: transformer-bas", "line 4: model.arch.*Did you mean 'transformer-base'"),
        ("model:\n  heads: 7", "does not divide.*d_k"),
        ("  corpus: demo-de-en", "exactly one of"),
        ("  vocab_size: 100", "vocab_size has no effect"),
        ("train: &a [*a]", "aliases"),
        ("train: " + "[" * 3000, "levels"),
    ],
    ids=range(13),
)
def test_mistakes_are_named_by_line(text, message):
    with pytest.raises(InputError, match=message):
        load(DATA + text)


def test_overrides_replace_and_unset():
    recipe = load(
        DATA + "train:\n  lr: 1",
        "train.lr=null",
        "data.path=a: #b,c",
        "data.weights=[1, 0.5]",
        "model.d_k=16",
    )
    assert (recipe.train.lr, recipe.data.path, recipe.data.weights) == (None, "a: #b,c", [1, 0.5])
    assert recipe.model.spec.attention_sizes == (512, 8, 16, 64)
    with pytest.raises(InputError, match=r"^train\.sed: .*'seed'"):
        load(DATA, "train.sed=1")
    with pytest.raises(InputError, match=r"SECTION\.KEY=VALUE"):
        load(DATA, "seed=1")


@pytest.mark.parametrize("corpus", ["demo-de-en", "wmt14-en-fr"])
def test_null_turns_off_a_default_and_survives_a_dump(corpus):
    text = f"data:\n  corpus: {corpus}\n"
    assert load(text).data.max_ratio is not None
    for recipe in (load(text, "data.max_ratio=null"), load(text + "  max_ratio: null")):
        assert recipe.data.max_ratio is None
        assert load(yaml.safe_dump(recipe.dump())).data.max_ratio is None


def test_null_gives_the_default_where_a_key_cannot_be_off():
    recipe = load(
        DATA + "search:\n  beam: 9", "search.beam=null", "data.subwords=null", "data.max_ratio=null"
    )
    assert recipe.search.beam == 4


@pytest.mark.parametrize(
    ("overrides", "ratio"),
    [
        ([], 2),
        (["search.max_extra_tokens=50"], None),
        (["search.max_length_ratio=3"], 3),
        (["search.max_length_ratio=null"], None),
        (["data.task=parse"], None),
    ],
)
def test_a_recipe_with_no_length_limit_gets_the_usual_ratio(overrides, ratio):
    assert load(DATA, *overrides).search.max_length_ratio == ratio


@pytest.mark.parametrize("name", ["multi30k-de-en-paper", "wsj-parser", "wsj-parser-semi"])
def test_the_papers_other_recipes_keep_their_length_limit(name):
    assert load_recipe(find_recipe(name)).search.max_length_ratio is None


@pytest.mark.parametrize("key", ["model.d_model", "train.batch_tokens", "train.valid_beam"])
def test_a_size_past_64_bits_is_named(key):
    with pytest.raises(InputError, match=f"^{key}: .*64 bits"):
        load(DATA, f"{key}={10**23}")


@pytest.mark.parametrize("name", sorted(shipped_recipes().keys() - {"adapt", "auto", "fine-tune", "student"}))
def test_a_shipped_recipe_resolves_to_a_recipe_that_means_the_same(name):
    recipe = load_recipe(find_recipe(name))
    assert load(yaml.safe_dump(recipe.dump())).dump() == recipe.dump()


@pytest.mark.parametrize(
    ("name", "subwords", "sizes", "dropout", "steps", "averaged"),
    [
        ("wmt14-en-de-base", ("subword-nmt", 37_000), (512, 2048, 8), 0.1, 100_000, 5),
        ("wmt14-en-de-big", ("subword-nmt", 37_000), (1024, 4096, 16), 0.3, 300_000, 20),
        ("wmt14-en-fr-base", ("wordpiece", 32_000), (512, 2048, 8), 0.1, 100_000, 5),
        ("wmt14-en-fr-big", ("wordpiece", 32_000), (1024, 4096, 16), 0.1, 300_000, 20),
    ],
)
def test_the_papers_recipes_hold_the_papers_settings(name, subwords, sizes, dropout, steps, averaged):
    recipe = load_recipe(find_recipe(name))
    model, train = recipe.model.spec, recipe.train
    assert (recipe.data.subwords, recipe.data.vocab_size) == subwords
    assert (model.d_model, model.d_ff, model.heads, model.dropout) == (*sizes, dropout)
    assert (model.encoder_layers, model.decoder_layers, model.norm) == (6, 6, "post")
    assert (train.max_steps, train.average_last, train.batch_tokens, train.label_smoothing) == (
        steps,
        averaged,
        25_000,
        0.1,
    )
    assert (train.optimizer, train.adam_beta1, train.adam_beta2, train.adam_epsilon) == (
        "adam",
        0.9,
        0.98,
        1e-9,
    )
    assert (train.clip_norm, train.weight_decay, train.patience) == (None, 0, None)
    assert recipe.search.model_dump() == {
        "beam": 4,
        "length_penalty": 0.6,
        "max_extra_tokens": 50,
        "max_length_ratio": None,
        "beam_margin": None,
        "min_length": 0,
        "no_repeat_ngram_size": 0,
        "repetition_penalty": 1,
    }
    for step in (1, 3999, 4000, steps):
        wanted = sizes[0] ** -0.5 * min(step**-0.5, step * 4000**-1.5)
        assert Schedule(train, sizes[0], steps).adam(step) == pytest.approx(wanted)
