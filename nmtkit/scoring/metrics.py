"""BLEU, chrF and TER through sacreBLEU, and BLEU in the style of the Transformer paper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import regex
from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER

from nmtkit.errors import InputError, option, suggest
from nmtkit.system.log import logger
from nmtkit.system.unicode import fold_no_break_spaces, normalize

METRICS = ("bleu", "chrf", "ter", "paper-bleu")

_TOKENIZERS = {"zh": "zh", "ja": "ja-mecab", "ko": "ko-mecab"}
_BLEU_DETAILS = ("sys_len", "ref_len", "precisions", "bp")


@dataclass(frozen=True)
class Score:
    score: float
    signature: str
    summary: str
    details: dict[str, Any]


def _normalize_for_scoring(line: str) -> str:
    """Normalize a line so that no score depends on which kind of space it has."""
    return fold_no_break_spaces(normalize(line))


def language_from_script(lines: Sequence[str]) -> str | None:
    """Detect Chinese, Japanese or Korean, for which BLEU has special tokenizers."""
    text = "".join(lines[:1000])
    letters, han, kana, hangul = (
        len(regex.findall(pattern, text))
        for pattern in (r"\p{L}", r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]", r"\p{Hangul}")
    )
    if 3 * (han + kana + hangul) <= letters:
        return None
    if hangul > han + kana:
        return "ko"
    return "ja" if 10 * kana > han else "zh"


def paper_tokenizer(language: str) -> Callable[[str], str]:
    """The Transformer paper's tokenizer: Moses, and then one pass that splits compounds at hyphens."""
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(language)
    return lambda line: re.sub(r"(\S)-(\S)", r"\1 ##AT##-##AT## \2", moses.tokenize(line, return_str=True))


def warn_of_subwords(hypotheses: Sequence[str]) -> None:
    marked = [number for number, line in enumerate(hypotheses, 1) if "@@ " in line or "▁" in line]
    if marked:
        logger.warning(
            f"{len(marked):,} hypotheses, first on line {marked[0]}, hold '@@ ' or '▁'. "
            "If those mark subwords, join the words before scoring."
        )


class Scorer:
    """One metric with its references. Creating it reports any missing dependency at once."""

    def __init__(
        self,
        metric: str,
        references: Sequence[Sequence[str]],
        *,
        language: str | None = None,
        lowercase: bool = False,
        tokenize: str | None = None,
        by_line: bool = False,
    ) -> None:
        """Set `by_line` to use `lines`. BLEU then skips n-gram orders that a sentence is too short for."""
        self._name = metric
        self._count = len(references[0])
        self._prepare: Callable[[str], str] = _normalize_for_scoring
        self._signature_suffix = ""
        code = re.split("[-_]", language.lower())[0] if language else None
        if code is None or len(code) != 2:  # such as `tgt`
            code = language_from_script(references[0]) or code
        if metric == "paper-bleu":
            if not language or not code:
                raise InputError(f"paper-bleu needs the references' language. Give it with {option('lang')}.")
            moses = paper_tokenizer(code)
            self._prepare = lambda line: moses(_normalize_for_scoring(line))
            self._signature_suffix = f"|pretok:moses-{code}+hyphens"
        self._references = [[self._prepare(line) for line in lines] for lines in references]

        self._metric: Metric
        if metric == "bleu":
            self._metric = _bleu(tokenize or _TOKENIZERS.get(code or "", "13a"), lowercase, by_line)
        elif metric == "paper-bleu":
            self._metric = BLEU(
                lowercase,
                force=True,
                tokenize="none",
                smooth_method="exp" if by_line else "none",
                effective_order=by_line,
            )
        elif metric == "chrf":
            self._metric = CHRF(lowercase=lowercase)
        elif metric == "ter":
            unspaced = code in ("zh", "ja")
            self._metric = TER(normalized=unspaced, asian_support=unspaced)
        else:
            raise InputError(f"{option('metric')}: there is no metric {metric!r}. {suggest(metric, METRICS)}")

    def _prepared(self, hypotheses: Sequence[str]) -> list[str]:
        if len(hypotheses) != self._count:  # sacreBLEU would score the lines that happen to pair up
            raise InputError(f"There are {len(hypotheses):,} hypotheses for {self._count:,} references.")
        return [self._prepare(line) for line in hypotheses]

    def __call__(self, hypotheses: Sequence[str]) -> Score:
        result = self._metric.corpus_score(self._prepared(hypotheses), self._references)
        return Score(
            result.score,
            f"{self._metric.get_signature()}{self._signature_suffix}",
            ("paper-" if self._name == "paper-bleu" else "") + result.format(width=2),
            {key: getattr(result, key) for key in _BLEU_DETAILS if hasattr(result, key)},
        )

    def lines(self, hypotheses: Sequence[str]) -> list[float]:
        rows = zip(self._prepared(hypotheses), *self._references, strict=True)
        return [self._metric.sentence_score(hypothesis, references).score for hypothesis, *references in rows]

    def bootstrap(self, systems: Sequence[Sequence[str]]) -> list[Score]:
        """Each system's score with its 95% interval and, after the first, its p-value against the first."""
        from sacrebleu.significance import PairedTest

        named = [(str(number), self._prepared(lines)) for number, lines in enumerate(systems)]
        signatures, columns = PairedTest(list(named), {self._name: self._metric}, self._references, "bs")()
        ((title, signature),) = signatures.items()
        results: list[Any] = columns[title]
        scores = []
        for plain, result in zip(map(self, systems), results, strict=True):
            figures = {
                key: float(value)
                for key in ("mean", "ci", "p_value")
                if (value := getattr(result, key)) is not None
            }
            summary = f"{plain.summary}  95% interval {result.mean:.2f} ± {result.ci:.2f}"
            summary += f"  p = {result.p_value:.4f}" if "p_value" in figures else ""
            scores.append(
                Score(plain.score, f"{signature}{self._signature_suffix}", summary, plain.details | figures)
            )
        return scores


def _bleu(tokenize: str, lowercase: bool, by_line: bool) -> BLEU:
    if tokenize not in BLEU.TOKENIZERS:
        raise InputError(f"There is no BLEU tokenizer {tokenize!r}. {suggest(tokenize, BLEU.TOKENIZERS)}")
    try:
        return BLEU(lowercase, force=tokenize == "none", tokenize=tokenize, effective_order=by_line)
    except (RuntimeError, ImportError, OSError) as error:
        extra = tokenize.removesuffix("-mecab")
        remedy = f"Run pip install 'sacrebleu[{extra}]'" if extra != tokenize else f"Fix this ({error})"
        raise InputError(
            f"BLEU's {tokenize} tokenizer is not installed. {remedy}, or choose another, such as char, "
            f"with {option('tokenize')}."
        ) from None
