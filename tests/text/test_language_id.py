"""Identifying many texts at once gives py3langid's own probabilities."""

from collections import Counter

import numpy as np
import pytest
from py3langid import langid

from nmtkit.languages import language_code
from nmtkit.text.language_id import language_identifier

TEXTS = {
    "The committee will publish its report next year.": "en",
    "DER AUSSCHUSS VERÖFFENTLICHT SEINEN BERICHT IM NÄCHSTEN JAHR.": "de",
    "Комитет опубликует свой доклад в следующем году.": "ru",
    "委員会は来年、報告書を公表します。": "ja",
}


def test_a_batch_equals_one_text_at_a_time():
    identifier = language_identifier()
    texts = [*TEXTS, "", "7", "a\0b", "ha " * 90, "Odbor će objaviti izveštaj sledeće godine."]
    reference = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
    rows = identifier.probabilities(texts, 300)
    for text, row in zip(texts, rows, strict=True):
        ranking = Counter()
        for label, probability in reference.rank(text):
            ranking[language_code(label)] += probability
        np.testing.assert_allclose(row, [ranking[code] for code in identifier.languages], atol=1e-4)
    assert [identifier.languages[row.argmax()] for row in rows[: len(TEXTS)]] == list(TEXTS.values())


def test_only_the_start_of_a_text_is_read():
    identifier = language_identifier()
    english, _, russian, _ = TEXTS
    (row,) = identifier.probabilities([english + russian * 5], len(english))
    assert identifier.languages[row.argmax()] == "en"
    assert identifier.probabilities([], 10).shape == (0, len(identifier.languages))


@pytest.mark.parametrize(
    ("label", "code"),
    [("DE", "de"), ("deu_Latn", "de"), ("pt_BR", "pt"), ("no", "nb"), ("grn", "gn"), ("shp", None)],
)
def test_a_language_is_found_however_its_code_is_spelt(label, code):
    assert language_identifier().find(label) == code
