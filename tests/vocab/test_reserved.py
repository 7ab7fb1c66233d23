import pickle
from pathlib import Path

import pytest
from helpers import LEARNED_KINDS, manifest, nmtkit, write_pairs
from hypothesis import given
from hypothesis import strategies as st

from nmtkit import Tokenizer, Translator
from nmtkit.data.options import PrepareOptions
from nmtkit.data.prepare.vocabulary import learn_vocabulary
from nmtkit.decoding.decoder import Decoder
from nmtkit.errors import InputError
from nmtkit.store.model import LoadedModel
from nmtkit.system.unicode import normalize
from nmtkit.vocab import Vocabulary

TOKENS = ["<bt>", "<bt>2", "{NAME}"]


@pytest.fixture(scope="module", params=LEARNED_KINDS)
def vocabulary(request, pairs):
    lines = [f"<bt> {sentence}" for pair in pairs[0][:300] for sentence in pair]
    return learn_vocabulary(lines, PrepareOptions(subwords=request.param, vocab_size=500, reserved=TOKENS))


@given(st.lists(st.sampled_from([*TOKENS, " ", " ", " Hund ", " der "]), max_size=8))
def test_each_is_one_id_and_the_text_comes_back(vocabulary, parts):
    model = vocabulary["de"]
    text = normalize("".join(parts))
    (ids,) = model.encode([text])
    assert model.decode(ids) == text
    assert [model.pieces[index] for index in ids if model.pieces[index] in TOKENS] == [
        part for part in parts if part in TOKENS
    ]
    assert len(model.surfaces(text)) == len(ids)


def test_more_can_be_added_and_all_survive_storing(vocabulary, tmp_path):
    assert len(vocabulary["de"]) <= 500
    more = vocabulary.with_reserved(["<2de>", "<bt>"]).with_reserved_seen("en", ["{NAME}"])
    assert more["de"].pieces == [*vocabulary["de"].pieces, "<2de>"]
    assert not vocabulary.has_same_ids(more.describe())
    more.save(tmp_path)
    for copy in (pickle.loads(pickle.dumps(more)), Vocabulary.load(tmp_path, more.describe())):
        model = copy["de"]
        assert copy.describe() == more.describe()
        assert model.encode(["<2de> Hund"]) == [[len(model) - 1, *vocabulary["de"].encode(["Hund"])[0]]]
        assert model.reserved_id("{NAME}") in set(model.banned_in("de")) - set(model.banned_in("en"))
        assert model.reserved_id("<2de>") in model.banned_in("en")
    with pytest.raises(InputError, match="</s> is in the vocabulary already"):
        vocabulary.with_reserved(["</s>"])


def test_a_lowercase_vocabulary_keeps_their_case():
    options = PrepareOptions(lowercase=True, reserved=["<BT>"])
    model = learn_vocabulary(["<BT> Ein Hund"], options)["de"]
    assert model.decode(model.encode(["<BT> Ein<BT>Hund, <joiner>"])[0]) == "<BT> ein<BT>hund, <joiner>"


def test_a_published_model_can_have_some(t5_small):
    plain = LoadedModel.load(t5_small).source_subwords
    model = plain.with_reserved(["<bt>"])
    (ids,) = model.encode(["<bt> A dog<bt>."])
    assert ids.count(model.reserved_id("<bt>")) == 2
    assert model.decode(ids) == "<bt> A dog<bt>."
    assert model.pieces[: len(plain)] == plain.pieces


@pytest.fixture(scope="module")
def tagged(tmp_path_factory, pairs, recipe):
    """A run whose sources have the tag <bt>, and in which both sides have {NAME}."""
    folder = tmp_path_factory.mktemp("tagged")
    write_pairs(folder / "train", [(f"<bt> {{NAME}} {de}", f"{{NAME}} {en}") for de, en in pairs[0][:200]])
    data = [f"data.train={folder}/train", "data.source=de", "data.target=en", "data.hold_out_sample=3"]
    data += ["data.path=null", "data.vocab_size=400", "data.reserved=[<bt>,<B2>,'{NAME}']"]
    result = nmtkit("train", recipe, *data, "train.max_steps=2", "--out", folder / "run").ok()
    assert "No training pair holds <B2>." in result.err
    return folder / "run"


def test_tags_reach_the_model_with_each_sentence(tagged, monkeypatch):
    translator = Translator.load(tagged)
    pieces = LoadedModel.load(tagged / "model").source_subwords.pieces
    requests = []
    decode = Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda self, new: requests.extend(new) or decode(self, new))
    (output,) = translator.translate(["<bt> <B2> Der Hund schläft. DER HUND <B2> SIEHT {NAME} HEUTE."])
    inputs = [[pieces[index] for index in one.template.encoder_input(one.source)] for one in requests]
    tagged_inputs = [one for one in inputs if one[:2] == ["<bt>", "<B2>"]]
    assert any("<B2>" not in one[2:] for one in tagged_inputs)
    assert any("<B2>" in one[2:] and "{NAME}" in one for one in tagged_inputs)
    banned = {pieces[index] for index in requests[-1].rules.banned}
    assert {"<bt>", "<B2>"} <= banned and "{NAME}" not in banned
    assert "<bt>" not in output.lower() and "<b2>" not in output.lower()


def test_info_and_export_keep_them(tagged):
    assert "<bt>" in nmtkit("info", tagged).ok().out
    pytest.importorskip("ctranslate2")
    nmtkit("export", "ctranslate2", tagged, "--out", "exported").ok()
    tokenizer = Tokenizer.load("exported")
    tokens = tokenizer.encode("<bt> Der Hund")
    assert tokens[0] == "<bt>" and tokenizer.decode(tokens) == "<bt> Der Hund"


def test_an_existing_vocabulary_gains_none(tagged, texts):
    files = "--langs", "de-en", "--train", texts / "test", "--valid", texts / "valid", "--out", "out"
    nmtkit("prepare", *files, "--vocab-from", tagged, "--reserved", "<bt>,<new>").refused("reserve <new>")
    nmtkit("prepare", *files, "--reserved", "<bt> <new>").refused("--reserved", "commas")
    nmtkit("prepare", *files, "--vocab-from", tagged, "--reserved", "<bt>").ok()
    assert manifest(Path("out"))["subwords"] == manifest(tagged / "data")["subwords"]
