"""BLEU, spBLEU, chrF, chrF++ and TER through sacreBLEU, and BLEU in the style of the Transformer paper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER

from nmtkit.errors import InputError, option
from nmtkit.scoring.tokenizers import UNSPACED, bleu_with, language_of, paper_tokenizer, spbleu, tokenizer_for
from nmtkit.system.log import logger
from nmtkit.system.unicode import fold_no_break_spaces, normalize

METRICS = ("bleu", "spbleu", "chrf", "chrf++", "ter", "paper-bleu")

_TITLE_PREFIXES = {"paper-bleu": "paper-", "spbleu": "sp"}
_BLEU_DETAILS = ("sys_len", "ref_len", "precisions", "bp")


@dataclass(frozen=True)
class Score:
    score: float
    signature: str
    summary: str
    details: dict[str, Any]


def normalize_for_scoring(line: str) -> str:
    """Normalize a line so that no score depends on which kind of space it has."""
    return fold_no_break_spaces(normalize(line))


def require_equal_counts(hypotheses: Sequence[str], references: Sequence[str]) -> None:
    if len(hypotheses) != len(references):  # sacreBLEU would score the lines that happen to pair up
        raise InputError(f"There are {len(hypotheses):,} hypotheses for {len(references):,} references.")


class Scorer:
    """One of METRICS with its references. Creating it reports any missing dependency at once."""

    reads_sources = False

    def __init__(
        self,
        metric: str,
        references: Sequence[Sequence[str]],
        *,
        language: str | None = None,
        lowercase: bool = False,
        tokenize: str | None = None,
        spm_model: str | None = None,
        by_line: bool = False,
    ) -> None:
        """Set `by_line` to use `lines`. BLEU then skips n-gram orders that a sentence is too short for."""
        self._name = metric
        self.higher_is_better = metric != "ter"
        self._prepare: Callable[[str], str] = normalize_for_scoring
        self._signature_suffix = ""
        code = language_of(references[0], language)
        if metric == "paper-bleu":
            if not language or not code:
                raise InputError(f"paper-bleu needs the references' language. Give it with {option('lang')}.")
            moses = paper_tokenizer(code)
            self._prepare = lambda line: moses(normalize_for_scoring(line))
            self._signature_suffix = f"|pretok:moses-{code}+hyphens"
        self._references = [[self._prepare(line) for line in lines] for lines in references]

        self._metric: Metric
        if metric == "bleu":
            self._metric = bleu_with(tokenize or tokenizer_for(code, references[0]), lowercase, by_line)
        elif metric == "spbleu":
            self._metric = spbleu(spm_model, lowercase, by_line)
        elif metric == "paper-bleu":
            self._metric = BLEU(
                lowercase,
                force=True,
                tokenize="none",
                smooth_method="exp" if by_line else "none",
                effective_order=by_line,
            )
        elif metric in ("chrf", "chrf++"):
            self._metric = CHRF(word_order=2 if metric == "chrf++" else 0, lowercase=lowercase)
        else:
            if code in UNSPACED and references[0]:
                logger.warning(f"TER splits words at spaces, so it does not suit {UNSPACED[code]}. Use chrf.")
            asian = code in ("zh", "ja")
            self._metric = TER(normalized=asian, asian_support=asian)

    def _prepared(self, hypotheses: Sequence[str]) -> list[str]:
        require_equal_counts(hypotheses, self._references[0])
        return [self._prepare(line) for line in hypotheses]

    def __call__(self, hypotheses: Sequence[str]) -> Score:
        result = self._metric.corpus_score(self._prepared(hypotheses), self._references)
        return Score(
            result.score,
            f"{self._metric.get_signature()}{self._signature_suffix}",
            _TITLE_PREFIXES.get(self._name, "") + result.format(width=2),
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
