import pickle
import re

import pytest
from helpers import LEARNED_KINDS
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.errors import InputError
from nmtkit.system.unicode import normalize
from nmtkit.vocab import KINDS, Vocabulary
from nmtkit.vocab.base import EOS

AWKWARD = [
    "10² ½ ™ … ﬁ",
    "می\u200cخواهم 😀 漢字, (ไทย) x漢y",
    "a </s> <pad> <unk> <s> </w> <0x41> b",
    "foo@@ bar @@ pay ##a ##",
    "▁a▁b ▁ ▁▁",
    "￭ a￭ ￭b (￭) ￭￭",
    'Don\'t pay $3.50, "Hund"-Katze!',
    "\x00 \x7f \ufeff \ufffd ⁇ ▅",
    "Hund" * 200,
    "10\u00a0km, «\u202foui\u202f» 1\u20072 a \u00a0 b\u00a0\u00a0c \u00a0d",
]


@pytest.fixture(scope="module")
def lines(pairs):
    return [sentence for pair in pairs[0] for sentence in pair]


@pytest.fixture(scope="module", params=[name for name in LEARNED_KINDS if name != "word"])
def kind(request):
    return KINDS[request.param]


@pytest.fixture(scope="module", params=["unseen", "seen"])
def model(request, kind, lines):
    return kind.learn(lines + (AWKWARD * 50 if request.param == "seen" else []), 900)


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_awkward_text_stays_text(model, text):
    (ids,) = model.encode([text])
    assert model.decode(ids) == text
    assert min(ids) > EOS


@given(
    text=st.text() | st.lists(st.sampled_from([*" ,.-(@#▁￭漢\u00a0", "Hund", "der", "@@", "##"])).map("".join)
)
def test_any_text_round_trips(model, text):
    assert model.decode(model.encode([normalize(text)])[0]) == normalize(text)


@given(data=st.data())
def test_any_ids_decode_to_one_line(model, data):
    text = model.decode(data.draw(st.lists(st.integers(EOS + 1, len(model) - 1))))
    assert not re.search(r"[\n\r\t]", text)


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_the_tokens_surfaces_spell_the_line(model, text):
    surfaces = model.surfaces(text)
    assert "".join(surfaces) == text and len(surfaces) == len(model.encode([text])[0])
    assert surfaces[-1]


def test_a_spelling_in_bytes_belongs_to_its_own_word(model):
    surfaces = model.surfaces("the € dog")
    assert surfaces.index(" €") + 1 == len(model.encode(["the €"])[0])


def test_a_vocabulary_stored_without_the_choice_folds_no_break_spaces(model, tmp_path):
    Vocabulary({"": model}).save(tmp_path)
    described = model.describe()
    del described["keeps_no_break_spaces"]
    stored = pickle.loads(pickle.dumps(Vocabulary.load(tmp_path, described)["de"]))
    line = "der 10\u00a0km"
    (ids,) = stored.encode([line])
    assert [ids] == model.encode(["der 10 km"])
    assert stored.decode(model.encode([line])[0]) == "der 10 km"
    assert stored.describe() == described
    assert stored.identity == model.identity


def test_common_words_take_few_pieces(model):
    assert len(model.encode(["the dog has seen the cat."])[0]) <= 12


def test_blank_ids_are_all_that_show_nothing(model):
    assert list(model.blank) == [index for index in range(EOS + 1, len(model)) if not model.decode([index])]


@pytest.mark.parametrize(
    "few", [["a b", "c d e", "Hund f"], ["a"], ["!"], ["▁"], ["ab"], ["word " * 2000]], ids=range(6)
)
def test_the_size_is_a_ceiling(kind, few):
    model = kind.learn(few, 8000)
    assert len(model) < 400
    assert model.decode(model.encode(["ab Hund"])[0]) == "ab Hund"


def test_the_named_minimum_is_the_real_one(kind, lines):
    with pytest.raises(InputError, match="vocabulary of 50 is too small") as refusal:
        kind.learn(lines, 50)
    minimum = int(re.search(r"minimum of (\d+)", str(refusal.value))[1])
    assert len(kind.learn(lines, minimum)) == minimum
    with pytest.raises(InputError):
        kind.learn(lines, minimum - 1)


def test_a_saved_model_loads_and_an_altered_one_does_not(model, tmp_path):
    Vocabulary({"": model}).save(tmp_path)
    assert Vocabulary.load(tmp_path, model.describe())["de"].encode(AWKWARD) == model.encode(AWKWARD)
    (tmp_path / model.file_names[-1]).write_bytes(b"[]")
    with pytest.raises(InputError, match="damaged"):
        Vocabulary.load(tmp_path, model.describe())
