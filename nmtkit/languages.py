"""Language tags, however they are spelt: `de`, `deu`, `de-DE`, `deu_Latn` and `German` are one language.

No other module knows their syntax. langcodes is imported only when it is needed, so that start-up stays fast.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from nmtkit.errors import InputError, option

LABEL = r"[A-Za-z][A-Za-z0-9_]*"
"""A regular expression for what users may call a language in their own data."""
UNSPECIFIED = ("mul", "src", "tgt")
"""What a model calls a side that has many languages, or whose language it does not name."""

# Most short words are the code of some language, so a word that nobody asked for counts only as one of these.
COMMON = frozenset("ar bg cs da de el en es fi fr he hi hu it ja ko nb nl pl pt ro ru sv th tr uk zh".split())

_MERGED = {"no": "nb", "gug": "gn", "tl": "fil"}  # models use both codes of each pair alike
_SAME_SCRIPTS = {"Hang": "Kore"}  # NLLB names Korean's alphabet, and the standard its whole writing system
_SCRIPT_MODIFIERS = {"latin": "-Latn", "cyrillic": "-Cyrl"}
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa"}
# The length of FLORES-200 in each language, as a multiple of the English. Any other is taken to be as long.
_LENGTHS = {"de": 1.16, "es": 1.19, "fr": 1.19, "ja": 1.21, "ro": 1.13, "zh": 0.86}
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


@functools.cache
def _codes_by_name() -> Any:
    """langcodes' table of names. Its own search would also take `Germany` for German."""
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename("trie/und/name_to_language.marisa"))


def code_of_name(word: str) -> str | None:
    """The code for a language's name in any language, such as `German` or `allemand`."""
    if word.isascii() and len(word) < 4:
        return None
    codes = _codes_by_name().get(word.casefold().encode(errors="replace").decode())
    return str(codes[0].decode()) if codes else None


def code_of_word(word: str) -> str:
    """`de` for `de`, `deu`, `ger`, `german` or `allemand`. Any other word stays as it is."""
    code = code_of_name(word) or word
    return language_code(code) if code not in COMMON and re.fullmatch("[a-z]{2,3}", code) else code


def _first_word(label: str) -> str:
    return re.split(r"[-_@. (]", label.lower())[0]


def _without_modifier(label: str) -> str:
    """`sr-Latn-RS` for POSIX's `sr_RS.UTF-8@latin`."""
    found = re.fullmatch(r"([A-Za-z]{2,3})([-_][A-Za-z]{2})?(?:\.[\w-]+)?@(\w+)", label)
    return found[1] + _SCRIPT_MODIFIERS.get(found[3].lower(), "") + (found[2] or "") if found else label


@functools.lru_cache(maxsize=2048)
def parse_language(label: str) -> Language | None:
    """The language that a label names, with its likeliest script and region. None if it names none."""
    import langcodes

    if label in UNSPECIFIED:
        return None
    try:
        tag = langcodes.Language.get(_without_modifier(label))
    except ValueError:
        code = code_of_word(_first_word(label))
        return parse_language(code) if code in COMMON else None
    if not tag.language:
        return None
    tag = tag.prefer_macrolanguage().maximize()
    code = str(tag.language)
    return Language(_MERGED.get(code, code), _SAME_SCRIPTS.get(str(tag.script), tag.script), tag.territory)


def is_group(label: str) -> bool:
    return label.lower() in _GROUPS


def language_code(label: str) -> str:
    """The shortest standard code of a language, or the label itself if it names none."""
    if len(label) == 2 and label.lower() not in _MERGED:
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
        cuts = [cut for cut in cuts if parts[cut].islower()] or cuts
    return [("-".join(parts[:cut]), "-".join(parts[cut:])) for cut in cuts]


def split_targets(langs: str) -> list[str]:
    """`en-de` and `en-fr` for `en-de,fr`. A later target may also be written as a whole pair."""
    first, *others = (part.strip() for part in langs.split(","))
    readings = split_pair(first)
    if not (readings and all(others)):
        return [langs] if langs else []
    prefix = f"{readings[0][0]}-"
    return list(dict.fromkeys([first, *(prefix + other.removeprefix(prefix) for other in others)]))


def parse_pair(pair: str) -> tuple[str, str]:
    """The two languages of a user's own data, which keep their spelling."""
    found = re.fullmatch(f"({LABEL})-({LABEL})", pair)
    if not found or found[1] == found[2]:
        raise InputError(
            f"{option('langs')}: expected two different language codes, "
            f"such as de-en or pt_BR-en, not {pair!r}."
        )
    return found[1], found[2]


def main_code(label: str) -> str | None:
    """The language of a label without its script or region: `sr` for `sr_RS@latin`. None if it names none."""
    language = parse_language(_first_word(label)) if label else None
    return language.code if language else None


def is_same_language(first: str, second: str) -> bool:
    """Whether two labels, such as `de` and `de_CH`, name one language."""
    return (main_code(first) or first) == (main_code(second) or second)


def is_two_letter_code(code: str) -> bool:
    import langcodes

    return len(code) == 2 and langcodes.tag_is_valid(code)


def language_of_country(label: str) -> str | None:
    """The language that is meant by the code of a country, such as `cn`. None for any other label."""
    import langcodes

    code = _first_word(label)
    if len(code) != 2 or is_two_letter_code(code) or not langcodes.tag_is_valid(f"und-{code}"):
        return None
    meant = langcodes.Language.get(f"und-{code}").maximize().language
    return None if meant == "en" else meant  # that is also the answer for a placeholder such as `xx`


def code_with_script(label: str) -> str:
    """One spelling for each language: `de` for `DE`, `de-AT` or `deu_Latn`. An unusual script is named."""
    language = parse_language(label) if re.fullmatch(r"[\w-]{2,35}", label, re.ASCII) else None
    if language is None:
        return label.lower()[:35]
    usual = parse_language(language.code)
    if language.code == "zh" or (usual and usual.script != language.script):
        return f"{language.code}-{language.script}"
    return language.code


def without_script(code: str) -> str:
    return code.partition("-")[0]


def with_region(label: str) -> str | None:
    """A language with its likeliest region, such as `de-DE`. None if the label names none."""
    language = parse_language(label)
    if language is None:
        return None
    return f"{'zh' if language.code == 'zh' else code_with_script(label)}-{language.region}"


def _named_region(label: str) -> str | None:
    """The region that a label spells out. mBART writes XX for none."""
    found = re.search(r"[-_]([A-Za-z]{2}|\d{3})(?![^.@])", label)
    return found[1].upper() if found and found[1] != "XX" else None


def standard_tag(label: str) -> str:
    """A label as BCP 47 has it, with the region that it names and any unusual script: `fr-CA`, `zh-Hant`."""
    if len(label) == 2 or not (language := parse_language(label)):
        return language_code(label)
    region = _named_region(label)
    if region and language.code == "zh" and parse_language(f"zh-{region}") == language:
        return f"zh-{region}"
    return "-".join(filter(None, (code_with_script(_without_modifier(label)), region)))


def tags_as_asked(langs: str | None, labels: tuple[str, str]) -> tuple[str, str]:
    """The tags of a model's two languages. A region or a script that the user has named is kept."""
    if langs and langs != "-".join(labels):
        for asked in split_pair(langs):
            if all(map(is_same_language, asked, labels)):
                named = [
                    user if re.search("[-_@]", user) else own for user, own in zip(asked, labels, strict=True)
                ]
                return standard_tag(named[0]), standard_tag(named[1])
    return standard_tag(labels[0]), standard_tag(labels[1])


def is_same_variety(first: str, second: str) -> bool:
    """Whether two labels name one language in one script, and do not name two regions."""
    languages = [parse_language(label) for label in (first, second)]
    scripts = {language.script for language in languages if language}
    regions = set(map(_named_region, (first, second))) - {None}
    return is_same_language(first, second) and len(scripts) < 2 and len(regions) < 2


def is_right_to_left(label: str) -> bool:
    language = parse_language(label)
    return bool(language and language.script in _RIGHT_TO_LEFT)


def usual_length_ratio(source: str, target: str) -> float:
    """The usual length of a translation as a multiple of its source's, by their codes."""
    return _LENGTHS.get(target, 1.0) / _LENGTHS.get(source, 1.0)


def web_tag(code: str) -> str:
    return code.replace("_", "-")


def posix_tag(code: str) -> str:
    return code.replace("-", "_")


def gettext_tag(code: str) -> str:
    """gettext names Serbian's Latin script by a modifier."""
    return re.sub(r"^sr_Latn(.*)", r"sr\1@latin", posix_tag(code))


def language_name(code: str, in_language: str = "en") -> str:
    """The name of a language, or its code if it has none."""
    import langcodes

    is_known = parse_language(code) and langcodes.tag_is_valid(code)
    return langcodes.Language.get(code).display_name(in_language) if is_known else code
