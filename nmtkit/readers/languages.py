"""Recognising a language by its name or code, and roughly by its text."""

import re
from collections.abc import Iterable, Sequence

from nmtkit.system.unicode import fold_no_break_spaces

# The two-letter code, other codes and names, and either the script or a few of the commonest words.
_TABLE = """
ar ara arabic العربية : Arabic
bg bul bulgarian български : Cyrillic
cs ces cze czech čeština : a se na je že v s z do to o pro jsem ale jako
da dan danish dansk : og i at det er en til på af for med ikke jeg den har
de deu ger german deutsch allemand : der die das und ist nicht ein eine einem ich zu mit auf den von
el ell gre greek ελληνικά : Greek
en eng english englisch anglais inglés : the a of and is to in that you with on for are i it
es spa spanish español spanisch espagnol : el la de que y en los un una es por con las del se
fi fin finnish suomi : ja on ei että se oli ovat hän mutta tämä kun myös joka ole sen
fr fra fre french français französisch francés : le la de et les des un une est que dans pour pas je sur
he heb hebrew עברית : Hebrew
hi hin hindi हिन्दी : Devanagari
hu hun hungarian magyar : a az és hogy nem egy is van meg de ez el csak volt már
it ita italian italiano italienisch : il di che e la un è per non una con del della sono le
ja jpn japanese 日本語 : Hiragana
ko kor korean 한국어 : Hangul
nl nld dut dutch nederlands : de het een en van is dat op niet ik te zijn met voor je
no nb nor nob norwegian norsk : og i å det er en til på av for med ikke jeg som har
pl pol polish polski : w i nie na się z że jest do to o jak ale po od
pt por portuguese português : o a de que e um uma do da em não para com os é
ro ron rum romanian română : și de în la cu un o nu pe este că să care din a
ru rus russian русский russisch : Cyrillic
sv swe swedish svenska : och i att det är en till på av för med inte jag som har
th tha thai ไทย : Thai
tr tur turkish türkçe : bir ve bu için de da ile çok ne mi o daha ben var olarak
uk ukr ukrainian українська : Cyrillic
zh zho chi cmn chinese 中文 : Han
"""
_ROWS = [[side.split() for side in row.split(":")] for row in _TABLE.strip().split("\n")]
_CODES = {name: names[0] for names, _ in _ROWS for name in names}
_MARKERS = {names[0]: markers for names, markers in _ROWS}
_FILLERS = {"text", "sentence", "sentences", "segment", "source", "target", "translation", "src", "tgt"}


def _parts(label: str) -> list[str]:
    """A label's language code, and then its other words, such as a region."""
    words = re.split(r"[-_ .()]+", fold_no_break_spaces(label).lower())
    first, *rest = [word for word in words if word and word not in _FILLERS] or [""]
    return [_CODES.get(first, first), *rest]


def known_language(label: str) -> str | None:
    """The code of the language that a label names: `de` for `DE`, `de-AT`, `German` or `text_de`."""
    code, *region = _parts(label)
    return code if code in _MARKERS and _is_region(region, label) else None


def _is_region(parts: list[str], label: str) -> bool:
    """Whether `parts` name a region, as in `en-US` or `English (Canada)`, but not `En route` or `en_id`."""
    plausible = (
        len(label) < 40 and ("(" in label or " " not in label.strip()) and all(map(str.isalnum, parts))
    )
    return not parts or (plausible and parts[-1] not in ("id", "len", "length", "score", "url"))


def labels_for(language: str, labels: Iterable[str]) -> list[str]:
    """The labels that name a language best: for `en`, `EN` if it is there, or else `en-US` and `en-GB`."""
    wanted = _parts(language)
    parts = {label: _parts(label) for label in labels if len(label) < 60}
    exact = [
        label
        for label, found in parts.items()
        if found == wanted and (wanted[0] or label.lower() == language.lower())
    ]
    return exact or [
        label
        for label, found in parts.items()
        if wanted[0]
        and found[0] == wanted[0]
        and all(map(str.__eq__, found, wanted))
        and _is_region(found[1:], label)
    ]


def resemblance(lines: Sequence[str], language: str) -> float | None:
    """The share of the words that are typical of a language, or None if the language is unknown."""
    import regex  # it is slow to import

    if not (markers := _MARKERS.get(_parts(language)[0])):
        return None
    words = [word for line in lines for word in regex.findall(r"\p{L}+", line[:1000].lower())]
    typical = regex.compile(rf"\p{{{markers[0]}}}").search if len(markers) == 1 else set(markers).__contains__
    return sum(1 for word in words if typical(word)) / max(1, len(words))
