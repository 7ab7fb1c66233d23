"""Text in capitals. Models translate it badly, so they are given it in ordinary case."""

import functools
import re
from collections.abc import Sequence

from nmtkit.text.masking import Reading
from nmtkit.text.segment import Span
from nmtkit.vocab import Subwords

_WORD = re.compile(r"[^\W\d_]+")
# These are also ordinary words, so the vocabulary cannot tell that they are abbreviations here.
_STAYS_IN_CAPITALS = re.compile(r"(?:I|(?i:(?<=\bthe ))(?:US|WHO|IT|UN)|(?<=\d )[AP]M|(?<=\d)[AP]M)\b")
_MAX_ABBREVIATION = 4  # letters. A lone word in capitals that is no longer than this stays as it is


@functools.lru_cache(maxsize=4096)
def _usual_spelling(subwords: Subwords, word: str) -> str:
    """The case in which the vocabulary has the fewest tokens for a word. NATO is one token only as it is."""
    spellings = [
        spelling for spelling in (word.lower(), word.capitalize(), word) if len(spelling) == len(word)
    ]
    sizes = [len(ids) for ids in subwords.encode(spellings)]
    return spellings[sizes.index(min(sizes))]


def _runs_of_capitals(words: Sequence[re.Match[str]]) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = [[]]
    for word in words:
        if word[0].isupper():
            runs[-1].append(word)
        elif runs[-1]:
            runs.append([])
    return [run for run in runs if run]


def _is_emphasis(subwords: Subwords, run: Sequence[re.Match[str]]) -> bool:
    """Whether a run inside ordinary text is made of ordinary words, and not of abbreviations or names."""
    usual = [_usual_spelling(subwords, word[0]) for word in run if len(word[0]) > 1]
    common = [word for word in usual if not word.isupper() and len(subwords.encode([word])[0]) == 1]
    lower_case = [word for word in common if word.islower()]
    return len(lower_case) > 1 or any(len(word) > _MAX_ABBREVIATION for word in common)


def recase(subwords: Subwords, sentence: str, protected: Sequence[Span]) -> Reading:
    if max(map(len, filter(str.isupper, sentence.split())), default=0) < 2:
        return Reading(sentence)
    words = [
        word for word in _WORD.finditer(sentence) if not any(map(Span(*word.span()).overlaps, protected))
    ]
    runs = _runs_of_capitals(words)
    if runs == [words]:
        spans = [Span(0, len(sentence))]
    else:
        runs = [run for run in runs if _is_emphasis(subwords, run)]
        spans = [Span(run[0].start(), run[-1].end()) for run in runs]
    characters = list(sentence)
    for word in (word for run in runs for word in run):
        if not _STAYS_IN_CAPITALS.match(sentence, word.start()):
            characters[word.start() : word.end()] = _usual_spelling(subwords, word[0])
    if runs and runs[0][0] is words[0]:
        characters[words[0].start()] = sentence[words[0].start()]
    return Reading("".join(characters), spans)
