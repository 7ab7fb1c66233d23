import dataclasses
import json
import os
import pickle
import random
import select
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, finish, flip_byte, metrics, nmtkit, spawn, started, weights
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

import nmtkit as package
from nmtkit.store.model import LoadedModel
from nmtkit.system.unicode import is_blank


@pytest.fixture
def translate(trained):
    return lambda text, *options: nmtkit("translate", "--model", trained, *options, stdin=text)


@pytest.fixture(scope="module")
def translator(trained):
    return package.Translator.load(trained)


@pytest.fixture(scope="module")
def sentences(pairs):
    return [german for german, _ in pairs[1] + pairs[2]]


def as_text(lines):
    return "".join(f"{line}\n" for line in lines)


def test_the_command_and_the_python_api_agree(translate, translator, sentences):
    assert translate(as_text(sentences)).ok().out == as_text(translator.translate(iter(sentences)))
    greedy = translator.translate(sentences, beam=1, length_penalty=0)
    assert translate(as_text(sentences), "--beam", 1, "--length-penalty", 0).ok().out == as_text(greedy)


def test_the_python_api_refuses_misuse(translator):
    with pytest.raises(TypeError, match="list of sentences"):
        translator.translate("Der Hund.")
    with pytest.raises(TypeError, match="number 2 is None"):
        translator.translate(["Hund", None])
    with pytest.raises(package.NmtkitError, match="beam"):
        translator.translate([], beam=0)
    with pytest.raises(package.NmtkitError, match="nowhere"):
        package.Translator.load("nowhere")


@pytest.mark.parametrize("inner", ["\r", "\u2028", "\x85", "\f"])
def test_only_lf_ends_a_line(translate, inner):
    assert translate(f"Der{inner}Hund\nKatze\n").ok().out == translate("Der Hund\nKatze\n").out


def test_lines_before_a_bad_byte_are_not_lost(translate):
    assert translate(b"Hund\na\xffb\n").refused("standard input, line 2").out == translate("Hund\n").out


@pytest.mark.parametrize(
    "long", ["Der Hund sieht Katzen. " * 1250, "Hund " * 5000], ids=["sentences", "words"]
)
def test_a_5000_word_line_is_split_with_a_warning(translate, translator, sentences, long):
    result = translate(as_text([sentences[0], long, sentences[1]]), "--beam", 1).ok()
    first, middle, last = result.out.splitlines()
    assert [first, last] == translator.translate(sentences[:2], beam=1)
    assert len(middle.split()) > 100
    assert "line 2: it has" in result.err


def test_blank_for_blank_and_nothing_for_nothing(translate):
    assert [bool(line) for line in translate("a\n\u200b\n \nb\n").ok().out.split("\n")] == [
        True,
        False,
        False,
        True,
        False,
    ]
    assert translate("").ok().out == ""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_line_is_answered_at_once_and_a_closed_pipe_ends_quietly(trained, translator, sentences, workers):
    with started("translate", "--model", trained, "--workers", workers, bufsize=0) as process:
        for sentence in sentences[:2]:
            process.stdin.write(f"{sentence}\n".encode())
            assert select.select([process.stdout], [], [], 120)[0]
            assert process.stdout.readline().decode() == as_text(translator.translate([sentence]))
        process.stdout.close()
        process.stdout = None
        assert finish(process, b"Hund\n") == (0, "", "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_an_error(trained):
    with Path("/dev/full").open("wb") as full:
        spawn("translate", "--model", trained, stdin=b"Hund\n", stdout=full).refused(
            "No space left", status=1
        )


def test_batching_and_order_change_nothing(translator, sentences):
    together = dict(zip(sentences, translator.translate(sentences), strict=True))
    assert len(set(together.values())) > 20
    shuffled = random.Random(0).sample(sentences, len(sentences))
    for batch_tokens in (1, 64):
        assert translator.translate(shuffled, batch_tokens=batch_tokens) == [
            together[line] for line in shuffled
        ]


def test_workers_keep_the_order_and_the_line_numbers(trained, translator, sentences):
    lines = [*sentences, "", "Der Hund " * 200, *sentences[:3]]
    result = spawn(
        "translate", "--model", trained, "--workers", 2, stdin=as_text(lines).encode(), env={"LC_ALL": "C"}
    )
    assert result.ok().out == as_text(translator.translate(lines))
    assert f"line {len(sentences) + 2}: it has" in result.err


def test_validation_bleu_is_that_of_translate_and_score(translate, trained, data):
    hypotheses = translate((data / "valid.de").read_bytes()).ok().out
    bleu = json.loads(nmtkit("score", data / "valid.en", "--json", stdin=hypotheses).ok().out)["bleu"][
        "score"
    ]
    assert 20 < bleu < 100
    assert bleu == metrics(trained, "valid_bleu")[200]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_mostly_agrees(trained, translator, sentences, precision):
    half = package.Translator.load(trained, precision=precision).translate(sentences)
    assert sum(map(str.__eq__, half, translator.translate(sentences))) >= 0.7 * len(sentences)


def test_the_model_is_found_by_variable_or_as_the_newest_run(trained, undisturbed, monkeypatch):
    nmtkit("translate").refused("no finished run", "--model")
    for name, run, when in (("a", trained, 2), ("b", undisturbed, 1)):
        os.utime(shutil.copytree(run / "model", f"runs/{name}/model"), (when, when))
    assert "runs/a/model" in nmtkit("translate").ok().err
    monkeypatch.setenv("NMTKIT_MODEL", "elsewhere")
    nmtkit("translate").refused("elsewhere")
    nmtkit("translate", "--model", trained / "checkpoints/step-200").ok()


def test_a_moved_model_works_and_a_newer_format_is_named(trained, translate):
    shutil.copytree(trained / "model", "moved")
    config = Path("moved/config.json")
    assert str(trained.parent) not in config.read_text()
    assert nmtkit("translate", "--model", "moved", stdin="Hund\n").ok().out == translate("Hund\n").out
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    nmtkit("translate", "--model", "moved").refused("format version 99", "Upgrade")


@pytest.mark.parametrize("name", ["model.safetensors", "sentencepiece.model", "config.json"])
def test_a_damaged_model_is_named(trained, name):
    path = shutil.copytree(trained / "model", Path("model")) / name
    if name != "config.json":
        flip_byte(path)
        nmtkit("translate", "--model", "model").refused(name, "damaged")
    path.write_bytes(path.read_bytes()[:100])
    nmtkit("translate", "--model", "model").refused(name, "damaged")


def test_nan_weights_are_named(trained):
    tensors = weights(trained / "model")
    tensors["embedding.weight"][7, 0] = torch.nan
    save_file(tensors, shutil.copytree(trained / "model", Path("model")) / "model.safetensors")
    nmtkit("translate", "--model", "model").refused("embedding.weight", "NaN")


def test_bad_options_are_named(translate):
    translate("", "--beam", 0).refused("--beam")
    translate("", "--device", "gpu").refused("--device")
    translate("", "--precision", "fp8").refused("fp8")


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\ufeff"), max_size=30), max_size=6)
)
@settings(max_examples=30)
def test_any_lines_give_a_line_each(undisturbed, lines):
    text = "".join(f"{line}\n" for line in ["A plain first line, so that this is taken for text.", *lines])
    outputs = nmtkit("translate", "--model", undisturbed, stdin=text).ok().out.splitlines()
    assert list(map(bool, outputs[1:])) == [not is_blank(line) for line in lines]


def edited_copy(run, edit):
    """A copy of a run's model, with `edit` applied to its config.json."""
    path = Path(shutil.copytree(run / "model", "edited"), "config.json")
    config = json.loads(path.read_text())
    edit(config)
    path.write_text(json.dumps(config))
    return path.parent


def test_a_translation_that_is_cut_off_is_reported_by_its_line(trained, sentences):
    model = edited_copy(
        trained, lambda config: config["search"].update(max_extra_tokens=0, max_length_ratio=None)
    )
    result = nmtkit("translate", "--model", model, "--format", "jsonl", "--beam", 1, stdin="\nHund\n").ok()
    assert [json.loads(line)["finish_reason"] for line in result.out.splitlines()] == ["end", "length"]
    assert "line 2: the translation reached the length limit" in result.err


def test_a_length_ratio_lets_a_long_translation_finish(trained):
    model = edited_copy(
        trained, lambda config: config["search"].update(max_extra_tokens=0, max_length_ratio=10)
    )
    ((best,),) = package.Translator.load(model).hypotheses(["Der Hund"], beam=1)
    assert best.finish_reason == "end" and len(best.tokens) > 2


def test_an_n_best_list_says_that_it_ignores_the_beam_margin(translate):
    assert (
        "ignores the beam margin of 2.5" in translate("Hund\n", "--n-best", 2, "--beam-margin", 2.5).ok().err
    )


def test_a_template_outside_the_vocabulary_is_refused(trained):
    model = edited_copy(trained, lambda config: config["directions"][0].update(end=10**6))
    nmtkit("translate", "--model", model).refused("not in the vocabulary")


@pytest.mark.parametrize("native", ["0", "1"])
def test_running_out_of_memory_while_loading_is_not_called_damage(translate, monkeypatch, native):
    def exhausted(*arguments, **keywords):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory") if native == "0" else MemoryError

    monkeypatch.setenv("NMTKIT_NATIVE", native)
    monkeypatch.setattr("nmtkit.models.registry.ModelConfig.build", exhausted)
    monkeypatch.setattr("nmtkit.engine.model.EngineModel._add_matrices", exhausted)
    translate("").refused("too little memory to load", status=1)


@pytest.mark.parametrize(("precision", "cause"), [("fp32", "has diverged"), ("bf16", "try fp32")])
def test_scores_that_overflow_are_given_their_true_cause(trained, precision, cause):
    model = LoadedModel.load(trained / "model")
    huge = {name: weight * np.float32(1e30) for name, weight in model.weights.items()}
    dataclasses.replace(model, weights=huge).save(Path("huge"))
    nmtkit("translate", "--model", "huge", "--precision", precision, stdin="Hund\n").refused(cause, status=1)


def test_an_export_is_named_for_what_it_is():
    exported = ROOT / "tests/stored/1/post-sinusoidal-bpe-exported/exported"
    nmtkit("translate", "--model", exported).refused("is an export for CTranslate2")


def test_ctrl_c_stops_a_search_that_would_take_hours(trained, sentences):
    endless = {"beam": 10_000, "length_penalty": 10, "max_extra_tokens": 100_000}
    model = edited_copy(trained, lambda config: config["search"].update(endless))
    with started("translate", "--model", model, bufsize=0) as process:
        process.stdin.write(b"\n")
        process.stdout.readline()
        process.stdin.write(as_text(sentences).encode())
        time.sleep(0.5)  # for the search to begin
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in finish(process).err


def test_a_translator_is_pickled_as_its_path(trained, translator, sentences):
    pickled = pickle.dumps(translator)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).translate(sentences) == translator.translate(sentences)
