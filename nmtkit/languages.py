"""Matching language codes however they are spelt: `de`, `deu`, `de-DE`, `deu_Latn` and `German` are one."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from nmtkit.formats.corpus.labels import known_language

UNSPECIFIED = ("mul", "src", "tgt")
"""What a model calls a side that has many languages, or whose language it does not name."""

_MERGED = {"no": "nb"}  # models use the code for Norwegian and the code for Bokmål alike
_SAME_SCRIPTS = {"Hang": "Kore"}  # NLLB names Korean's alphabet, and the standard its whole writing system
_GROUPS = """
    aav afa alg alv apa aqa aql art ath auf aus awd azc bad bai bat ber bnt btk cai cau cba ccn ccs cdc cdd
    cel cmc cpe cpf cpp crp csu cus day dmn dra egx esx euq fiu fox gem gme gmq gmw grk him hmx hok hyx iir
    ijo inc ine ira iro itc jpx kar kdo khi kro map mkh mno mun myn nah nai ngf nic nub omq omv oto paa phi
    plf poz pqe pqw pra qwe roa sai sal sdv sem sgn sio sit sla smi son sqj ssa syd tai tbq trk tup tut tuw
    urj wak wen xgn xnd ypk zhx zle zls zlw znd
""".split()
"""The codes of ISO 639-5, such as `roa` for the Romance languages."""


class Language(NamedTuple):
    code: str
    """The shortest standard code, such as `de`."""
    script: str | None
    region: str | None


@functools.lru_cache(maxsize=2048)
def parse_language(label: str) -> Language | None:
    """The language that a label names, with its likeliest script and region. None if it names none."""
    import langcodes

    if label in UNSPECIFIED:
        return None
    try:
        tag = langcodes.Language.get(label)
    except ValueError:
        code = known_language(label)
        return parse_language(code) if code and code != label else None
    if not tag.language:
        return None
    tag = tag.prefer_macrolanguage().maximize()
    code = str(tag.language)
    return Language(_MERGED.get(code, code), _SAME_SCRIPTS.get(str(tag.script), tag.script), tag.territory)


def is_group(label: str) -> bool:
    return label.lower() in _GROUPS


def language_code(label: str) -> str:
    """The shortest standard code of a language, or the label itself if it names none."""
    if len(label) == 2:
        return label.lower()
    language = parse_language(label)
    return language.code if language else label


def find_language(wanted: str, labels: Iterable[str]) -> str | None:
    """The label that names the wanted language in its script. One with its region is preferred.

    Failing that, a member stands for its macrolanguage, as Southern Pashto does for Pashto.
    """
    labels = list(labels)
    if wanted in labels:
        return wanted
    language = parse_language(wanted)
    if language is None:
        return next((label for label in labels if label.lower() == wanted.lower()), None)
    from langcodes.data_dicts import MACROLANGUAGES

    in_script = {
        label: other
        for label in labels
        if (other := parse_language(label)) and other.script == language.script
    }
    same = [label for label, other in in_script.items() if other.code == language.code]
    members = [label for label, other in in_script.items() if MACROLANGUAGES.get(other.code) == language.code]
    return min(same or members, key=lambda label: in_script[label].region != language.region, default=None)


def split_pair(pair: str) -> list[tuple[str, str]]:
    """The ways to read `en-de` or `pt-BR-en` as two languages, the likeliest first."""
    parts = pair.split("-")
    if not all(parts) or len(parts) > 8:
        return []
    # A region or a script starts with a capital, so the target's own code is the part that does not.
    cuts = sorted(range(1, len(parts)), key=lambda cut: not parts[cut].islower())
    if len(parts) > 2 and not pair.islower() and not pair.isupper():
        cuts = [cut for cut in cuts if parts[cut].islower()]
    return [("-".join(parts[:cut]), "-".join(parts[cut:])) for cut in cuts]
