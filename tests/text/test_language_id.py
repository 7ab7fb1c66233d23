"""Identifying many texts at once gives py3langid's own probabilities."""

import numpy as np
import pytest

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
    for text, row in zip(texts, identifier.probabilities(texts, 300), strict=True):
        ranking = identifier.rank(text)
        np.testing.assert_allclose(row, [ranking[code] for code in identifier.languages], atol=1e-4)
    assert [next(iter(identifier.rank(text))) for text in TEXTS] == list(TEXTS.values())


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
