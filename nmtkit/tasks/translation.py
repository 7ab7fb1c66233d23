"""Translation: it trains on parallel text and is scored with BLEU."""

from collections.abc import Sequence

from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import ParallelText, find_text
from nmtkit.scoring.base import Batch
from nmtkit.tasks.base import Scoring, Task
from nmtkit.vocab import Subwords


class Translation(Task):
    name = "translate"
    metric = "bleu"

    def find_text(self, path: str, sides: tuple[str, str], options: PrepareOptions) -> ParallelText:
        return find_text(path, sides, options.encoding, options.columns, header=options.header)

    def scoring(
        self, references: Sequence[str], language: str, target: Subwords, tokenize: str | None
    ) -> Scoring:
        from nmtkit.scoring.sacre import SacreMetric  # sacreBLEU is slow to import

        bleu = SacreMetric("bleu", references, language, target.lowercase, tokenize)
        return lambda hypotheses: bleu.corpus_score(Batch(hypotheses, [references])).score
