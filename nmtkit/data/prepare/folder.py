"""Turning parallel text into a prepared folder: cleaned, encoded and sharded."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtkit.data.corpora.catalog import Corpus
from nmtkit.data.corpora.named import corpus_texts
from nmtkit.data.dataset.shards import ShardWriter
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import Pair, Texts, read_held_out
from nmtkit.data.prepare.dropped import dropped_list
from nmtkit.data.prepare.encode import encode_blocks
from nmtkit.data.prepare.new_characters import with_new_characters
from nmtkit.data.prepare.sanity_checks import SAMPLE_PAIRS, check_sides
from nmtkit.data.prepare.selection import select
from nmtkit.data.prepare.spool import HeldOut, Spool, Verdict
from nmtkit.data.prepare.text_hashes import TextHashes
from nmtkit.data.prepare.vocabulary import existing_vocabulary, learn_from_spool, require_reserved
from nmtkit.errors import InputError, option
from nmtkit.store import formats
from nmtkit.store.documents import DataDocument, Lengths, PairCounts
from nmtkit.system import log
from nmtkit.system.files import DamagedError, checksums, locked, staged_folder
from nmtkit.system.log import logger
from nmtkit.system.unicode import fold_no_break_spaces
from nmtkit.vocab import Subwords, Vocabulary, by_language

Histogram = NDArray[np.int64]  # how many sentences there are of each length


def prepare_texts(
    texts: Texts,
    options: PrepareOptions,
    out: Path,
    *,
    vocabulary: Vocabulary | None = None,
    threads: int | None = None,
) -> None:
    """Prepare the user's texts. A given `vocabulary` is used instead of learning or loading one."""
    _prepare(None, lambda scratch: texts, options, out, replace=True, vocabulary=vocabulary, threads=threads)


def prepare_corpus(
    corpus: Corpus,
    options: PrepareOptions,
    out: Path,
    mirror: Path | None,
    *,
    verify: bool,
    replace: bool,
    threads: int | None = None,
) -> None:
    """Prepare a named corpus. Without `replace`, an existing prepared folder is kept as it is."""
    _prepare(
        corpus,
        lambda scratch: corpus_texts(corpus, mirror, scratch, verify=verify),
        options,
        out,
        replace=replace,
        threads=threads,
    )


def _prepare(
    corpus: Corpus | None,
    get_texts: Callable[[Path], Texts],
    options: PrepareOptions,
    out: Path,
    *,
    replace: bool,
    threads: int | None,
    vocabulary: Vocabulary | None = None,
) -> None:
    if not replace and formats.DATA.holds(out):
        return
    with locked(out, wait=True):
        if not replace and formats.DATA.holds(out):
            return
        _refuse_damaged_manifest(out)
        formats.DATA.check_replaceable(out)
        with staged_folder(out) as folder:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                texts = get_texts(Path(scratch))
                manifest = _write(corpus, texts, options, vocabulary, threads, folder, Path(scratch))
            manifest["checksums"] = checksums(folder)
            del manifest["checksums"][formats.DROPPED_FILE]
            formats.DATA.write(folder, manifest)
    _summarize(manifest)
    if manifest["pairs"]["train"]["kept"] < manifest["pairs"]["train"]["read"]:
        logger.info(f"{out / formats.DROPPED_FILE} lists what was dropped")
    logger.info(f"Prepared {out}")


def _refuse_damaged_manifest(out: Path) -> None:
    """Without a readable manifest, nothing shows which of a folder's files are safe to replace."""
    if (out / formats.DATA.document).is_file() and not formats.DATA.holds(out):
        try:
            formats.DATA.read(out)
        except DamagedError as error:
            raise DamagedError(
                f"{error}\n{out} is left alone. Remove it to prepare the text again."
            ) from None


def _sentences(*sets: list[Pair], options: PrepareOptions) -> set[str]:
    """A parser's target is left out, since many different sentences have a tree of the same shape."""
    sides = slice(1) if options.task == "parse" else slice(2)
    return {sentence for pairs in sets for pair in pairs for sentence in pair[sides] if sentence}


def _held_out_sentences(
    corpus: Corpus | None, held_out: dict[str, list[Pair]], options: PrepareOptions
) -> HeldOut:
    sentences = _sentences(*held_out.values(), options=options)
    keeps_by_default = corpus and corpus.keeps_held_out and not (options.drop_held_out or options.vocab_from)
    if not (options.keep_held_out or keeps_by_default):
        return HeldOut(sentences, excluded=sentences)
    sampled = held_out["valid"] if options.hold_out_sample else []
    return HeldOut(sentences, excluded=_sentences(sampled, options=options))


def _report_overlap(spool: Spool, options: PrepareOptions) -> None:
    dropped = np.count_nonzero(spool.verdicts == Verdict.HELD_OUT)
    overlap = "training pairs share a sentence with the validation or test set"
    if dropped < spool.overlap:
        remedy = "" if options.keep_held_out else f"; {option('drop_held_out')} drops them"
        logger.warning(f"{spool.overlap - dropped:,} {overlap}. They are kept{remedy}.")
    elif dropped and not (options.drop_held_out or options.hold_out_sample):
        logger.warning(f"{dropped:,} {overlap}. They are left out; {option('keep_held_out')} keeps them.")


def _write(
    corpus: Corpus | None,
    texts: Texts,
    options: PrepareOptions,
    vocabulary: Vocabulary | None,
    threads: int | None,
    folder: Path,
    scratch: Path,
) -> DataDocument:
    hashes = TextHashes()
    texts = hashes.watch_all(texts)
    may_add_characters = options.add_characters and not vocabulary
    if options.vocab_from and not vocabulary:
        vocabulary = existing_vocabulary(Path(options.vocab_from), texts)
    if vocabulary:
        require_reserved(vocabulary, options)
    if vocabulary and not any(vocabulary[code].keeps_no_break_spaces for code in texts.languages):
        texts = texts.map_sentences(fold_no_break_spaces)
    texts = select(texts, options, scratch)
    held_out = {
        split: read_held_out(text, texts.languages) if text else []
        for split, text in (("valid", texts.valid), ("test", texts.test))
    }
    spool = Spool(scratch / "train", texts, _held_out_sentences(corpus, held_out, options), options)
    _report_overlap(spool, options)
    _require_pairs(np.bincount(spool.verdicts, minlength=len(Verdict)))
    if options.task == "translate":
        samples = [
            (text.name, spool.first_pairs(number, SAMPLE_PAIRS)) for number, text in enumerate(texts.train)
        ]
        samples += [(f"the {split} set", pairs) for split, pairs in held_out.items()]
        check_sides(samples, texts.languages)
    vocabulary = vocabulary or learn_from_spool(spool, texts, options)
    if may_add_characters:
        sample = spool.sample(Subwords.sample_characters)
        vocabulary = with_new_characters(vocabulary, texts.languages, [sample[::2], sample[1::2]])
    vocabulary.save(folder)

    writer = ShardWriter(folder)
    verdicts = np.zeros((len(texts.train), len(Verdict)), np.int64)
    lengths = np.zeros((2, options.max_length + 1), np.int64)
    encoded_blocks = encode_blocks(spool, [vocabulary[code] for code in texts.languages], options, threads)
    with (
        log.progress("Encoding", len(spool.verdicts)) as show,
        dropped_list(folder / formats.DROPPED_FILE, texts) as list_dropped,
    ):
        for block, encoded in zip(spool.blocks, encoded_blocks, strict=True):
            writer.add(block.corpus, encoded.pairs)
            list_dropped(block, encoded.verdicts)
            for language, tokens in zip(texts.languages, encoded.reserved, strict=True):
                vocabulary = vocabulary.with_reserved_seen(language, tokens)
            verdicts[block.corpus] += np.bincount(encoded.verdicts, minlength=len(Verdict))
            lengths += [np.bincount(side, minlength=lengths.shape[1]) for side in encoded.pairs.lengths.T]
            show(verdicts.sum(), f"{verdicts.sum():,} pairs")
    writer.flush()
    _require_pairs(verdicts.sum(axis=0))

    pairs = {"train": _counts(verdicts.sum(axis=0))}
    pairs["train"]["overlap"] = spool.overlap
    sides = {language: side for side, language in enumerate(texts.languages) if language}
    statistics = {"train": {language: _statistics(lengths[side]) for language, side in sides.items()}}
    for split, held in held_out.items():
        pairs[split] = {"read": len(held), "kept": len(held)}
        if not held:
            continue
        for language, side in sides.items():
            lines = [pair[side] for pair in held]
            (folder / f"{split}.{language}").write_text(
                "".join(f"{line}\n" for line in lines), encoding="utf-8"
            )
            histogram = np.bincount([len(ids) for ids in vocabulary[language].encode(lines)])
            statistics.setdefault(split, {})[language] = _statistics(histogram)
    return {
        "corpus": corpus.name if corpus else None,
        "languages": list(texts.languages),
        "options": options.model_dump(),
        "subwords": vocabulary.describe(),
        "pairs": pairs,
        "lengths": statistics,
        "corpora": [
            {"name": text.name, **_counts(row)} for text, row in zip(texts.train, verdicts, strict=True)
        ],
        "shards": writer.shards,
        "text_hashes": hashes.by_split(),
        "checksums": {},
    }


def _counts(verdicts: NDArray[np.int64]) -> PairCounts:
    dropped = {verdict.reason: int(verdicts[verdict]) for verdict in Verdict if verdict != Verdict.KEPT}
    return {"read": int(verdicts.sum()), "kept": int(verdicts[Verdict.KEPT]), "dropped": dropped}


def _require_pairs(verdicts: NDArray[np.int64]) -> None:
    counts = _counts(verdicts)
    if not counts["read"]:
        raise InputError("The training text is empty.")
    if not counts["kept"]:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts["dropped"].items() if count)
        remedy = f"loosen {option('max_length')} and {option('max_ratio')}"
        if counts["dropped"]["held_out"]:
            remedy = f"validate on other text. {option('keep_held_out')} allows the same"
        raise InputError(
            f"All {counts['read']:,} training pairs were dropped: {reasons}. Check the files, or {remedy}."
        )


def _statistics(histogram: Histogram) -> Lengths:
    return {
        "tokens": int(histogram @ np.arange(len(histogram))),
        "median": int(histogram.cumsum().searchsorted(histogram.sum() / 2)),
        "longest": int(histogram.nonzero()[0][-1]),
    }


def _summarize(manifest: DataDocument) -> None:
    lengths = manifest["lengths"]
    pairs = [manifest["pairs"][split] for split in lengths]
    unit = "pairs" if all(manifest["languages"]) else "texts"
    rows = [(f"{unit} read", [split["read"] for split in pairs])]
    rows += [(f"  dropped: {reason}", [count]) for reason, count in pairs[0]["dropped"].items()]
    rows += [(f"{unit} kept", [split["kept"] for split in pairs])]
    for language in lengths["train"]:
        splits = [split[language] for split in lengths.values()]
        rows.append((f"{language} tokens", [split["tokens"] for split in splits]))
        rows.append((f"{language} median length", [split["median"] for split in splits]))
        rows.append((f"{language} longest", [split["longest"] for split in splits]))
    log.table(["", *lengths], [[label, *(f"{figure:,}" for figure in figures)] for label, figures in rows])
    for language, one in by_language(manifest["subwords"]).items():
        title = f"Vocabulary of {language}" if language else "Vocabulary"
        logger.info(f"{title}: {one['size']:,} entries ({one['kind']})")
    _warn_of_unseen_reserved(manifest)


def _warn_of_unseen_reserved(manifest: DataDocument) -> None:
    described = by_language(manifest["subwords"]).values()
    seen = {token for one in described for found in one.get("reserved_seen", {}).values() for token in found}
    if unseen := [token for token in manifest["options"]["reserved"] or () if token not in seen]:
        logger.warning(f"No training pair holds {', '.join(unseen)}. Check the spelling and the letter case.")
