"""BLEU, spBLEU, chrF, chrF++ and TER through sacreBLEU, and BLEU in the style of the Transformer paper."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics.base import Metric as TheirMetric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER

from nmtkit.errors import InputError, option
from nmtkit.scoring.base import Batch, Floats, Metric, Score, normalize_for_scoring
from nmtkit.scoring.consensus import expected_chrf
from nmtkit.scoring.tokenizers import UNSPACED, bleu_with, language_of, paper_tokenizer, spbleu, tokenizer_for
from nmtkit.system.log import logger

_TITLE_PREFIXES = {"paper-bleu": "paper-", "spbleu": "sp"}
_BLEU_DETAILS = ("sys_len", "ref_len", "precisions", "bp")


class SacreMetric(Metric):
    """Creating it reports any missing dependency at once. `sample` is some text in the references' script."""

    def __init__(
        self,
        name: str,
        sample: Sequence[str],
        language: str | None = None,
        lowercase: bool = False,
        tokenize: str | None = None,
        spm_model: str | None = None,
    ) -> None:
        self.name = name
        self.higher_is_better = name != "ter"
        self._lowercase = lowercase
        self._spm_model = spm_model
        self._code = language_of(sample, language)
        self._tokenize = tokenize or (tokenizer_for(self._code, sample) if name == "bleu" else "")
        self._moses = None
        if name == "paper-bleu":
            if not language or not self._code:
                raise InputError(f"paper-bleu needs the references' language. Give it with {option('lang')}.")
            self._moses = paper_tokenizer(self._code)
        if name == "ter" and self._code in UNSPACED and sample:
            logger.warning(
                f"TER splits words at spaces, so it does not suit {UNSPACED[self._code]}. Use chrf."
            )
        self._for_corpus = self._theirs(by_line=False)

    def _theirs(self, *, by_line: bool) -> TheirMetric:
        """For one line, BLEU skips the n-gram orders that a sentence is too short for."""
        if self.name == "bleu":
            return bleu_with(self._tokenize, self._lowercase, by_line)
        if self.name == "spbleu":
            return spbleu(self._spm_model, self._lowercase, by_line)
        if self.name == "paper-bleu":
            smoothing = "exp" if by_line else "none"
            return BLEU(
                self._lowercase, force=True, tokenize="none", smooth_method=smoothing, effective_order=by_line
            )
        if self.name == "ter":
            is_asian = self._code in ("zh", "ja")
            return TER(normalized=is_asian, asian_support=is_asian)
        return CHRF(word_order=2 if self.name == "chrf++" else 0, lowercase=self._lowercase)

    @functools.cached_property
    def _for_lines(self) -> TheirMetric:
        return self._theirs(by_line=True)

    def _prepared(self, batch: Batch) -> Batch:
        prepared = batch._replace(sources=None).prepared(normalize_for_scoring)
        return prepared.prepared(self._moses) if self._moses else prepared

    def _with_pretokenizer(self, signature: object) -> str:
        return f"{signature}|pretok:moses-{self._code}+hyphens" if self._moses else str(signature)

    @property
    def signature(self) -> str:
        """It has the number of references, so it is known only after a score."""
        return self._with_pretokenizer(self._for_corpus.get_signature())

    def corpus_score(self, batch: Batch) -> Score:
        hypotheses, references, _ = self._prepared(batch)
        result = self._for_corpus.corpus_score(hypotheses, references)
        return Score(
            result.score,
            self.signature,
            _TITLE_PREFIXES.get(self.name, "") + result.format(width=2),
            {key: getattr(result, key) for key in _BLEU_DETAILS if hasattr(result, key)},
        )

    def segment_scores(self, batch: Batch) -> Floats:
        hypotheses, references, _ = self._prepared(batch)
        rows = zip(hypotheses, *references, strict=True)
        return np.array(
            [self._for_lines.sentence_score(hypothesis, own).score for hypothesis, *own in rows], float
        )

    def bootstrap(self, systems: Sequence[Batch]) -> list[Score]:
        """sacreBLEU's own, which resamples the counts of n-grams, and gives the figures that it prints."""
        from sacrebleu.significance import PairedTest

        prepared = list(map(self._prepared, systems))
        named = [(str(number), batch.hypotheses) for number, batch in enumerate(prepared)]
        signatures, columns = PairedTest(named, {self.name: self._for_corpus}, prepared[0].references, "bs")()
        ((title, signature),) = signatures.items()
        results: list[Any] = columns[title]
        scores = []
        for batch, result in zip(systems, results, strict=True):
            figures = {
                key: float(value)
                for key in ("mean", "ci", "p_value")
                if (value := getattr(result, key)) is not None
            }
            scores.append(
                self.corpus_score(batch).with_interval(self._with_pretokenizer(signature), figures, 2)
            )
        return scores

    def utilities(self, source: str, candidates: Sequence[str]) -> Floats:
        if self.name == "chrf" and not self._lowercase:
            return expected_chrf(candidates)
        return super().utilities(source, candidates)
