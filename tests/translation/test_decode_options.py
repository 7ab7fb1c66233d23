"""Ensembles, lists, samples, consensus and alignments, from the command line and from Python."""

import json
import math
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from helpers import ROOT, load_module, nmtkit, write_pairs
from hypothesis import given
from hypothesis import strategies as st

import nmtkit as package
from nmtkit import NmtkitError, Tokenizer, Translator
from nmtkit.models.forced import token_log_probs
from nmtkit.scoring.consensus import expected_chrf
from nmtkit.store.model import LoadedModel
from nmtkit.vocab import PLAIN_TEMPLATE


@pytest.fixture(scope="module")
def sources(pairs):
    return [german for german, _ in pairs[2]]


@pytest.fixture
def translate(trained, sources):
    def run(*options, lines=sources):
        text = "".join(f"{line}\n" for line in lines)
        return nmtkit("translate", "--model", trained, *options, stdin=text).ok().out.split("\n")[:-1]

    return run


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


@pytest.mark.parametrize("options", [(), ("--sample", "--seed", 1), ("--precision", "int8")])
def test_an_ensemble_of_a_model_with_itself_changes_nothing(translate, trained, options):
    listed = "--n-best", 3, "--format", "jsonl", *options
    assert translate("--model", trained, "--model", trained, *listed) == translate(*listed)


def test_an_ensemble_gives_the_mean_of_its_members_probabilities(trained, recipe, data, sources):
    rival = f"data.path={data}", "data.corpus=null", "data.subwords=null", "data.lowercase=null"
    rival += "data.min_count=null", "data.vocab_size=null", "data.separate_vocabularies=null"
    small = "model.d_model=8", "model.d_hidden=8", "train.max_steps=2", "train.batch_tokens=99"
    nmtkit("train", "multi30k-de-en-gru", *rival, *small, "--out", "gru").ok()
    folders = [trained / "model", Path("gru/model")]
    model = LoadedModel.load(folders[0])
    ((best,),) = Translator.load(folders).hypotheses(sources[:1])
    pair = (
        model.source_subwords.encode(sources[:1])[0],
        list(map(model.target_subwords.pieces.index, best.tokens)),
    )
    modules = list(map(load_module, folders))
    first, second = (token_log_probs([module], [pair], PLAIN_TEMPLATE)[0].exp() for module in modules)
    assert best.log_prob == pytest.approx(((first + second) / 2).log().sum().item(), abs=1e-4)
    together = token_log_probs(modules, [pair], PLAIN_TEMPLATE)[0].sum().item()
    assert together == pytest.approx(best.log_prob, abs=1e-4)


def test_models_with_other_vocabularies_or_directions_make_no_ensemble(trained, recipe, texts):
    own = "data.path=null", f"data.train={texts}/train", f"data.valid={texts}/valid", "data.vocab_size=500"
    nmtkit(
        "train", recipe, *own, "data.source=de", "data.target=en", "train.max_steps=1", "--out", "own"
    ).ok()
    nmtkit("translate", "--model", trained, "--model", "own").refused("vocabularies differ")
    nmtkit("train", recipe, "data.source=en", "train.max_steps=1", "--out", "back").ok()
    nmtkit("translate", "--model", trained, "--model", "back").refused("languages differ")


@pytest.mark.parametrize("options", [(), ("--sample", "--seed", 1, "--top-k", 5)])
def test_each_listed_score_is_the_forced_score_of_its_tokens(translate, trained, sources, options):
    model = LoadedModel.load(trained / "model")
    module = load_module(trained / "model")
    objects = list(map(json.loads, translate("--n-best", 4, "--format", "jsonl", *options)))
    assert [one["line"] for one in objects] == list(range(1, 13))
    for ids, one in zip(model.source_subwords.encode(sources), objects, strict=True):
        assert len(one["n_best"]) == 4 and one["n_best"][0].items() <= one.items()
        for found in one["n_best"]:
            output = list(map(model.target_subwords.pieces.index, found["tokens"]))
            forced = token_log_probs([module], [(ids, output)], PLAIN_TEMPLATE)[0].sum().item()
            assert found["log_prob"] == pytest.approx(forced, abs=1e-4)
            assert found["score"] == pytest.approx(forced / ((6 + len(output)) / 6) ** 0.6, abs=1e-4)


def test_a_list_begins_with_the_best_and_has_columns_for_every_line(translate, sources):
    lines = [sources[0], "", " ".join(sources)]
    rows = [row.split("\t") for row in translate("--n-best", 4, lines=lines)]
    assert [row[0] for row in rows] == list("111122223333")
    assert [row[2] for row in rows[::4]] == translate(lines=lines)
    assert [row.split("\t")[2] for row in translate("--n-best", 1, lines=lines)] == translate(lines=lines)
    scores = [float(row[1]) for row in rows[:4]]
    assert scores == sorted(scores, reverse=True) and len(set(scores)) == 4
    assert len(translate("--n-best", 6, lines=lines)) == 18


def test_samples_depend_on_the_seed_and_the_line_and_not_on_the_batch(translate, sources):
    options = "--sample", "--temperature", 1.5, "--seed"
    drawn = translate(*options, 1)
    assert drawn == translate(*options, 1, "--batch-tokens", 1) != translate(*options, 2)
    assert translate(*options, 1, lines=["", *sources[1:5]])[1:] == drawn[1:5]
    assert len(set(translate(*options, 1, lines=sources[:1] * 8))) > 1
    for narrow in (("--temperature", 0), ("--top-k", 1), ("--top-p", 0.001)):
        assert translate("--sample", *narrow) == translate("--beam", 1)


def test_mbr_picks_the_sample_that_agrees_most_with_the_others(translator, sources):
    options = {"temperature": 1.3, "seed": 3}
    drawn = translator.hypotheses(sources[:4], sample=True, n_best=6, **options)
    for samples, chosen in zip(drawn, translator.translate(sources[:4], mbr=6, **options), strict=True):
        texts = [one.text for one in samples]
        assert chosen == max(
            texts, key=lambda text: sum(sacrebleu.sentence_chrf(text, [other]).score for other in texts)
        )


@given(st.lists(st.text("ab é", max_size=12), min_size=1, max_size=4))
def test_expected_chrf_is_sacrebleus(texts):
    plain = [np.mean([sacrebleu.sentence_chrf(text, [other]).score for other in texts]) for text in texts]
    assert expected_chrf(texts) == pytest.approx(plain)


def test_alignments_link_each_target_word_to_a_source_word(translate, sources):
    lines = [*sources, "", " ".join(sources)]
    for line, row, plain in zip(
        lines, translate("--alignments", lines=lines), translate(lines=lines), strict=True
    ):
        text, links = row.split("\t")
        pairs = [tuple(map(int, link.split("-"))) for link in links.split()]
        assert text == plain and sorted(target for _, target in pairs) == list(range(len(text.split())))
        assert all(source < len(line.split()) for source, _ in pairs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--top-k", 3), "without --sample"),
        (("--sample", "--beam", 4), "no use in sampling"),
        (("--n-best", 5, "--beam", 2), "at least as wide"),
        (("--mbr", 2, "--n-best", 3), "as many samples"),
        (("--sample", "--top-p", 2), "--top-p"),
        (("--format", "json"), "Did you mean 'jsonl'"),
    ],
)
def test_options_that_contradict_are_refused(trained, options, message):
    nmtkit("translate", "--model", trained, *options).refused(message)


def test_a_model_scores_pairs(trained, translator, pairs):
    rows = [*pairs[1], ("", ""), (pairs[1][0][0], pairs[1][1][1]), ("Hund " * 600, "dog " * 700)]
    write_pairs("valid", pairs[1])
    write_pairs("more", rows)
    command = "score", "--model", trained, "--source"
    whole = json.loads(nmtkit(*command, "valid.de", "valid.en", "--json").ok().out)["perplexity"]
    assert whole["score"] == pytest.approx(
        json.loads((trained / "run.json").read_text())["result"]["perplexity"], rel=1e-5
    )
    result = nmtkit(*command, "more.de", "more.en", "--per-line").ok()
    lines = list(map(float, result.out.split()))
    assert lines == pytest.approx(translator.score(*zip(*rows, strict=True)), abs=1e-4)
    assert math.exp(-sum(lines[:12]) / whole["tokens"]) == pytest.approx(whole["score"], rel=1e-5)
    assert lines[12] == 0 and lines[13] < min(lines[:2]) and "line 15" in result.err
    nmtkit(*command, "more.de", "valid.en").refused("15 lines", "12")
    nmtkit("score", "--model", trained, "valid.en").refused("--source")


def test_python_offers_the_same_choices(translator, translate, trained, sources):
    assert translator.translate(sources, mbr=4, top_k=3, seed=5) == translate(
        "--mbr", 4, "--top-k", 3, "--seed", 5
    )
    best = translator.hypotheses(sources[:1], alignments=True)[0][0]
    assert isinstance(best, package.Translation) and best.alignment
    assert Tokenizer.load(trained).decode(best.tokens) == best.text
    with pytest.raises(NmtkitError, match="top_k has no use"):
        translator.translate(sources, top_k=3)


@pytest.mark.parametrize("native", ["0", "1"])
def test_threads_can_share_a_translator(trained, sources, native, monkeypatch):
    monkeypatch.setenv("NMTKIT_NATIVE", native)
    shared = Translator.load(trained)
    jobs = [{"n_best": 2}, {"alignments": True}, {"sample": True, "seed": 1}, {"beam": 1}] * 2
    wanted = [shared.hypotheses(sources[:6], **job) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: shared.hypotheses(sources[:6], **job), jobs)) == wanted


def test_the_package_exports_what_the_docs_describe():
    table = (ROOT / "docs" / "reference" / "python.md").read_text()
    assert set(re.findall(r"^\| `([A-Z]\w+)", table, re.MULTILINE)) == set(package.__all__)
    for name in package.__all__[1:]:
        for member in (name for name in vars(getattr(package, name)) if name[0] != "_"):
            assert member in table
