"""`nmtkit distill`."""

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
from nmtkit.training.distill.student import make_student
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


@pytest.mark.parametrize("family", ["t5", "marian", "m2m100"])
def test_a_cut_vocabulary_keeps_its_rows_and_still_spells_everything(family, pairs):
    Path("published").mkdir()
    getattr(checkpoints, family)(Path("published"), pairs)
    teacher = LoadedModel.load(resolve_model(Path("published")))
    make_student(teacher, teacher.directions.choose("de-en"), [1], pairs[0][:2]).save(Path("student"))
    student = LoadedModel.load(Path("student"))
    assert len(student.target_subwords) < len(teacher.target_subwords)
    rows = [teacher.target_subwords.pieces.index(piece) for piece in student.target_subwords.pieces]
    assert np.array_equal(student.weights["embedding.weight"], teacher.weights["embedding.weight"][rows])
    name = "decoder.{}.feed_forward.outer.weight"
    assert np.array_equal(student.weights[name.format(0)], teacher.weights[name.format(1)])
    for side, subwords in enumerate((student.source_subwords, student.target_subwords)):
        lines = [pair[side] for pair in pairs[1]]
        assert list(map(subwords.decode, subwords.encode(lines))) == lines
    assert len(Translator.load("student").translate(["Der Hund."])) == 1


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
