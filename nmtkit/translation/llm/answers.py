"""Taking the translation out of a model's answer, and the checks that only a language model needs."""

import re

from nmtkit.languages import language_name, usual_length_ratio
from nmtkit.text.checks import Finding, length_ratio, own_share
from nmtkit.text.language_id import foreign_languages
from nmtkit.text.markup import LETTER
from nmtkit.translation.llm.prompts import SPECIAL_TOKEN

_THOUGHTS = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_FENCE = re.compile(r"^```(?:[\w-]*+\n)?(.*?)```$", re.DOTALL | re.MULTILINE)
_ENVELOPE = re.compile(
    r'<(translation|target|output)>(?P<tagged>.*)</\1>|\{\s*"\w+":\s*"(?P<json>[^"\\]*)"\s*\}', re.DOTALL
)
_OF_TRANSLATING = re.compile(
    r"(?i)translat|übersetz|tradu[cztç]|vertal|tłumacz|перевод|переклад|翻译|译文|翻譯|翻訳|번역"
)
_COLON = re.compile(r":(?!\S)|:\*+|：")
_PREAMBLE = (
    r"(?i)\**(?:\w+[,!，] ?)?(?:here is |here['’]s |hier ist |voici |aquí está |以下是)?"
    r"(?:the |die |la )?(?:\w+ )??"
    r"(?:translation|übersetzung|traduction|traducción|译文|翻译|翻訳|{target})(?: in(?:to)? \w+)?(?: is)?"
)
_NOTE = r"[*_]*+(?:Note|Explanation|Literally|Anmerkung|Hinweis|Remarque|Nota)\b ?:"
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
_ENGLISH_CHATTER = re.compile(
    r"(?i)^(?:sure|certainly|of course)[,!]|\bhope (?:this|that) helps|\blet me know\b"
)
_REFUSAL = re.compile(
    r"(?i)\bas an AI\b|\bals KI\b"
    r"|\bI (?:cannot|can['’]t|am unable to) (?:help|assist|translate|comply|fulfil|do that)"
    r"|\b(?:kann ich|ich kann)\b.{0,30}\bnicht (?:helfen|übersetzen)"
    r"|\bje ne peux pas (?:vous |t['’])?(?:aider|traduire)"
    r"|\bno puedo (?:ayudar|traducir)|我(?:无法|不能)(?:协助|帮助|翻译)|お手伝いできません"
)
_MASK = re.compile(r"\bX\d+\b")
_SENTENCE_END = re.compile(r"[.!?]\s+\S|[。！？]\S")
_CLEARLY_LONGER = 1.5


def is_thinking(answer: str) -> bool:
    return "<think>" in answer


def _has_extra_colon(answer: str, source: str) -> bool:
    return len(_COLON.findall(answer)) > len(_COLON.findall(source))


def _without_preamble(answer: str, source: str, target_name: str) -> str:
    """A preamble ends in a colon that the source does not have. It is a line of its own, or a set phrase."""
    phrase = re.compile(rf"{_PREAMBLE.format(target=re.escape(target_name))} ?(?:{_COLON.pattern})\s*(?=\S)")
    for _ in range(2):  # such as "Sure, here it is:", and then "German:"
        found = re.match(r"[^\n]*[:：]\**[ \t]*\n\s*(?=\S)", answer)
        if not (found or _OF_TRANSLATING.search(source)):
            found = phrase.match(answer)
        if found and _has_extra_colon(answer, source):
            answer = answer[found.end() :]
    return answer


def _without_note(answer: str, source: str) -> str:
    """A note has a line or brackets of its own, which the source does not have."""
    answer = re.sub(rf"(?s)\n\s*+[(\[]?{_NOTE}.*", "", answer) if _has_extra_colon(answer, source) else answer
    return (
        answer
        if re.search(r"[(\[（]", source)
        else re.sub(rf"(?<=[.!?]) ?[(\[]{_NOTE}[^()]*+[)\]]\.?\Z", "", answer)
    )


def _unwrapped(answer: str, source: str) -> str:
    for opening, closing in _WRAPPERS:
        inner = answer.removeprefix(opening).removesuffix(closing)
        is_wrapped = len(inner) == len(answer) - len(opening + closing)
        has_own = source.startswith(opening) or _QUOTATION_MARK.match(source)
        # With more marks inside than the source has, the outer two may each belong to a quotation.
        closes_earlier = closing in inner and len(_QUOTATION_MARK.findall(inner)) != len(
            _QUOTATION_MARK.findall(source)
        )
        if is_wrapped and not (has_own or closes_earlier):
            return inner.strip()
    return answer


def extract(answer: str, source: str, target_name: str) -> tuple[str, list[Finding]]:
    """The translation on one line, with a warning if the answer has more that cannot be told from it."""
    answer = SPECIAL_TOKEN.sub("", _THOUGHTS.sub("", answer)).strip()
    if "```" not in source and (fenced := _FENCE.search(answer)):
        answer = fenced[1].strip()
    if (envelope := _ENVELOPE.fullmatch(answer)) and answer[0] not in source:
        answer = (envelope["tagged"] or envelope["json"] or "").strip()
    answer = _without_note(_without_preamble(answer, source, target_name), source)
    lines = [line.strip() for line in answer.splitlines() if line.strip()]
    text = _unwrapped(" ".join(lines), source)
    if len(lines) > 1 + len(_SENTENCE_END.findall(source)):
        return text, [Finding("chatter", "the model has answered with several lines.")]
    return text, []


def _is_about_the_task(source: str, text: str, target: str) -> bool:
    """Whether the model says something of its own that could not safely be removed."""
    announces = (
        _has_extra_colon(text, source) and _OF_TRANSLATING.search(text) and not _OF_TRANSLATING.search(source)
    )
    refuses = _REFUSAL.search(text) and not _REFUSAL.search(source)
    return bool(announces or refuses or (target != "en" and _ENGLISH_CHATTER.search(text)))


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
    if set(_MASK.findall(text)) - set(_MASK.findall(source.upper())):
        return Finding("chatter", "the translation has a placeholder that its source lacks.")
    has_more_sentences = len(_SENTENCE_END.findall(text)) > len(_SENTENCE_END.findall(source))
    is_padded = has_more_sentences and length_ratio(source, text) > _CLEARLY_LONGER * usual_length_ratio(
        *languages
    )
    if (
        is_padded
        or _is_about_the_task(source, text, languages[1])
        or (not LETTER.search(text) and " " in source)
    ):
        return Finding("chatter", "the model seems to have responded to the text, and not translated it.")
    return None
