"""Several directions in one model, and several validation sets."""

import json
from pathlib import Path

import pytest
from helpers import assert_same_weights, manifest, metrics, nmtkit, write_pairs

from nmtkit.data.dataset.mixture import temperature_weights

DIRECTIONS = "data.directions=[de-en,fr-en,en-de,en-fr]"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, pairs):
    """Generated text in three languages. Its "French" is the English in capitals."""
    folder = tmp_path_factory.mktemp("three")
    for split, rows in (("train", pairs[0][:600]), ("valid", pairs[1])):
        write_pairs(folder / split, [(de, en, en.upper()) for de, en in rows], ("de", "en", "fr"))
    return "data.path=null", f"data.train={folder}/train", f"data.valid={folder}/valid", "data.vocab_size=500"


def test_one_model_learns_each_direction_and_scores_it(recipe, corpus, pairs):
    longer = "train.max_steps=150", "train.save_every=150", "train.lr=1e-2", "model.d_model=32"
    longer += "model.norm=pre", "model.dropout=0", "train.optimizer=muon"
    log = nmtkit("train", recipe, *corpus, DIRECTIONS, *longer, "--out", "run").ok().err
    scores = {
        langs: metrics("run", f"valid_{langs}/bleu")[150] for langs in ("de-en", "fr-en", "en-de", "en-fr")
    }
    assert metrics("run", "valid_bleu")[150] == pytest.approx(sum(scores.values()) / 4)
    assert all(f"  {langs}  perplexity" in log for langs in scores)

    english = "".join(f"{en}\n" for _, en in pairs[1])
    french, german = (
        nmtkit("translate", "--model", "run", "--langs", langs, stdin=english).ok().out
        for langs in ("en-fr", "en-de")
    )
    assert "THE" in french and "THE" not in german and "<2" not in french + german
    write_pairs("valid", pairs[1])
    scored = json.loads(nmtkit("score", "valid.de", "--json", stdin=german).ok().out)
    assert scored["bleu"]["score"] == scores["en-de"]
    nmtkit("translate", "--model", "run", stdin=english).refused("--langs", "de-en, fr-en, en-de, en-fr")
    nmtkit("translate", "--model", "run", "--langs", "de-fr", stdin=english).refused("does not translate")
    assert "en-fr" in nmtkit("info", "run/model").ok().out
    nmtkit("info", "run").ok()
    nmtkit("compare", "run", "--on", "valid").ok()


def test_it_resumes_exactly_and_can_be_fine_tuned(recipe, corpus):
    command = "train", recipe, *corpus, DIRECTIONS, "train.subword_dropout=0.1"
    for run, steps in (("whole", 4), ("parts", 2), ("parts", 4)):
        nmtkit(*command, f"train.max_steps={steps}", "--out", run).ok()
    assert_same_weights("whole", "parts")
    nmtkit(*command, "data.directions=[de-en]", "--out", "parts").refused("cannot resume", "data.directions")

    tuning = "train", "fine-tune", "train.init_from=whole", *corpus[1:3], "train.max_steps=1"
    nmtkit(*tuning).refused("several directions")
    nmtkit(*tuning, "data.directions=en-fr,en-de", "--out", "tuned").ok()
    assert metrics("tuned", "valid_en-fr/perplexity")[0] == metrics("whole", "valid_en-fr/perplexity")[4]


def test_both_directions_come_from_one_prepared_folder(recipe, data):
    both = "data.directions=[de-en, en-de]", "train.epochs=1", "train.batch_tokens=9000"
    nmtkit("train", recipe, *both, "--out", "run").ok()
    tokens = sum(side["tokens"] + 1500 for side in manifest(data)["lengths"]["train"].values())
    assert max(metrics("run", "tokens").values()) == tokens
    nmtkit("compare", "run", "--on", "test").ok()


def test_temperature_evens_out_the_directions():
    assert temperature_weights([900, 100], 1) == [1, 1]
    assert temperature_weights([900, 100], 2) == pytest.approx([750 / 900, 250 / 100])


def test_a_small_pair_is_sampled_more_often(recipe, pairs):
    write_pairs("large", pairs[0][:400])
    write_pairs("small", [(en.upper(), en) for _, en in pairs[0][400:440]], ("fr", "en"))
    own = "data.path=null", "data.train=[large, small]", "data.hold_out=4", "data.directions=[de-en, fr-en]"
    options = *own, "data.vocab_size=500", "train.epochs=1", "train.batch_tokens=20000"
    nmtkit("train", recipe, *options, "data.weights=null", "data.temperature=1", "--out", "even").ok()
    lengths = [manifest(f"even/data/{pair}") for pair in ("de-en", "en-fr")]
    tokens = [one["lengths"]["train"]["en"]["tokens"] + one["pairs"]["train"]["kept"] for one in lengths]
    assert max(metrics("even", "tokens").values()) == sum(tokens)
    nmtkit("train", recipe, *options, "data.temperature=1000", "--out", "raised").ok()
    assert metrics("raised", "valid_fr-en/perplexity") != metrics("even", "valid_fr-en/perplexity")


def test_named_sets_are_scored_but_do_not_choose(recipe, texts, pairs, undisturbed):
    Path("few.tsv").write_text("".join(f"{de}\t{en}\n" for de, en in pairs[1][:3]))
    sets = f"data.valid_sets=[same={texts}/valid, few.tsv]"
    log = nmtkit("train", recipe, sets, "--out", "run").ok().err
    assert metrics("run", "valid_same/perplexity") == metrics(undisturbed, "valid_perplexity")
    assert metrics("run", "valid_perplexity") == metrics(undisturbed, "valid_perplexity")
    assert "  few.tsv  perplexity" in log


def test_a_table_with_no_header_serves_one_pair_of_languages(recipe, corpus, pairs):
    Path("set.tsv").write_text("".join(f"{de}\t{en}\n" for de, en in pairs[1]))
    command = "train", recipe, *corpus, "train.max_steps=1"
    nmtkit(*command, "data.directions=de-en,en-de", "data.valid_sets=set.tsv", "--out", "run").ok()
    assert metrics("run", "valid_set.tsv/en-de/perplexity") == metrics("run", "valid_en-de/perplexity")
    for key in ("valid_sets", "train"):
        nmtkit(*command, DIRECTIONS, f"data.{key}=null", f"data.{key}=set.tsv").refused(
            "set.tsv does not name its languages"
        )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.directions=[de-en,de-en]"], "de-en is there twice"),
        (["data.directions=[de]"], "such as de-en"),
        (["data.directions=[de-en,it-en]"], "has no text for en-it"),
        ([DIRECTIONS, "data.separate_vocabularies=true"], "share one vocabulary"),
        ([DIRECTIONS, "data.valid_sets=[a=x, a=y]"], "two sets are named"),
    ],
)
def test_what_cannot_work_is_refused(recipe, corpus, overrides, message):
    nmtkit("train", recipe, *corpus, *overrides).refused(message)
