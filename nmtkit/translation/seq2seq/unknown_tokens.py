"""Filling the gaps that a published model leaves where its vocabulary lacks a character.

T5 has no piece for `Ä`, `ë` or an emoji, and writes the unknown token in their place. A gap is filled from
the source, if that has such a character in like surroundings. Otherwise it is a letter of the target
language. Each letter that is lacking is then tried in a form that the model can read, `ä` for `Ä` or `oe`
for `œ`, and the one that the model finds likeliest is written.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from nmtkit.decoding.decoder import Decoder
from nmtkit.languages import language_code
from nmtkit.system.unicode import normalize
from nmtkit.translation.seq2seq.likelihood import token_log_probs
from nmtkit.vocab import GAP, Subwords

# The letters beyond a to z in the alphabets of languages that use the Latin script.
_ALPHABETS = {
    "ca": "àçéèíïóòúü",
    "cs": "áčďéěíňóřšťúůýž",
    "da": "æøå",
    "de": "äöüß",
    "es": "áéíñóúü",
    "et": "äõöüšž",
    "fi": "äöå",
    "fr": "àâçéèêëîïôœùûü",
    "hr": "čćđšž",
    "hu": "áéíóöőúüű",
    "is": "áðéíóúýþæö",
    "it": "àèéìòù",
    "lt": "ąčęėįšųūž",
    "lv": "āčēģīķļņšūž",
    "nb": "æøå",
    "nl": "ëïéö",
    "pl": "ąćęłńóśźż",
    "pt": "áàâãçéêíóôõú",
    "ro": "ăâîșț",
    "sk": "áäčďéíĺľňóôŕšťúýž",
    "sl": "čšž",
    "sv": "åäö",
    "tr": "çğıöşü",
}
_UNDECOMPOSABLE = str.maketrans(
    {"œ": "oe", "æ": "ae", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i", "ß": "ss"}
)
_MAX_GUESSES = 8  # for one output. More gaps than that are dropped
_WORD_BEFORE = re.compile(r"\w{0,20}$")
_REST_OF_WORD = re.compile(r" ?\w*")  # or the next word, if the gap is a word of its own
_WORD_AFTER = re.compile(r"\w{0,20}")


@functools.lru_cache(maxsize=4096)
def knows(subwords: Subwords, character: str) -> bool:
    return subwords.unknown not in subwords.encode([character])[0]


def unknown_spans(subwords: Subwords, text: str) -> list[tuple[int, int]]:
    """The start and end of each run of characters that the vocabulary lacks."""
    lacking = [character for character in set(text) if not knows(subwords, character)]
    if not lacking:
        return []
    return [found.span() for found in re.finditer(f"[{re.escape(''.join(lacking))}]+", text)]


def _common_start(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))


class _Surroundings(NamedTuple):
    """The rest of the word on each side of a span, in lower case, and read outwards from it."""

    before: str
    after: str

    @classmethod
    def of(cls, text: str, start: int, end: int) -> "_Surroundings":
        before = _WORD_BEFORE.search(text[max(0, start - 20) : start])
        after = _WORD_AFTER.match(text, end)
        assert before and after
        return cls(before[0].lower()[::-1], after[0].lower())

    def letters_shared_with(self, other: "_Surroundings") -> int:
        return sum(map(_common_start, self, other))

    @property
    def shape(self) -> tuple[bool, bool]:
        return bool(self.before), bool(self.after)


def _copy_from_source(subwords: Subwords, source: str, output: str) -> str:
    """The output, with the gaps filled that the source has a character for."""
    spans = unknown_spans(subwords, source)
    marked = "".join(character if knows(subwords, character) else GAP for character in source)
    candidates = [(source[start:end], _Surroundings.of(marked, start, end)) for start, end in spans]
    used: set[int] = set()

    def fill(gap: re.Match[str]) -> str:
        around = _Surroundings.of(output, *gap.span())
        ranked = []
        for index, (text, original) in enumerate(candidates):
            shared = around.letters_shared_with(original)
            same_shape = around.shape == original.shape
            is_part_of_a_word = text.isalpha() and any(original)
            if is_part_of_a_word:
                fits = shared >= min(3, len(original.before + original.after)) and (same_shape or shared > 3)
            else:
                fits = index not in used and (same_shape or shared > 0 or not any(around))
            if fits:
                ranked.append((-shared, index in used, not same_shape, index))
        if not ranked:
            return GAP
        *_, best = min(ranked)
        used.add(best)
        return candidates[best][0]

    return re.sub(f"{GAP}+", fill, output)


def _readable(subwords: Subwords, letter: str) -> str:
    """A letter in a form that the vocabulary has: in lower case, or else without its accent."""
    if knows(subwords, letter.lower()):
        return letter.lower()
    plain = (
        unicodedata.normalize("NFD", letter.lower().translate(_UNDECOMPOSABLE))
        .encode("ascii", "ignore")
        .decode()
    )
    return plain.capitalize() if letter.isupper() else plain


def _guesses(decoder: Decoder, output: str, gap: int) -> list[str]:
    """What may stand in the gap at this index."""
    subwords = decoder.target_subwords
    letters = _ALPHABETS.get(language_code(decoder.direction.target), "")
    before, after = output[max(0, gap - 1) : gap], output[gap + 1 : gap + 2]
    if not before.islower():
        letters += letters.replace("ß", "").upper()
    lacking = [letter for letter in letters if not knows(subwords, letter)]
    is_all_there_is = not output.replace(GAP, "").strip()
    if lacking and (before.isalpha() or after.isalpha() or is_all_there_is):
        return lacking
    return ["", *lacking]


def _likeliest(decoder: Decoder, sources: Sequence[list[int]], outputs: Sequence[str]) -> list[str]:
    """For each output, the best guess for its first gap."""
    subwords = decoder.target_subwords
    guesses = [_guesses(decoder, output, output.index(GAP)) for output in outputs]
    pairs = []
    for source, output, own in zip(sources, outputs, guesses, strict=True):
        before, _, after = output.partition(GAP)
        rest = _REST_OF_WORD.findall(after)[0]
        texts = [" ".join(f"{before}{_readable(subwords, guess)}{rest}".split()) for guess in own]
        pairs += [(source, ids[: decoder.max_length]) for ids in subwords.encode(texts)]
    # The text stops in mid-sentence, so the end token's probability is left out.
    scores = (sum(log_probs[:-1]) for log_probs in token_log_probs(decoder, pairs))
    return [
        max(zip(itertools.islice(scores, len(own)), own, strict=True), key=lambda pair: pair[0])[1]
        for own in guesses
    ]


def fill_gaps(
    decoder: Decoder, sources: Sequence[tuple[str, list[int]]], outputs: Sequence[str]
) -> list[str]:
    """The outputs without gaps. Each comes with its source's text and ids."""
    filled = [
        _copy_from_source(decoder.source_subwords, text, output) if GAP in output else output
        for (text, _), output in zip(sources, outputs, strict=True)
    ]
    for _ in range(_MAX_GUESSES):
        unfilled = [index for index, output in enumerate(filled) if GAP in output]
        if not unfilled:
            break
        guesses = _likeliest(
            decoder, [sources[index][1] for index in unfilled], [filled[index] for index in unfilled]
        )
        for index, guess in zip(unfilled, guesses, strict=True):
            filled[index] = normalize(filled[index].replace(GAP, guess, 1))
    # An output that was nothing but gaps must not come out empty.
    return [
        normalize(output.replace(GAP, "")) or text for output, (text, _) in zip(filled, sources, strict=True)
    ]
