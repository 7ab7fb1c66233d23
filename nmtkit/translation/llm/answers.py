"""Taking the translation out of a model's answer, and the checks that only a language model needs."""

import re

from nmtkit.languages import language_name, usual_length_ratio
from nmtkit.text.checks import Finding, length_ratio, own_share
from nmtkit.text.language_id import foreign_languages
from nmtkit.text.markup import LETTER
from nmtkit.translation.llm.prompts import SPECIAL_TOKEN

_THOUGHTS = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_FENCE = re.compile(r"```(?:[\w-]*+\n)?(.*?)```", re.DOTALL)
_OF_TRANSLATING = r"translat|übersetz|tradu[cztç]|vertal|tłumacz|перевод|переклад|翻译|翻譯|翻訳|번역"
_COLON = "[:：]"
_NOTE = re.compile(
    r"\s[(\[*]*+(?:Note|Explanation|Literally|Anmerkung|Hinweis|Remarque|Nota)\b ?:.*", re.DOTALL
)
_WRAPPERS = (
    ('"', '"'),
    ("“", "”"),
    ("„", "“"),
    ("«", "»"),
    ("「", "」"),
    ("'", "'"),
    ("**", "**"),
    ("`", "`"),
)
_QUOTATION_MARK = re.compile("[\"“”„«»「」'‘’]")
_QUESTION_MARK = re.compile("[?？؟;՞]")
_WITHOUT_QUESTION_MARKS = ("ja", "th", "lo", "km", "my")
_ENGLISH_WORD = re.compile(r"(?i)\b(?:the|this|that|you|your|with|which|cannot|sorry|translation|means)\b")
_ASSISTANT = re.compile(
    r"(?i)\bas an AI\b|\bI (?:cannot|can['’]t|am unable to) (?:help|assist|translate|comply|fulfil)"
)
_SENTENCE_END = re.compile(r"[.!?]\s+\S|[。！？]\S")
_CLEARLY_LONGER = 1.5


def is_thinking(answer: str) -> bool:
    return "<think>" in answer


def _without_preamble(answer: str, source: str, target_name: str) -> str:
    """A preamble ends in a colon that the source does not have, or is a line of its own."""
    for _ in range(2):  # such as "Sure, here it is:", and then "German:"
        own_line = re.match(rf"[^\n]*{_COLON}\**[ \t]*\n\s*(?=\S)", answer)
        announcing = re.match(
            rf"(?i)[^:：]{{0,80}}?(?:{_OF_TRANSLATING}|{re.escape(target_name)})[^\n:：]{{0,60}}{_COLON}\**\s*(?=\S)",
            answer,
        )
        has_extra_colon = len(re.findall(_COLON, answer)) > len(re.findall(_COLON, source))
        if found := has_extra_colon and (own_line or announcing):
            answer = answer[found.end() :]
    return answer


def _unwrapped(answer: str, source: str) -> str:
    for opening, closing in _WRAPPERS:
        inner = answer.removeprefix(opening).removesuffix(closing)
        is_wrapped = len(inner) == len(answer) - len(opening + closing)
        has_own = source.startswith(opening) or _QUOTATION_MARK.match(source)
        if is_wrapped and not has_own and not (closing in inner and _QUOTATION_MARK.match(source[-1:])):
            return inner.strip()
    return answer


def extract(answer: str, source: str, target_name: str) -> tuple[str, list[Finding]]:
    """The translation on one line, with a warning if the answer has more that cannot be told from it."""
    answer = SPECIAL_TOKEN.sub("", _THOUGHTS.sub("", answer)).strip()
    if "```" not in source and (fenced := _FENCE.search(answer)):
        answer = fenced[1].strip()
    answer = _without_preamble(answer, source, target_name)
    if not re.search(_COLON, source):
        answer = _NOTE.sub("", answer)
    lines = [line.strip() for line in answer.splitlines() if line.strip()]
    text = _unwrapped(" ".join(lines), source)
    if len(lines) > 1 + len(_SENTENCE_END.findall(source)):
        return text, [Finding("chatter", "the model has answered with several lines.")]
    return text, []


def check_answer(source: str, text: str, languages: tuple[str, str]) -> Finding | None:
    """Whether an answer is in another language, or responds to its source instead of translating it."""
    if not text or languages[0] == languages[1] or text == source:
        return None
    target = language_name(languages[1])
    is_copy = not own_share(source, text)
    if is_copy and 2 * len(text) < len(source):
        return Finding("chatter", "the answer only repeats a part of its source.")
    english = {word.lower() for word in _ENGLISH_WORD.findall(text)} if languages[1] != "en" else set()
    (other,) = ["en"] if len(english) > 1 and not is_copy else foreign_languages([text], languages[1])
    if other and not is_copy:
        return Finding("language", f"the answer seems to be in {language_name(other)}, and not in {target}.")
    is_question = (
        source.rstrip("\"'”’») ").endswith(("?", "？", "؟")) and languages[1] not in _WITHOUT_QUESTION_MARKS
    )
    if is_question and not _QUESTION_MARK.search(text):
        return Finding("chatter", "the model seems to have answered the question, and not translated it.")
    has_more_sentences = len(_SENTENCE_END.findall(text)) > len(_SENTENCE_END.findall(source))
    is_padded = has_more_sentences and length_ratio(source, text) > _CLEARLY_LONGER * usual_length_ratio(
        *languages
    )
    if is_padded or _ASSISTANT.search(text) or not LETTER.search(text):
        return Finding("chatter", "the model seems to have responded to the text, and not translated it.")
    return None
