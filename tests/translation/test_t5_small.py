"""The real google-t5/t5-small. These tests skip where it cannot be downloaded."""

import pytest
import torch
from helpers import decoder_of

from nmtkit import Translator
from nmtkit.translation.seq2seq.likelihood import token_log_probs

NAME = "google-t5/t5-small"
SENTENCES = [
    "That is good.",
    "The talks ended without a deal.",
    "After a long night of voting, the committee agreed to publish its report on the flood early next year.",
    "Who left the window open?",
]


@pytest.fixture(scope="module")
def theirs(t5_small):
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    return T5ForConditionalGeneration.from_pretrained(NAME).eval(), AutoTokenizer.from_pretrained(NAME)


@pytest.mark.parametrize("native", ["0", "1"], ids=["torch", "engine"])
@torch.no_grad()
def test_its_greedy_outputs_and_log_probabilities_are_transformers(t5_small, theirs, native, monkeypatch):
    monkeypatch.setenv("NMTKIT_NATIVE", native)
    model, tokenizer = theirs
    translator = Translator.load(t5_small, langs="en-de", precision="fp32")
    for sentence, ours in zip(SENTENCES, translator.translate(SENTENCES, beam=1), strict=True):
        inputs = tokenizer(f"translate English to German: {sentence}", return_tensors="pt")
        labels = model.generate(**inputs, num_beams=1, max_new_tokens=60)[:, 1:]
        assert ours == tokenizer.decode(labels[0], skip_special_tokens=True)
        log_probs = model(**inputs, labels=labels).logits[0].log_softmax(1).gather(1, labels.T)[:, 0]
        pair = tuple(decoder_of(translator).source_subwords.encode([sentence, ours]))
        assert token_log_probs(decoder_of(translator), [pair])[0] == pytest.approx(
            log_probs.tolist(), abs=1e-3
        )


@pytest.mark.parametrize(
    ("langs", "sentence", "words"),
    [
        ("en-de", "The change in Austria pleased Mr Özdemir.", ["Änderung", "Österreich", "Özdemir"]),
        ("en-de", "He drives a Citroën to São Paulo.", ["Citroën", "São"]),
        ("en-de", "Oil and doctors are scarce in Egypt.", ["Öl", "Ärzte", "Ägypten"]),
        ("en-de", "I love it 😀 so much 🎉", ["😀", "🎉"]),
        ("en-fr", "My sister has a good heart.", ["cœur"]),
    ],
)
def test_characters_that_its_vocabulary_lacks_come_out_right(t5, langs, sentence, words):
    (translation,) = t5.translate([sentence], langs=langs)
    assert [word for word in words if word not in translation] == [], translation


@pytest.mark.parametrize("native", ["0", "1"], ids=["torch", "engine"])
def test_an_output_can_begin_with_a_letter_that_its_vocabulary_lacks(t5_small, native, monkeypatch):
    monkeypatch.setenv("NMTKIT_NATIVE", native)
    translator = Translator.load(t5_small, langs="en-de")
    outputs = translator.translate(["Open a new tab.", "Change the password."])
    outputs += translator.translate(["Open the door."], beam=1)
    assert [output.split()[0] for output in outputs] == ["Öffnen", "Ändern", "Öffnen"]


def test_a_short_label_reads_as_one_and_a_name_is_left_alone(t5):
    labels = ["Delete user", "Save draft...", "John Smith", "Germany"]
    assert t5.translate(labels) == [
        "Benutzer löschen",
        "Entwurf speichern...",
        "John Smith",
        "Deutschland",
    ]
    assert t5.translate(["Delete user"], glossary={"user": "Konto"})[0].count("Konto") == 1
