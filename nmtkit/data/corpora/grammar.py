"""A small German-English grammar, which generates the demo's corpus.

To translate it a model has to read case (an object may come first), agree in number, and fetch the verb from
the end of a subordinate clause or a perfect tense.
"""

import random
from typing import NamedTuple

from nmtkit.data.pairs import Pair


class Noun(NamedTuple):
    gender: str
    german: str
    german_plural: str
    english: str
    english_plural: str


class Verb(NamedTuple):
    case: str  # of its object
    german: str
    german_plural: str
    german_participle: str
    english: str
    english_plural: str
    english_participle: str


class Phrase(NamedTuple):
    german: str
    english: str
    plural: bool


_NOUNS = [
    Noun(*row.split())
    for row in (
        "m Hund Hunde dog dogs",
        "m Mann Männer man men",
        "m Lehrer Lehrer teacher teachers",
        "m Vogel Vögel bird birds",
        "m König Könige king kings",
        "m Koch Köche cook cooks",
        "m Fuchs Füchse fox foxes",
        "f Katze Katzen cat cats",
        "f Frau Frauen woman women",
        "f Maus Mäuse mouse mice",
        "f Ärztin Ärztinnen doctor doctors",
        "f Ziege Ziegen goat goats",
        "f Schwester Schwestern sister sisters",
        "n Kind Kinder child children",
        "n Pferd Pferde horse horses",
        "n Mädchen Mädchen girl girls",
        "n Huhn Hühner chicken chickens",
        "n Kamel Kamele camel camels",
    )
]
_VERBS = [
    Verb(*row.split())
    for row in (
        "acc sieht sehen gesehen sees see seen",
        "acc findet finden gefunden finds find found",
        "acc hört hören gehört hears hear heard",
        "acc ruft rufen gerufen calls call called",
        "acc besucht besuchen besucht visits visit visited",
        "acc malt malen gemalt paints paint painted",
        "acc füttert füttern gefüttert feeds feed fed",
        "acc vergisst vergessen vergessen forgets forget forgotten",
        "dat hilft helfen geholfen helps help helped",
        "dat dankt danken gedankt thanks thank thanked",
        "dat antwortet antworten geantwortet answers answer answered",
        "dat vertraut vertrauen vertraut trusts trust trusted",
    )
]
_ADJECTIVES = [
    ("klein", "small"),
    ("groß", "big"),
    ("alt", "old"),
    ("jung", "young"),
    ("klug", "clever"),
    ("schnell", "fast"),
    ("hungrig", "hungry"),
    ("ehrlich", "honest"),
]
_PLACES = [("im Garten", "in the garden"), ("in der Stadt", "in the city"), ("am Fluss", "by the river")]
_CONJUNCTIONS = [("weil", "because"), ("obwohl", "although"), ("wenn", "if"), ("während", "while")]

# The article and the adjective's ending, for masculine, feminine, neuter and plural.
_DEFINITE = {
    "nom": [("der", "e"), ("die", "e"), ("das", "e"), ("die", "en")],
    "acc": [("den", "en"), ("die", "e"), ("das", "e"), ("die", "en")],
    "dat": [("dem", "en"), ("der", "en"), ("dem", "en"), ("den", "en")],
}
_INDEFINITE = {
    "nom": [("ein", "er"), ("eine", "e"), ("ein", "es"), ("zwei", "e")],
    "acc": [("einen", "en"), ("eine", "e"), ("ein", "es"), ("zwei", "e")],
    "dat": [("einem", "en"), ("einer", "en"), ("einem", "en"), ("zwei", "en")],
}


def _noun_phrase(rng: random.Random, case: str) -> Phrase:
    noun = rng.choice(_NOUNS)
    plural = rng.random() < 0.35
    definite = rng.random() < 0.6
    articles = _DEFINITE if definite else _INDEFINITE
    column = 3 if plural else "mfn".index(noun.gender)
    article, ending = articles[case][column]
    german, english = (noun.german_plural, noun.english_plural) if plural else (noun.german, noun.english)
    if plural and case == "dat" and not german.endswith("n"):
        german += "n"
    if rng.random() < 0.4:
        german_adjective, english_adjective = rng.choice(_ADJECTIVES)
        german = f"{german_adjective}{ending} {german}"
        english = f"{english_adjective} {english}"
    if definite:
        determiner = "the"
    elif plural:
        determiner = "two"
    else:
        determiner = "an" if english.startswith(("old", "honest")) else "a"
    return Phrase(f"{article} {german}", f"{determiner} {english}", plural)


def _clause(rng: random.Random, *, subordinate: bool) -> Pair:
    verb = rng.choice(_VERBS)
    subject = _noun_phrase(rng, "nom")
    object_ = _noun_phrase(rng, verb.case)
    german_place, english_place = rng.choice(_PLACES) if rng.random() < 0.3 else ("", "")
    if rng.random() < 0.35:
        finite = "haben" if subject.plural else "hat"
        participle = verb.german_participle
        english_verb = f"{'have' if subject.plural else 'has'} {verb.english_participle}"
    else:
        finite = verb.german_plural if subject.plural else verb.german
        participle = ""
        english_verb = verb.english_plural if subject.plural else verb.english

    if subordinate:
        german = [subject.german, object_.german, german_place, participle, finite]
    elif object_.german.startswith(("den ", "dem ", "einen ", "einem ")) and rng.random() < 0.3:
        # Only an article that cannot be nominative lets the object lead without ambiguity.
        german = [object_.german, finite, subject.german, german_place, participle]
    else:
        german = [subject.german, finite, object_.german, german_place, participle]
    english = [subject.english, english_verb, object_.english, english_place]
    return " ".join(filter(None, german)), " ".join(filter(None, english))


def _sentence(rng: random.Random) -> Pair:
    german, english = _clause(rng, subordinate=False)
    if rng.random() < 0.5:
        conjunction = rng.choice(_CONJUNCTIONS)
        clause = _clause(rng, subordinate=True)
        german = f"{german}, {conjunction[0]} {clause[0]}"
        english = f"{english} {conjunction[1]} {clause[1]}"
    return f"{german[0].upper()}{german[1:]}.", f"{english[0].upper()}{english[1:]}."


def generate(train: int = 20_000, held_out: int = 200) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """Training, validation and test pairs. No sentence occurs twice, in either language."""
    rng = random.Random(1)
    german_by_english: dict[str, str] = {}
    while len(german_by_english) < train + 2 * held_out:
        german, english = _sentence(rng)
        german_by_english.setdefault(english, german)
    pairs = [(german, english) for english, german in german_by_english.items()]
    return pairs[2 * held_out :], pairs[:held_out], pairs[held_out : 2 * held_out]
