"""No-break spaces are kept by new vocabularies, and folded by the ones that were stored before."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from checkpoints import edit_json
from helpers import LEARNED_KINDS, ROOT, manifest, nmtkit, write_pairs

from nmtkit import Tokenizer, Translator
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.formats.corpus.tables.columns import find_columns
from nmtkit.store.model import LoadedModel
from nmtkit.system.unicode import normalize

RELEASED = ROOT / "tests" / "stored" / "1" / "post-sinusoidal-bpe-exported"
GERMAN = "Der Hund läuft 10\u00a0km."
FRENCH = "Le chien court 10\u202fkm\u2007!"


def prepare(*options):
    write_pairs("text", [(f"\u00a0{GERMAN}\u202f", FRENCH), ("Der Hund.", "Le chien.")], ("de", "fr"))
    files = "--train", "text", "--valid", "text", "--test", "text", "--keep-held-out"
    nmtkit("prepare", "--langs", "de-fr", *files, *options, "--out", "data").ok()
    return PreparedData(Path("data"))


@pytest.mark.parametrize("space", "\u00a0\u202f\u2007")
def test_only_a_no_break_space_inside_a_line_is_kept(space):
    assert normalize(f"{space} a{space}b\t\u2003c {space}") == f"a{space}b c"
    assert normalize(space) == ""


@pytest.mark.parametrize("kind", [kind for kind in LEARNED_KINDS if kind != "word"])
def test_prepared_data_keeps_them(kind):
    data = prepare("--subwords", kind, "--max-ratio", 9)
    assert data.held_out("valid")[0] == data.held_out("test")[0] == (GERMAN, FRENCH)
    assert FRENCH in map(data.vocabulary["fr"].decode, data.shards().sentences(np.arange(2), 1))


def test_a_new_model_writes_them_and_aligns_whole_words():
    prepare()
    model = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "d_ff": 32, "heads": 2, "dropout": 0}
    train = {"max_steps": 100, "warmup_steps": 10, "lr": 0.01}
    Path("recipe.yaml").write_text(json.dumps({"data": {"path": "data"}, "model": model, "train": train}))
    nmtkit("train", "recipe.yaml", "--out", "run").ok()
    ((best,),) = Translator.load("run").hypotheses([GERMAN], alignments=True)
    assert best.text == FRENCH
    assert sorted(target for _, target in best.alignment) == [0, 1, 2, 3]
    assert max(source for source, _ in best.alignment) <= 3


@pytest.mark.parametrize("typed", ["\u00a0", "\u202f", " \u00ad", "\u200b ", " \u200e"], ids=ascii)
@pytest.mark.parametrize("is_recorded", [True, False])
def test_an_invisible_character_that_a_model_never_saw_changes_nothing(trained, pairs, typed, is_recorded):
    shutil.copytree(trained / "model", "model")
    if not is_recorded:
        edit_json(Path("model/config.json"), invisible_in_sources=None)
    translator = Translator.load("model")
    sources, targets = zip(*pairs[1], strict=True)
    changed = [source.replace(" ", typed).replace("ie", "i\u00ade") for source in sources]
    assert translator.translate(changed) == translator.translate(sources)
    assert translator.score(changed, targets) == translator.score(sources, targets)
    assert all(best.alignment for (best,) in translator.hypotheses(changed, alignments=True))


def test_a_character_that_only_the_targets_had_is_unfamiliar_in_a_source(pairs, recipe):
    write_pairs(
        "text", [(f"{german}\u202f!", english.replace(" ", "\u00a0")) for german, english in pairs[0][:50]]
    )
    files = "data.path=null", "data.train=text", "data.hold_out=2", "data.source=de", "data.target=en"
    nmtkit("train", recipe, *files, "train.max_steps=1", "--out", "run").ok()
    assert LoadedModel.load(Path("run/model")).readable("a\u00a0b\u202f!") == "a b\u202f!"


def test_a_released_vocabulary_goes_on_folding_them():
    folded = GERMAN.replace("\u00a0", " ")
    for folder in ("model", "exported"):
        tokenizer = Tokenizer.load(RELEASED / folder)
        assert tokenizer.encode(GERMAN) == tokenizer.encode(folded)
        assert tokenizer.decode(["<0x61>", "<0xC2>", "<0xA0>", "<0x62>"]) == "a b"
    data = prepare("--vocab-from", RELEASED / "data")
    assert manifest("data")["subwords"] == manifest(RELEASED / "data")["subwords"]
    assert data.held_out("valid")[0][0] == folded


@pytest.mark.parametrize("metric", ["bleu", "chrf", "ter"])
def test_scores_do_not_depend_on_the_kind_of_space(metric):
    Path("reference").write_text(f"{FRENCH}\n", "utf-8")
    command = "score", "reference", "--metric", metric
    assert (
        nmtkit(*command, stdin="Le chien court 10 km !").ok().out == nmtkit(*command, stdin=FRENCH).ok().out
    )


def test_a_header_matches_with_either_kind_of_space():
    names = ["target\u00a0text", "source\u00a0text"]
    assert find_columns(names, ("de", "fr"), None) == [1, 0]
    assert find_columns(names, ("de", "fr"), ["source text", "target text"]) == [1, 0]
