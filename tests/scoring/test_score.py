import gzip
import json
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from helpers import SHARED, needs_real_data, nmtkit, spawn
from sacrebleu.tokenizers import tokenizer_spm

from nmtkit.errors import InputError
from nmtkit.metrics.registry import MetricOptions, find_metric
from nmtkit.scoring.base import Batch, Metric
from nmtkit.scoring.tokenizers import paper_tokenizer

REFERENCES = ["Die müde Katze schläft auf dem Sofa.", "Ein Hund bellt laut im Vor-Garten."]
HYPOTHESES = ["Die müde Katze schläft auf einem Sofa.", "ein Hund bellt laut im Vor-Garten."]


def score(*options, references=REFERENCES, hypotheses=HYPOTHESES):
    Path("ref").write_text("".join(f"{line}\n" for line in references))
    return nmtkit("score", "ref", *options, stdin="".join(f"{line}\n" for line in hypotheses))


def figures(result):
    return json.loads(result.ok().out)


def test_scores_equal_those_of_sacrebleu():
    theirs = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF(), "ter": sacrebleu.TER()}
    theirs["chrf++"] = sacrebleu.CHRF(word_order=2)
    ours = figures(score("--json", *(f"--metric={name}" for name in theirs)))
    for name, metric in theirs.items():
        assert find_metric(name).corpus_score(Batch(HYPOTHESES, [REFERENCES])).score == ours[name]["score"]
        assert find_metric(name).higher_is_better == (name != "ter")
        assert ours[name]["score"] == metric.corpus_score(HYPOTHESES, [REFERENCES]).score
        assert ours[name]["signature"] == str(metric.get_signature())
    assert score().ok().out.startswith(f"BLEU = {ours['bleu']['score']:.2f}")


def test_case_and_tokenizer_can_be_chosen():
    expected = sacrebleu.corpus_bleu(HYPOTHESES, [REFERENCES], lowercase=True, tokenize="intl")
    assert figures(score("--json", "--lowercase", "--tokenize", "intl"))["bleu"]["score"] == expected.score


@needs_real_data
@pytest.mark.parametrize(
    ("system", "references", "bleu", "chrf"),
    [
        ("Facebook-AI", "A", 31.2581, 60.6454),
        ("Facebook-AI", "ACD", 61.9962, 73.4594),
        ("UEdin", "A", 29.9017, 59.4693),
        ("UEdin", "ACD", 57.0256, 70.7844),
    ],
)
def test_published_wmt21_scores(system, references, bleu, chrf):
    files = [SHARED / f"scores/wmt21.ref.{letter}.de" for letter in references]
    hypotheses = SHARED / f"scores/wmt21.hyp.{system}.de"
    ours = figures(
        nmtkit("score", *files, "--hyp", hypotheses, "--metric", "bleu", "--metric", "chrf", "--json")
    )
    assert (round(ours["bleu"]["score"], 4), round(ours["chrf"]["score"], 4)) == (bleu, chrf)


@needs_real_data
def test_published_token_counts_of_newstest2014():
    path = SHARED / "wmt/newstest2014.en-de.de.gz"
    metrics = "--metric", "bleu", "--metric", "paper-bleu"
    ours = figures(
        nmtkit("score", path, *metrics, "--lang", "de", "--json", stdin=gzip.decompress(path.read_bytes()))
    )
    assert (ours["bleu"]["ref_len"], ours["paper-bleu"]["ref_len"]) == (62_688, 64_496)


def test_the_papers_hyphen_rule_makes_one_pass():
    assert paper_tokenizer("de")("a-b-c Vor-Garten, x - y").split() == [
        *["a", "##AT##-##AT##", "b-c", "Vor", "##AT##-##AT##", "Garten", ",", "x", "-", "y"]
    ]


def test_untidy_text_scores_the_same():
    untidy = [
        "\ufeff" + unicodedata.normalize("NFD", HYPOTHESES[0]),
        HYPOTHESES[1].replace(" ", "\r", 1) + "\r",
    ]
    assert score(hypotheses=untidy).ok().out == score().ok().out


def test_unequal_counts_are_refused():
    assert score(hypotheses=HYPOTHESES[:1]).refused("standard input has 1 ", "ref has 2").out == ""
    Path("short").write_text("one\n")
    score("short").refused("short has 1")
    score(references=[], hypotheses=[]).refused("empty")


def test_the_tokenizer_follows_the_language(monkeypatch):
    assert "tok:zh" in score(references=["猫在沙发上睡觉。"], hypotheses=["猫在睡觉。"]).ok().out
    assert (
        "tok:zh" in score("--lang", "zh_CN", references=["The 猫 sleeps here."], hypotheses=["猫"]).ok().out
    )
    monkeypatch.setitem(sys.modules, "sacrebleu.tokenizers.tokenizer_ja_mecab", None)
    score(references=["猫はソファで寝ています。"], hypotheses=["猫です。"]).refused("sacrebleu[ja]")


@pytest.mark.parametrize(("given", "meant"), [("cn", "zh"), ("JP", "ja"), ("cz", "cs")])
def test_a_country_is_not_a_language(given, meant):
    score("--lang", given).refused("--lang", f"Did you mean {meant}?")
    score("--lang", "xx").ok()


def test_a_script_that_the_default_tokenizer_does_not_suit_is_noticed():
    thai = {"references": ["แมวนอนอยู่บนโซฟา"], "hypotheses": ["แมวนอนอยู่บนเตียง"]}
    for options in ([], ["--lang", "th"], ["--lang", "tha_Thai"]):
        assert "tok:char" in score(*options, **thai).ok().out
    assert "does not suit Thai" in score("--metric", "ter", **thai).ok().err
    chinese = ["猫在沙发上睡觉。"]
    for language in ("cn", "de"):
        bleu = find_metric("bleu", MetricOptions(language), chinese)
        assert bleu.corpus_score(Batch(["猫在沙发上。"], [chinese])).score > 40


@pytest.mark.parametrize(
    ("language", "text", "remedy"),
    [
        ("de", "猫在沙发上睡觉。", "Did you mean zh?"),
        ("tw", "猫在沙发上睡觉。", "Did you mean zh?"),
        ("zh", "猫はソファで寝ています。", "Did you mean ja?"),
        ("th", "The cat sleeps on the sofa.", "Check the files"),
    ],
)
def test_a_language_that_contradicts_the_references_script_is_refused(language, text, remedy):
    score("--lang", language, references=[text], hypotheses=[text]).refused("another script", remedy)
    score("--lang", language, "--tokenize", "char", references=[text], hypotheses=[text]).ok()


@pytest.mark.parametrize(
    ("hypotheses", "kind"),
    [
        (["1\t-0.250000\tDie Katze.", "2\t0.000000\t"], "--n-best"),
        (["1\t-0.250000\tDie Katze.", "1\t-1.500000\tKatze.", "2\t-0.100000\tHund."], "--n-best"),
        (["0 ||| Die Katze . ||| F0= -1.2 ||| -0.3"], "n-best list"),
        (['{"line": 1, "text": "Die Katze."}', '{"line": 2, "text": ""}'], "JSON Lines"),
        (["Die Katze.\t0-0 1-1", "\t"], "--alignments"),
    ],
)
def test_output_that_is_not_plain_text_is_named(hypotheses, kind):
    score(hypotheses=hypotheses).refused("standard input is", kind)
    score(references=hypotheses).refused("ref is", kind)
    assert "scored as text" in score(references=hypotheses, hypotheses=hypotheses).ok().err
    score(hypotheses=[hypotheses[0], "Ein Hund."]).ok()


@pytest.fixture
def flores(monkeypatch, tmp_path):
    """The file from which sacreBLEU now downloads its FLORES-200 model."""
    published = tmp_path / "published.model"
    monkeypatch.setitem(tokenizer_spm.SPM_MODELS["flores200"], "url", published.as_uri())
    monkeypatch.setattr(tokenizer_spm, "SACREBLEU_DIR", str(tmp_path / "sacrebleu"))
    return published


@pytest.mark.parametrize("options", [[], ["--lowercase"]])
def test_spbleu_equals_that_of_sacrebleu(flores, data, options):
    flores.write_bytes((data / "sentencepiece.model").read_bytes())
    command = "--metric", "spbleu", "--json", *options
    downloaded = figures(score(*command))["spbleu"]
    named = figures(score(*command, "--spm-model", flores, "--confidence"))["spbleu"]
    theirs = sacrebleu.corpus_bleu(HYPOTHESES, [REFERENCES], lowercase=bool(options), tokenize="flores200")
    assert downloaded["score"] == named["score"] == theirs.score
    assert "tok:flores200" in downloaded["signature"] and "tok:spm-" in named["signature"]


def test_a_missing_spbleu_model_is_explained(flores):
    cached = Path("sacrebleu/models/published.model")
    score("--metric", "spbleu").refused("Cannot download", cached)
    cached.touch()
    with pytest.raises(InputError, match="Cannot download"):
        find_metric("spbleu")
    flores.write_text("<html>Please log in</html>")
    score("--metric", "spbleu").refused("Cannot download")
    assert not cached.exists()
    cached.write_text("cut short")
    score("--metric", "spbleu").refused(cached, "Remove it")
    score("--metric", "spbleu", "--spm-model", "ref").refused("--spm-model", "not a SentencePiece model")
    score("--spm-model", "ref").refused("--metric spbleu")


OUTSIDE_METRICS = """
def errors(hypotheses, references):
    return sum(one != other for one, other in zip(hypotheses, references))

errors.higher_is_better = False

def growth(hypotheses, references, sources):
    return len(" ".join(hypotheses).split()) / len(" ".join(sources).split())

def silent(hypotheses, references):
    pass
"""


def test_another_package_adds_metrics(monkeypatch):
    Path("outside_metrics.py").write_text(OUTSIDE_METRICS)
    Path("outside-1.dist-info").mkdir()
    Path("outside-1.dist-info/METADATA").write_text("Name: outside\nVersion: 1\n")
    entries = [f"{name} = outside_metrics:{name.lower()}" for name in ("Errors", "growth", "silent", "gone")]
    Path("outside-1.dist-info/entry_points.txt").write_text("\n".join(["[nmtkit.metrics]", *entries]))
    monkeypatch.syspath_prepend(Path.cwd())

    found = figures(score("--metric", "errors", "--metric", "bleu", "--json"))
    assert found["errors"] == {"score": 2, "signature": "case:mixed|package:outside-1"}
    assert score("--metric", "errors", "--per-line", "--lowercase").ok().out == "1.000000\n0.000000\n"
    metric = find_metric("errors")
    assert metric.corpus_score(Batch(["a", "b"], [["a", "c"]])).score == 1 and not metric.higher_is_better
    assert metric.utilities("", ["a", "b", "b"]).argmax() == 1

    Path("source").write_text("The cat sleeps.\nA dog barks loudly.\n")
    assert figures(score("--metric", "growth", "--source", "source", "--json"))["growth"]["score"] == 13 / 7
    assert find_metric("growth").segment_scores(Batch(["x"], [["y"]], ["a b"])) == [0.5]
    score("--metric", "growth").refused("--source")
    score("--source", "source").refused("--source has no use")
    score("--metric", "error").refused("Did you mean 'errors'")
    # The function is a sum, so it is called on each resample: 0, 1 or 2 of the two lines are the wrong one.
    resampled = figures(score("--metric", "errors", "--lowercase", "--confidence", "--json"))["errors"]
    assert (resampled["score"], resampled["ci"]) == (1, 1) and resampled["mean"] == pytest.approx(1, abs=0.1)
    score("--metric", "errors", "ref").refused("one set of references")
    score("--metric", "gone").refused("cannot be loaded")
    score("--metric", "silent").refused("not a number", status=1)


@pytest.mark.parametrize("line", ["Kat@@ ze", "▁Kat ze"])
def test_hypotheses_with_subword_marks_get_a_warning(line):
    assert "line 2" in score(hypotheses=["gut", line]).ok().err


def test_bad_options_are_named():
    score("--metric", "blue").refused("Did you mean 'bleu'")
    score("--metric", "paper-bleu").refused("--lang")
    score("--tokenize", "13b").refused("13a")
    nmtkit("score", "absent").refused("absent")


def test_lines_are_scored_as_sacrebleu_scores_sentences():
    Path("ref").write_text("The dog runs.\nA cat\n\n")
    hypotheses = ["The dog ran.", "A cat", "x"]
    command = "score", "ref", "--per-line", "--metric", "bleu", "--metric", "chrf"
    rows = nmtkit(*command, stdin="\n".join(hypotheses)).ok().out.splitlines()
    for row, hypothesis, reference in zip(rows, hypotheses, ["The dog runs.", "A cat", ""], strict=True):
        wanted = [
            metric(hypothesis, [reference]).score
            for metric in (sacrebleu.sentence_bleu, sacrebleu.sentence_chrf)
        ]
        assert list(map(float, row.split("\t"))) == pytest.approx(wanted, abs=1e-5)
    last = nmtkit(*command, "--json", stdin="\n".join(hypotheses)).ok().out.splitlines()[-1]
    assert json.loads(last) == {"line": 3, "bleu": 0, "chrf": 0}
    nmtkit(*command, "--confidence").refused("--per-line")


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_real_data)])
def test_intervals_and_p_values_are_those_of_sacrebleus_command(real, pairs):
    files = [SHARED / "scores" / f"wmt21.{name}.de" for name in ("ref.A", "hyp.Facebook-AI", "hyp.UEdin")]
    if not real:
        files = [Path(name) for name in "abc"]
        for file, word in zip(files, ("zzz", "two", "an"), strict=True):
            file.write_text("".join(english.replace(word, "x") + "\n" for _, english in pairs[0][:50]))
    reference, first, second = files
    command = [sys.executable, "-m", "sacrebleu"]
    theirs = json.loads(spawn(reference, "-i", first, second, "--paired-bs", command=command).ok().out)
    ours = json.loads(nmtkit("score", reference, "--hyp", first, "--hyp", second, "--json").ok().out)["bleu"]
    for one, other in zip(ours["systems"], theirs, strict=True):
        assert {key: one.get(key) for key in other["BLEU"]} == pytest.approx(other["BLEU"])
    if not real:
        assert "means nothing" in nmtkit("score", reference, "--hyp", first, "--hyp", first).ok().err
    alone = json.loads(nmtkit("score", reference, "--hyp", first, "--confidence", "--json").ok().out)["bleu"]
    assert (alone["mean"], alone["ci"]) == (ours["mean"], ours["ci"])


def test_the_bootstrap_of_a_mean_agrees_with_theory():
    class Length(Metric):
        name = signature = "length"

        def segment_scores(self, batch):
            return np.array(list(map(len, batch.hypotheses)), float)

    rng = np.random.default_rng(0)
    lengths = rng.integers(10, 30, 400)
    systems = [lengths, lengths + rng.integers(0, 2, 400), rng.permutation(lengths), lengths]
    base, longer, shuffled, same = Length().bootstrap(
        [Batch(["x" * size for size in own]) for own in systems]
    )
    assert base.details["ci"] == pytest.approx(1.96 * lengths.std() / 20, rel=0.1)
    assert (
        longer.details["p_value"] < 0.002
        and shuffled.details["p_value"] > 0.3
        and same.details["p_value"] == 1
    )
