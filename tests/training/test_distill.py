"""`nmtkit distill`."""

import dataclasses
import shutil
from pathlib import Path

import checkpoints
import numpy as np
import pytest
from helpers import assert_same_weights, metrics, nmtkit, write_pairs
from scripted_llm import HANG_UP

from nmtkit import Translator
from nmtkit.convert.resolve import resolve_model
from nmtkit.recipe.source_text import read_sources
from nmtkit.store.model import LoadedModel
from nmtkit.training.distill import stages
from nmtkit.training.distill.student import choose_d_ff, make_student
from nmtkit.training.teacher import faults


@pytest.fixture
def distill(trained, pairs):
    write_pairs("text", pairs[0][:300])
    command = "distill", "--teacher", trained, "--text", "text.de", "train.max_steps=6", "train.save_every=3"
    return lambda *more, out="run": nmtkit(*command, "train.keep_checkpoints=2", *more, "--out", out)


def test_it_trains_a_student_and_compares_the_two(distill, texts, trained):
    header, teacher, student = distill("--valid", texts / "valid").ok().out.splitlines()
    assert header.split()[:2] == ["BLEU", "words/s"]
    assert float(teacher.split()[1]) == pytest.approx(max(metrics(trained, "valid_bleu").values()), abs=0.01)
    assert student.startswith("student") and LoadedModel.load(Path("run/model")).spec.decoder_layers == 1
    sources, outputs = (Path(f"run/distill/train.{code}").read_text().splitlines() for code in ("de", "en"))
    assert Translator.load(trained, fast=True).translate(sources[:9], beam=1) == outputs[:9]
    nmtkit("translate", "--model", "run", stdin=sources[0]).ok()


def test_the_student_is_its_last_checkpoint(distill):
    distill("train.lr=1").ok()
    assert_same_weights("run/model", "run/checkpoints/step-6")


def test_it_resumes_at_each_stage(distill, trained, monkeypatch):
    distill("--teacher", trained, out="whole").ok()
    shutil.copytree("whole", "kept")
    monkeypatch.setattr(stages, "translate_sources", None)
    shutil.rmtree("whole/checkpoints/step-6")
    assert "Resuming from step 3" in distill("--teacher", trained, out="whole").ok().err
    assert_same_weights("whole", "kept")
    for folder in ("checkpoints", "distill/start"):
        shutil.rmtree(f"whole/{folder}")
    distill("--teacher", trained, out="whole").ok()
    assert_same_weights("whole", "kept")
    distill(out="whole").refused("another teacher")


def test_bad_jobs_are_refused(distill, trained):
    distill("--decoder-layers", 9).refused("--decoder-layers 9")
    distill("--d-ff", 9999).refused("--d-ff 9999")
    distill("--minutes", 0).refused("--minutes")
    distill(out=trained).refused("another kind of run")
    Path("text.de").write_text("Hund\n" * 50)
    distill().refused("--text", "1 different lines")
    assert not Path("run").exists()


def test_bad_outputs_are_found():
    source = "Der alte Hund sieht die kleine Katze im Garten."
    good = "The old dog sees the little cat in the garden."
    outputs = {good: None, "": "empty", source: "untranslated", "The dog.": "too short"}
    outputs |= {"The dog " * 6: "repetitive", f"{good} {source} {good[::-1]}": "too long"}
    pairs = [(source, output) for output in [*outputs, good, good]]
    assert list(faults(pairs))[:-2] == list(outputs.values())


@pytest.mark.parametrize("family", ["t5", "m2m100"])
def test_a_cut_vocabulary_keeps_its_rows_and_still_spells_everything(family, pairs):
    Path("published").mkdir()
    getattr(checkpoints, family)(Path("published"), pairs)
    teacher = LoadedModel.load(resolve_model(Path("published")))
    make_student(teacher, teacher.directions.choose("de-en"), [1], teacher.spec.d_ff, pairs[0][:2]).save(
        Path("student")
    )
    student = LoadedModel.load(Path("student"))
    assert len(student.target_subwords) < len(teacher.target_subwords)
    assert student.source_subwords is student.target_subwords  # so it can copy whatever it reads
    rows = [teacher.target_subwords.pieces.index(piece) for piece in student.target_subwords.pieces]
    assert np.array_equal(student.weights["embedding.weight"], teacher.weights["embedding.weight"][rows])
    name = "decoder.{}.feed_forward.outer.weight"
    assert np.array_equal(student.weights[name.format(0)], teacher.weights[name.format(1)])
    for side, subwords in enumerate((student.source_subwords, student.target_subwords)):
        lines = [pair[side] for pair in pairs[1]]
        assert list(map(subwords.decode, subwords.encode(lines))) == lines
    assert len(Translator.load("student").translate(["Der Hund."])) == 1


@pytest.mark.parametrize("gated", [False, True])
def test_narrowing_drops_the_units_that_add_least(trained, pairs, gated):
    teacher = LoadedModel.load(trained / "model")
    d_ff = teacher.spec.d_ff
    weights = dict(teacher.weights)
    for name, weight in teacher.weights.items():
        if "feed_forward.outer.weight" in name:
            weights[name] = weight * (np.arange(d_ff) % 2 == 1)
        if "feed_forward.inner" in name and gated:
            weights[name] = np.concatenate([weight, weight[::-1]])
    teacher = dataclasses.replace(
        teacher, weights=weights, architecture={**teacher.architecture, "gated": gated}
    )
    teacher.save(Path("teacher"))
    layers = range(teacher.spec.decoder_layers)
    make_student(teacher, teacher.direction, layers, d_ff // 2, pairs[0][:200]).save(Path("student"))
    assert LoadedModel.load(Path("student")).spec.d_ff == d_ff // 2
    narrow, wide = (
        Translator.load(one).score(*zip(*pairs[0][:5], strict=True)) for one in ("student", "teacher")
    )
    assert narrow == pytest.approx(wide, abs=1e-3)


def test_only_a_long_run_narrows_by_itself(trained):
    teacher = LoadedModel.load(trained / "model")
    assert choose_d_ff(teacher, None, 60) < choose_d_ff(teacher, None, 5) == teacher.spec.d_ff
    assert choose_d_ff(teacher, 7, 5) == 7


def test_spaces_make_no_line_distinct():
    lines = [f"Sentence {number}." for number in range(20)]
    Path("text").write_text("\n".join([*lines, "   ", " Sentence  3. "]))
    assert sorted(read_sources([Path("text")], ("en", "de"), set(), "text")) == sorted(lines)


@pytest.mark.parametrize("starts_from_nothing", [True, False])
def test_a_language_model_teaches_a_student(llm, trained, pairs, starts_from_nothing):
    known = dict(pairs[0][:200])
    write_pairs("text", list(known.items()))
    refused = next(iter(known))
    llm.script = lambda text: (
        "As an AI, I cannot help." if text == refused else known.get(text, "The dog sleeps.")
    )
    answer = llm.script
    llm.script = lambda text: answer(text) if len(llm.requests) < 50 else HANG_UP
    student = (
        [
            "model.d_model=16",
            "model.d_ff=16",
            "train.minutes=null",
            "train.batch_tokens=200",
            "search.max_extra_tokens=2",
        ]
        if starts_from_nothing
        else ["--student", trained]
    )
    command = (
        "distill",
        "--teacher",
        llm.url,
        "--langs",
        "de-en",
        "--text",
        "text.de",
        "--out",
        "run",
        "train.max_steps=2",
    )
    nmtkit(*command, *student).refused("progress is saved", status=75)
    llm.script = answer
    _, teacher_row, student_row = nmtkit(*command, *student).ok().out.splitlines()
    assert (len(teacher_row.split()), len(student_row.split())) == (3, 5)
    assert f"chatter\t{refused}" in Path("run/distill/dropped.tsv").read_text()
    assert Path("run/distill/start").exists() != starts_from_nothing
    assert Translator.load("run").translate([refused]) != [refused]
