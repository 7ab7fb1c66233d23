"""Cleaning a corpus in three passes: measure the pairs, judge them, and write the results."""

import itertools
import json
from pathlib import Path

import numpy as np

from nmtkit.data.cleaning.measured import MeasuredCorpus
from nmtkit.data.cleaning.reasons import KEPT, Reason
from nmtkit.data.cleaning.verdicts import Criteria, Verdicts, judge
from nmtkit.data.pairs import ParallelText
from nmtkit.errors import InputError, option
from nmtkit.system import log
from nmtkit.system.files import copy_permissions, scratch_folder, writing_to
from nmtkit.system.log import logger
from nmtkit.system.outputs import note_output, require_replaceable
from nmtkit.system.tsv import tsv_writer

_KEPT_PREFIX = "kept"
_REJECTED = "rejected.tsv"
_SCORES = "scores.txt"
_SUMMARY = "summary.json"


def _output_names(languages: tuple[str, str]) -> list[str]:
    return [*(f"{_KEPT_PREFIX}.{language}" for language in languages), _REJECTED, _SCORES, _SUMMARY]


def check_input_survives(path: str, languages: tuple[str, str], out: Path) -> None:
    """Refuse text that the results would overwrite, in each form that its path may take."""
    outputs = {out.resolve() / name for name in _output_names(languages)}
    names = [path, *path.split(","), *(f"{path}.{language}" for language in languages)]
    inputs = [*map(Path, names), *Path(path).glob(f"{_KEPT_PREFIX}.*")]
    if any(file.resolve() in outputs for file in inputs):
        raise InputError(f"The results would overwrite {path}. Choose another folder for {option('out')}.")


def require_unedited_results(languages: tuple[str, str], out: Path) -> None:
    for name in _output_names(languages):
        require_replaceable(out / name)


def clean_corpus(text: ParallelText, languages: tuple[str, str], criteria: Criteria, out: Path) -> None:
    """Write the results into `out`. Earlier ones are replaced only at the end, and other files stay."""
    with writing_to(out), scratch_folder(out) as scratch:
        corpus = MeasuredCorpus(text, languages, scratch)
        if not corpus:
            raise InputError(f"{text.name} holds no pair of sentences.")
        verdicts = judge(corpus, languages, criteria)
        _write_pairs(corpus, verdicts, languages, scratch)
        rejected = {reason: int(np.count_nonzero(verdicts.reasons == reason.value)) for reason in Reason}
        _write_summary(verdicts, rejected, languages, scratch / _SUMMARY)
        for output in _output_names(languages):
            note_output(scratch / output)
            copy_permissions(out / output, scratch / output)
            (scratch / output).replace(out / output)
    _report(len(corpus), rejected, out)


def _write_pairs(
    corpus: MeasuredCorpus, verdicts: Verdicts, languages: tuple[str, str], folder: Path
) -> None:
    with (
        (folder / f"{_KEPT_PREFIX}.{languages[0]}").open("w", encoding="utf-8") as sources,
        (folder / f"{_KEPT_PREFIX}.{languages[1]}").open("w", encoding="utf-8") as targets,
        (folder / _SCORES).open("w") as scores_file,
        tsv_writer(folder / _REJECTED, ["line", "reason", *languages]) as write_rejected,
    ):
        for block in corpus.blocks():
            scores_file.writelines(f"{score:z.4f}\n" for score in verdicts.scores[block.rows].tolist())
            lines = itertools.count(block.rows.start + 1)
            reasons = verdicts.reasons[block.rows].tolist()
            for (source, target), reason, line in zip(block.pairs, reasons, lines, strict=False):
                if reason == KEPT:
                    sources.write(f"{source}\n")
                    targets.write(f"{target}\n")
                else:
                    write_rejected([line, Reason(reason).label, source, target])


def _write_summary(
    verdicts: Verdicts, rejected: dict[Reason, int], languages: tuple[str, str], path: Path
) -> None:
    checks = zip(languages, verdicts.norms.language_checks, strict=True)
    summary = {
        "read": len(verdicts.reasons),
        "kept": len(verdicts.reasons) - sum(rejected.values()),
        "rejected": {reason.label: count for reason, count in rejected.items()},
        "rejected_languages": {language: check.value for language, check in checks},
        "usual_length_ratio": round(verdicts.norms.length_ratio, 3),
    }
    path.write_text(json.dumps(summary, indent=2) + "\n")


def _report(total: int, rejected: dict[Reason, int], out: Path) -> None:
    kept = total - sum(rejected.values())
    counts = {f"  rejected: {reason.label}": count for reason, count in rejected.items() if count}
    counts = {"read": total, **counts, "kept": kept}
    rows = [[label, f"{count:,}", f"{count / total:.1%}"] for label, count in counts.items()]
    log.table(["", "pairs", "share"], rows)
    commonest = max(rejected, key=lambda reason: rejected[reason])
    if commonest is Reason.MISALIGNED and 2 * kept < total:
        logger.warning(
            "In most pairs, the two sides do not seem to translate each other. "
            "Either one side has slipped by some lines, or the model does not suit this text."
        )
    elif 2 * kept < total and commonest is not Reason.LOW_SCORE:
        logger.warning(
            f"Most pairs were rejected. If those in {out / _REJECTED} look right, "
            f"add {option('keep')} {commonest.label}."
        )
    logger.info(f"Wrote {out}. To train on it, give {out / _KEPT_PREFIX} as the training text.")
