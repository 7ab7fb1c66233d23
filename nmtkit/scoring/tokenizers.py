"""The tokenizers of BLEU, and which one suits a language."""

import http.client
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import regex
from sacrebleu.metrics.bleu import BLEU

from nmtkit.errors import InputError, option, suggest
from nmtkit.languages import is_two_letter_code, language_of_country, main_code
from nmtkit.system.files import checksum
from nmtkit.system.log import logger

UNSPACED = {"th": "Thai", "lo": "Lao", "km": "Khmer", "my": "Myanmar", "bo": "Tibetan"}
"""The languages, with their scripts, that have neither spaces between words nor a tokenizer of their own."""

_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"} | dict.fromkeys(UNSPACED, "char")
_SCRIPTS = {"zh": ["Han"], "ja": ["Han", "Hiragana", "Katakana"], "ko": ["Hangul"]} | {
    code: [script] for code, script in UNSPACED.items()
}
_MOST_LETTERS_WITHOUT_KANA = 30
_DOWNLOAD_TIMEOUT_SECONDS = 30


def _language_from_script(lines: Sequence[str]) -> str | None:
    """Detect a language that BLEU's default tokenizer does not suit."""
    text = "".join(lines[:1000])

    def count(*scripts: str) -> int:
        return sum(len(regex.findall(rf"\p{{{script}}}", text)) for script in scripts)

    letters = count("L")
    han = count("Han")
    kana = count("Hiragana", "Katakana")
    hangul = count("Hangul")
    if 3 * (han + kana + hangul) <= letters:
        return next((code for code, script in UNSPACED.items() if 3 * count(script) > letters), None)
    if hangul > han + kana:
        return "ko"
    return "ja" if 10 * kana > han else "zh"


def refuse_country_code(label: str) -> None:
    if meant := language_of_country(label):
        raise InputError(f"{option('lang')}: {label} is a country, not a language. Did you mean {meant}?")


def language_of(references: Sequence[str], label: str | None) -> str | None:
    """The code of the references' language. Their script decides if the label, such as `tgt`, does not."""
    code = main_code(label or "")
    if code and is_two_letter_code(code):
        return code
    return _language_from_script(references) or code


def tokenizer_for(language: str | None, references: Sequence[str]) -> str:
    """The references' script wins over a language that it contradicts."""
    if language and _contradicts_script(language, references):
        language = _language_from_script(references)
    return _TOKENIZERS.get(language or "", "13a")


def _contradicts_script(code: str, references: Sequence[str]) -> bool:
    """Whether the language would have the references split into words in a way that does not suit them."""
    by_script = _language_from_script(references)
    if code not in _TOKENIZERS or by_script == code:
        return by_script not in (None, code)
    text = "".join(references[:1000])
    letters = len(regex.findall(r"\p{L}", text))
    if by_script is None:  # technical text may be mostly in Latin letters
        own = "".join(rf"\p{{{script}}}" for script in _SCRIPTS[code])
        return letters > 0 and not regex.search(f"[{own}]", text)
    # A few words of Japanese may have no kana, and so look like Chinese.
    return (code, by_script) != ("ja", "zh") or letters > _MOST_LETTERS_WITHOUT_KANA


def refuse_contradicted_language(label: str, references: Sequence[str]) -> None:
    code = main_code(label)
    if code and is_two_letter_code(code) and _contradicts_script(code, references):
        by_script = _language_from_script(references)
        remedy = f"Did you mean {by_script}?" if by_script else "Check the files, or leave the option out."
        raise InputError(f"{option('lang')} is {label}, but the references are in another script. {remedy}")


def paper_tokenizer(language: str) -> Callable[[str], str]:
    """The Transformer paper's tokenizer: Moses, and then one pass that splits compounds at hyphens."""
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(language)
    return lambda line: re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", moses.tokenize(line, return_str=True))


def bleu_with(tokenize: str, lowercase: bool, by_line: bool) -> BLEU:
    """BLEU with one of sacreBLEU's tokenizers."""
    from sacrebleu.tokenizers.tokenizer_spm import SPM_MODELS

    if tokenize not in BLEU.TOKENIZERS:
        raise InputError(f"There is no BLEU tokenizer {tokenize!r}. {suggest(tokenize, BLEU.TOKENIZERS)}")
    if tokenize in SPM_MODELS:
        return _published_spbleu(tokenize, lowercase, by_line)
    try:
        return BLEU(lowercase, force=tokenize == "none", tokenize=tokenize, effective_order=by_line)
    except (RuntimeError, ImportError, OSError) as error:
        extra = tokenize.removesuffix("-mecab")
        remedy = f"Run pip install 'sacrebleu[{extra}]'" if extra != tokenize else f"Fix this ({error})"
        raise InputError(
            f"BLEU's {tokenize} tokenizer is not installed. {remedy}, or choose another, such as char, "
            f"with {option('tokenize')}."
        ) from None


def _published_spbleu(name: str, lowercase: bool, by_line: bool) -> BLEU:
    """BLEU with a SentencePiece model that sacreBLEU downloads on first use."""
    from sacrebleu.tokenizers import tokenizer_spm

    url = tokenizer_spm.SPM_MODELS[name]["url"]
    path = Path(vars(tokenizer_spm)["SACREBLEU_DIR"], "models", url.rpartition("/")[2])
    if path.is_file() and not path.stat().st_size:  # sacreBLEU leaves this when a download breaks off
        path.unlink()
    was_there = path.exists()
    if not was_there:
        logger.info(f"Downloading {url}")
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_DOWNLOAD_TIMEOUT_SECONDS)  # sacreBLEU sets none
    try:
        return BLEU(lowercase, tokenize=name, effective_order=by_line)
    except (OSError, RuntimeError, http.client.HTTPException, SystemExit) as error:  # it exits on SSL errors
        if was_there:
            raise InputError(f"{path} is not a SentencePiece model. Remove it, and try again.") from None
        if path.exists():
            path.unlink()
        raise InputError(
            f"Cannot download the {name} SentencePiece model: {getattr(error, 'reason', error)}.\n"
            f"Fetch {url} on another machine, and save it as {path}."
        ) from None
    finally:
        socket.setdefaulttimeout(timeout)


def spbleu(model: str | None, lowercase: bool, by_line: bool) -> BLEU:
    """BLEU over SentencePiece subwords. `model` is a file, or sacreBLEU's name for one."""
    from sacrebleu.tokenizers.tokenizer_spm import SPM_MODELS
    from sentencepiece import SentencePieceProcessor

    if model is None or model in SPM_MODELS:
        return _published_spbleu(model or "flores200", lowercase, by_line)
    try:
        processor = SentencePieceProcessor(model_file=model)
    except (OSError, RuntimeError):
        raise InputError(
            f"{option('spm_model')}: {model} is not a SentencePiece model's file, nor flores101 or flores200."
        ) from None
    bleu = BLEU(lowercase, tokenize="none", effective_order=by_line)
    bleu.tokenizer = lambda line: " ".join(processor.encode(line, out_type=str))
    bleu.tokenizer_signature = f"spm-{checksum(Path(model))[:8]}"
    return bleu
