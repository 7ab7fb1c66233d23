"""COMET, BERTScore and similarity, on tiny models with random weights."""

import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import metrics, nmtkit, write_pairs

from nmtkit import Translator
from nmtkit.metrics import registry
from nmtkit.metrics.comet import sparsemax
from nmtkit.metrics.encoder import Encoder
from nmtkit.metrics.registry import MetricOptions, find_metric
from nmtkit.scoring.base import Batch

RECORDED = Path(__file__).with_name("recorded")
ROWS, SCORES = json.loads((RECORDED / "scores.json").read_text()).values()
SOURCES, HYPOTHESES, REFERENCES = ([row[side] for row in ROWS] for side in ("src", "mt", "ref"))


@pytest.fixture(autouse=True)
def files():
    registry._neural_metric.cache_clear()
    shutil.copytree(RECORDED, ".", dirs_exist_ok=True)
    write_pairs("a", list(zip(SOURCES, HYPOTHESES, REFERENCES, strict=True)), ("src", "mt", "ref"))


def score(name, model, *more):
    return nmtkit("score", "--hyp", "a.mt", "--metric", name, "--metric-model", model, *more)


def by_line(*arguments):
    return list(map(float, score(*arguments, "--per-line").ok().out.split()))


@pytest.mark.parametrize("native", ["0", "1"], ids=["torch", "engine"])
@pytest.mark.parametrize("model", SCORES)
def test_comet_scores_as_unbabel_comet_does(model, native, monkeypatch):
    monkeypatch.setenv("NMTKIT_NATIVE", native)
    references = ["a.ref"] if model in ("comet", "unite") else []
    assert by_line("comet", model, "--source", "a.src", *references) == pytest.approx(SCORES[model], abs=1e-5)


def test_a_published_unified_model_uses_softmax_whatever_its_settings_say():
    def changed(transformation, version):
        registry._neural_metric.cache_clear()
        settings = (RECORDED / "kiwi/hparams.yaml").read_text()
        Path("kiwi/hparams.yaml").write_text(settings.replace(": sparsemax", f": {transformation}"))
        checkpoint = torch.load(RECORDED / "kiwi/checkpoints/model.ckpt")
        torch.save(checkpoint | {"pytorch-lightning_version": version}, "kiwi/checkpoints/model.ckpt")
        return by_line("comet", "kiwi", "--source", "a.src")

    assert changed("sparsemax", "1.6.4") == changed("sparsemax_patch", "2.6.0") == changed("softmax", "2.6.0")
    assert changed("softmax", "2.6.0") != pytest.approx(SCORES["kiwi"], abs=1e-4)


def test_sparsemax_is_a_projection():
    assert sparsemax(torch.tensor([0.5, 2.0, 1.5])).tolist() == [0, 0.75, 0.25]


def plain_bertscore(hypothesis, reference):
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained("encoder"), AutoModel.from_pretrained("encoder")
    left, right = (
        model(
            **tokenizer(text, truncation=True, return_tensors="pt"), output_hidden_states=True
        ).hidden_states[3][0]
        for text in (hypothesis, reference)
    )
    cosines = torch.cosine_similarity(left[:, None], right[None], dim=2).detach()
    precision, recall = cosines[1:-1].amax(1).mean(), cosines[:, 1:-1].amax(0).mean()
    return float(2 * precision * recall / (precision + recall))


def test_bertscore_is_that_of_each_pair_alone_and_int8_is_close():
    wanted = list(map(plain_bertscore, HYPOTHESES, REFERENCES))
    assert by_line("bertscore", "encoder", "a.ref", "--precision", "fp32") == pytest.approx(wanted, abs=1e-5)
    assert by_line("bertscore", "encoder", "a.ref", "--precision", "int8") == pytest.approx(wanted, abs=0.02)
    assert by_line("bertscore", "encoder", "a.ref", "a.mt") == pytest.approx([1] * 4, abs=1e-5)


def test_each_distinct_sentence_is_encoded_once_and_a_blank_one_scores_0(monkeypatch):
    encoded = []
    encode = Encoder._encode_batch
    monkeypatch.setattr(
        Encoder, "_encode_batch", lambda self, batch, pool: encoded.extend(batch) or encode(self, batch, pool)
    )
    metric = find_metric("bertscore", MetricOptions(model="encoder"))
    scores = metric.system_scores([Batch(lines, [["a b", "c"]]) for lines in (["a b", "d"], ["d", " "])])
    assert len(encoded) == 4 and scores[1, 1] == 0


def test_the_signature_names_the_model_and_the_licence_is_told_once():
    Path("encoder/README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    first = score("similarity", "encoder", "--source", "a.src").ok()
    assert "model:encoder@" in first.out and "cc-by-nc-4.0. It allows no commercial use" in first.err
    registry._neural_metric.cache_clear()
    assert "licence" not in score("similarity", "encoder", "--source", "a.src").ok().err


def test_a_neural_metric_has_intervals_and_significance():
    found = json.loads(score("bertscore", "encoder", "a.ref", "--hyp", "a.ref", "--json").ok().out)[
        "bertscore"
    ]
    worse, perfect = found["systems"]
    assert (
        worse["ci"] > 0.001 > perfect["ci"]
        and perfect["score"] == pytest.approx(1)
        and 0 < perfect["p_value"] < 0.2
    )


@pytest.mark.parametrize("name", ["bleu", "ter", "bertscore", "similarity"])
def test_mbr_chooses_the_sample_that_the_metric_likes_best(trained, name):
    model = "encoder" if name in registry.NEURAL_METRICS else None
    translator = Translator.load(trained, seed=1, temperature=1.5, protect=False)
    source = "Der Hund sieht die Katze."
    samples = [sample.text for sample in translator.hypotheses([source], sample=True, n_best=5)[0]]
    metric = find_metric(name, MetricOptions("en", model=model))
    means = [metric.segment_scores(Batch([sample] * 5, [samples], [source] * 5)).mean() for sample in samples]
    best = samples[np.argmin(means) if name == "ter" else np.argmax(means)]
    assert len(set(samples)) > 2 and translator.translate(
        [source], mbr=5, metric=name, metric_model=model
    ) == [best]


def test_validation_selects_by_a_neural_metric(recipe):
    nmtkit(
        "train",
        recipe,
        "train.select_by=comet",
        "train.metric_model=comet",
        "train.max_steps=2",
        "--out",
        "run",
    ).ok()
    assert 0 < metrics("run", "valid_comet")[2] < 1


def test_clean_rejects_by_similarity(monkeypatch):
    pairs = [
        ("The dog sleeps in the garden.", "Der Hund schläft im Garten."),
        ("We like the old town.", "Morgen fährt kein Zug mehr."),
    ]
    monkeypatch.setattr(
        "nmtkit.metrics.matching.Similarity._scores",
        lambda self, cases: [0.9 if "dog" in case.source else 0.2 for case in cases],
    )
    write_pairs("crawl", pairs, ("en", "de"))
    nmtkit(
        "clean",
        "crawl",
        "--langs",
        "en-de",
        "--out",
        "out",
        "--metric",
        "similarity",
        "--metric-model",
        "encoder",
    ).ok()
    assert (
        Path("out/kept.en").read_text() == f"{pairs[0][0]}\n"
        and "2\tmisaligned" in Path("out/rejected.tsv").read_text()
    )
    write_pairs("crawl", pairs, ("en", "gn"))
    nmtkit("clean", "crawl", "--langs", "en-gn", "--out", "out", "--metric", "similarity").refused("Guarani")
    nmtkit("clean", "crawl", "--langs", "en-de", "--out", "out", "--metric", "bleu").refused("similarity")


class Hostile:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_code_in_a_checkpoint_is_run():
    path = Path("comet/checkpoints/model.ckpt")
    torch.save(torch.load(path) | {"callbacks": {Hostile: Hostile()}}, path)
    assert by_line("comet", "comet", "a.ref", "--source", "a.src") == pytest.approx(SCORES["comet"], abs=1e-5)
    registry._neural_metric.cache_clear()
    path.unlink()
    path.write_bytes(pickle.dumps(Hostile()))
    score("comet", "comet", "a.ref", "--source", "a.src").refused("damaged")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/constants.pkl", pickle.dumps(Hostile()))
    score("comet", "comet", "a.ref", "--source", "a.src").refused("not a checkpoint")
    assert not Path("ran").exists()


def test_misuse_is_named():
    score("comet", "comet", "a.ref").refused("needs the source")
    score("comet", "comet", "--source", "a.src").refused("needs a file of references")
    score("comet", "encoder", "--source", "a.src").refused("has no hparams.yaml")
    score("bertscore", "absent", "a.ref").refused("does not exist")
    score("bertscore", "encoder", "a.ref", "--precision", "int4").refused("--precision")
    score("bleu", "encoder", "a.ref").refused("--metric-model has no use")
    score("bertscore", "encoder", "a.ref", "--metric", "similarity").refused("exactly one")
    nmtkit("score", "--hyp", "a.mt").refused("references")
    Path("kiwi/hparams.yaml").write_text("class_identifier: xcomet_metric\n")
    score("comet", "kiwi", "--source", "a.src").refused("not of a COMET model that nmtkit runs")


def test_the_real_encoder_tells_a_translation_from_a_copy_and_from_another_sentence():
    source = "The museum is closed on Mondays."
    lines = ["Das Museum ist montags geschlossen.", "Das Museum hat ein schönes Café.", source]
    write_pairs("b", [(source, line) for line in lines], ("en", "de"))
    result = nmtkit("score", "--source", "b.en", "--hyp", "b.de", "--metric", "similarity", "--per-line")
    if "cannot be fetched" in result.err:
        pytest.skip("the encoder cannot be downloaded here")
    good, other, copy = map(float, result.ok().out.split())
    assert good > max(other, copy) + 0.1
