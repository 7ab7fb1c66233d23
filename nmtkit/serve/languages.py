"""The codes and the English names of languages."""

import re

from nmtkit.languages import parse_language

_ALIASES = {"zt": "zh-Hant", "pb": "pt"}  # LibreTranslate's older codes
_TABLE = """
af Afrikaans, am Amharic, ar Arabic, az Azerbaijani, be Belarusian, bg Bulgarian, bn Bengali, bs Bosnian,
ca Catalan, cs Czech, cy Welsh, da Danish, de German, el Greek, en English, eo Esperanto, es Spanish,
et Estonian, eu Basque, fa Persian, fi Finnish, fil Filipino, fr French, ga Irish, gl Galician, gn Guarani,
gu Gujarati, ha Hausa, he Hebrew, hi Hindi, hr Croatian, ht Haitian Creole, hu Hungarian, hy Armenian,
id Indonesian, ig Igbo, is Icelandic, it Italian, ja Japanese, jv Javanese, ka Georgian, kk Kazakh, km Khmer,
kn Kannada, ko Korean, ku Kurdish, ky Kyrgyz, la Latin, lb Luxembourgish, lo Lao, lt Lithuanian, lv Latvian,
mg Malagasy, mi Maori, mk Macedonian, ml Malayalam, mn Mongolian, mr Marathi, ms Malay, mt Maltese,
my Burmese, nb Norwegian, ne Nepali, nl Dutch, nn Norwegian Nynorsk, oc Occitan, pa Punjabi, pl Polish,
ps Pashto, pt Portuguese, ro Romanian, ru Russian, rw Kinyarwanda, si Sinhala, sk Slovak, sl Slovenian,
so Somali, sq Albanian, sr Serbian, sv Swedish, sw Swahili, ta Tamil, te Telugu, tg Tajik, th Thai,
tr Turkish, tt Tatar, uk Ukrainian, ur Urdu, uz Uzbek, vi Vietnamese, xh Xhosa, yi Yiddish, yo Yoruba,
zu Zulu, zh Chinese, zh-Hans Chinese (simplified), zh-Hant Chinese (traditional), en-GB English (British),
en-US English (American), es-419 Spanish (Latin American), pt-BR Portuguese (Brazilian),
pt-PT Portuguese (European)
"""
_NAMES = dict(row.strip().split(" ", 1) for row in _TABLE.split(","))


def standard_code(label: str) -> str:
    """One spelling for each language: `de` for `DE`, `de-AT` or `deu_Latn`. An unusual script is named."""
    label = _ALIASES.get(label.lower(), label)
    language = parse_language(label) if re.fullmatch(r"[\w-]{2,35}", label, re.ASCII) else None
    if language is None:
        return label.lower()[:35]
    usual = parse_language(language.code)
    if language.code == "zh" or (usual and usual.script != language.script):
        return f"{language.code}-{language.script}"
    return language.code


def without_script(code: str) -> str:
    return code.partition("-")[0]


def language_name(code: str) -> str:
    """A less common language goes by its code."""
    return _NAMES.get(code, code)
