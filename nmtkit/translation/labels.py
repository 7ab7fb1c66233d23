"""Translating short labels, such as `Cancel`, which a model that learned from sentences gets wrong alone.

If the model is unsure, the label is translated in three settings, and their best hypotheses vote.
docs/tasks/real-text.md has the figures.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from nmtkit.text.checks import run_checks
from nmtkit.translation.protocol import Output, Query, SegmentTranslator

_LABEL = re.compile(r"(?P<words>[A-Z][a-z]++(?: [A-Za-z][a-z]*+){0,2})(?P<ending>\.\.\.|…)?")
_QUOTED = re.compile(r'["„“«「]\s*+([^"„“”«»「」]+?)\s*["“”»」]')
_HYPOTHESES = 4
_SURE_LOG_PROB = -1.0
# A candidate's votes are multiplied by these: for being a copy, and for each word that it has more.
_COPY_WEIGHT = 0.2
_EXTRA_WORD_WEIGHT = 0.3


def is_label(text: str) -> bool:
    return bool(_LABEL.fullmatch(text))


def _settings(label: str) -> list[str]:
    return [f"{label.lower()}:", f"Option: {label.lower()}", f'Click "{label}".']


def _candidate(setting: str, translation: str) -> str:
    if '"' in setting:
        translation = found[1] if (found := _QUOTED.search(translation)) else ""
    elif setting.startswith("Option: "):
        translation = re.sub("[^:：]*[:：]?", "", translation, count=1)
    translation = translation.strip(".:：-\u00a0\u202f ")
    return translation[:1].upper() + translation[1:]


def _weight(label: str, candidate: str) -> float:
    words = re.split("[ -]", candidate.lower())
    copied = sum(word in label.lower().split() for word in words) / len(words)
    extra = max(0, len(candidate.split()) - len(label.split()))
    return float(_COPY_WEIGHT**copied * _EXTRA_WORD_WEIGHT**extra)


def _winner(label: str, found: Sequence[Sequence[Output]]) -> Output | None:
    votes = defaultdict[str, float](float)
    first_outputs: dict[str, Output] = {}
    for setting, outputs in zip(_settings(label), found, strict=True):
        for rank, output in enumerate(outputs, 1):
            candidate = _candidate(setting, output.text)
            if candidate and not (output.warnings or run_checks(label, candidate)):
                votes[candidate] += _weight(label, candidate) / rank
                first_outputs.setdefault(candidate, output)
    best = max(votes, key=votes.__getitem__, default=None)
    return first_outputs[best]._replace(text=best, links=None) if best else None


def is_doubtful(label: str, output: Output) -> bool:
    """Whether the label's translation alone could be bettered. The vote would only harm a name."""
    is_name = " " in label and label.istitle() and output.text == label
    has_more_words = len(output.text.split()) > len(label.split())
    return not is_name and (output.log_prob < _SURE_LOG_PROB or has_more_words)


def translate_labels(translator: SegmentTranslator, texts: Sequence[str]) -> list[Output | None]:
    """None for a label that has no sound candidate."""
    labels = [found for text in texts if (found := _LABEL.fullmatch(text))]
    queries = [
        Query(text, alternatives=_HYPOTHESES) for label in labels for text in _settings(label["words"])
    ]
    outputs = iter(translator.translate(queries))
    results = []
    for label in labels:
        winner = _winner(label["words"], [next(outputs) for _ in _settings("")])
        results.append(winner and winner._replace(text=winner.text + (label["ending"] or "")))
    return results
