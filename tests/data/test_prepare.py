import csv
import dataclasses
import gzip
import os
import shlex
import signal
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    COMMAND,
    LEARNED_KINDS,
    contents,
    manifest,
    nmtkit,
    spawn,
    started,
    wait_until,
    write_pairs,
)

from nmtkit.data.corpora import grammar
from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.data.dataset import shards
from nmtkit.data.dataset.plan import BatchPlan
from nmtkit.data.dataset.prepared import PreparedData
from nmtkit.data.options import PrepareOptions
from nmtkit.data.pairs import ParallelText, Texts
from nmtkit.data.prepare import encode, spool
from nmtkit.data.prepare.folder import prepare_texts
from nmtkit.vocab import KINDS


@pytest.fixture
def prepare(texts):
    def run(*options, train="train", out="out", runner=nmtkit):
        return runner(
            "prepare",
            "--langs",
            "de-en",
            "--train",
            train,
            "--valid",
            texts / "valid",
            "--out",
            out,
            *options,
        )

    return run


def stored_pairs(folder):
    data = PreparedData(Path(folder))
    stored = data.shards()
    sides = (
        map(data.vocabulary[language].decode, stored.sentences(np.arange(len(stored.lengths)), side))
        for side, language in enumerate((data.source, data.target))
    )
    return list(zip(*sides, strict=True))


def test_shards_hold_the_text_sorted_by_length(data, pairs):
    assert sorted(stored_pairs(data)) == sorted(pairs[0])
    longer = PreparedData(data).shards().lengths.max(axis=1).tolist()
    assert longer == sorted(longer)
    assert {split: counts["kept"] for split, counts in manifest(data)["pairs"].items()} == {
        "train": 1500,
        "valid": 12,
        "test": 12,
    }


@pytest.mark.parametrize("inner", ["\r", "\u2028", "\x85", "\f"])
def test_a_stray_line_separator_splits_nothing(prepare, inner):
    write_pairs("train", [(f"a{inner}b", "x"), ("c", "y")])
    prepare().ok()
    assert sorted(stored_pairs("out")) == [("a b", "x"), ("c", "y")]


def test_untidy_files_and_pipes_give_the_same_data(prepare, pairs, texts):
    write_pairs("train", pairs[0][:200])
    prepare().ok()
    german = unicodedata.normalize("NFD", "\r\n".join(f" {pair[0]}  " for pair in pairs[0][:200]))
    Path("my text, v2.de.gz").write_bytes(gzip.compress(german.encode("utf-16")))
    Path("my text, v2.en").write_bytes(b"\xef\xbb\xbf" + Path("train.en").read_bytes())
    prepare(train="my text, v2", out="untidy").ok()
    line = f"prepare --langs de-en --train <(paste train.de train.en) --valid {texts}/valid --out piped"
    spawn(f"{shlex.join(COMMAND)} {line}", command=["bash", "-c"], env={"LC_ALL": "C"}).ok()
    assert manifest("untidy")["checksums"] == manifest("piped")["checksums"] == manifest("out")["checksums"]


@pytest.mark.parametrize(("german", "english"), [(3, 2), (2, 7000)])
def test_unequal_sides_are_refused_and_leave_nothing(prepare, german, english):
    Path("train.de").write_text("a\n" * german)
    Path("train.en").write_text("x\n" * english)
    prepare().refused(f"train.de has {german:,} lines", f"train.en has {english:,}")
    assert sorted(path.name for path in Path().iterdir()) == ["train.de", "train.en"]


def test_the_real_vocabulary_size_is_reported(prepare, pairs):
    write_pairs("train", pairs[0][:3])
    result = prepare("--vocab-size", 8000).ok()
    size = manifest("out")["subwords"]["size"]
    assert size == len(PreparedData(Path("out")).vocabulary["de"]) < 8000
    assert f"Vocabulary: {size}" in result.err
    prepare("--vocab-size", 50).refused("minimum of")


def test_dropped_pairs_are_counted_by_reason(prepare, pairs):
    good = pairs[0][:100]
    bad = [
        ("", "x"),
        ("y", " "),
        good[0],
        good[0],
        good[1],
        ("Hund " * 60, "dog " * 60),
        ("Hund", "dog " * 20),
    ]
    write_pairs("train", [*good, *bad, pairs[1][0]])
    write_pairs("test", [("", ""), ("Hund " * 500, "dog"), ("a", "b"), ("a", "b")])
    result = prepare("--max-length", 50, "--test", "test").ok()
    counts = manifest("out")["pairs"]
    assert counts["train"]["dropped"] == {
        "blank": 2,
        "duplicate": 3,
        "held_out": 1,
        "overlong": 1,
        "lopsided": 1,
    }
    assert (counts["train"]["read"], counts["train"]["kept"], counts["train"]["overlap"]) == (108, 100, 1)
    assert counts["test"] == {"read": 4, "kept": 4}
    assert "share a sentence with the validation or test set" in result.err
    assert result.out == ""

    prepare("--max-length", 50, "--drop-held-out", "--keep-duplicates").ok()
    assert sorted(stored_pairs("out")) == sorted([*good, good[0], good[0], good[1]])


def test_dropped_pairs_are_listed_with_their_lines(prepare, pairs, monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_PAIRS", 20)
    good = pairs[0][:50]
    write_pairs("train", [("=1+1", ""), *good, good[3], ('"Hund"', "dog " * 60)])
    write_pairs("more", [pairs[0][50], ("Hund " * 300, "dog " * 300)])
    assert "dropped.tsv" in prepare("--train", "more", "--threads", 1).ok().err
    with Path("out/dropped.tsv").open(newline="") as file:
        corpora, lines, reasons, german, english = zip(*csv.reader(file, csv.excel_tab), strict=True)
    assert corpora == ("corpus", "train", "train", "train", "more")
    assert lines == ("line", "1", "52", "53", "2")
    assert reasons == ("reason", "blank", "duplicate", "lopsided", "overlong")
    assert german == ("de", "'=1+1", good[3][0], '"Hund"', "Hund " * 200 + "…")
    assert english[:3] == ("en", "", good[3][1])
    Path("out/dropped.tsv").unlink()
    PreparedData(Path("out")).verify()


@pytest.mark.parametrize("order", [1, -1])
def test_the_length_ratio_is_judged_against_the_corpus(prepare, pairs, data, order):
    """The vocabulary spells Chinese in bytes, so that side is always several times as long."""
    good = [(pair[order < 0], "狗在跑" * len(pair[0].split())) for pair in pairs[0][:50]]
    cut_short = pairs[0][50][order < 0], "狗在"
    write_pairs("train", [pair[::order] for pair in [*good, cut_short, ("dog", "狗在跑" * 15)]])
    assert "usually differ" in prepare("--vocab-from", data, "--max-length", 500).ok().err
    assert sorted(stored_pairs("out")) == sorted(pair[::order] for pair in good)


def test_threads_limit_the_processes(prepare, pairs, monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_PAIRS", 5)
    monkeypatch.setattr(encode, "core_count", lambda: 8)
    monkeypatch.delattr(encode, "process_pool")
    write_pairs("train", pairs[0][:200])
    prepare("--threads", 1).ok()
    assert len(stored_pairs("out")) == 200
    prepare("--threads", 0).refused("--threads")


def test_training_text_loses_its_overlap_with_validation(prepare, pairs):
    write_pairs("train", [*pairs[0][:20], pairs[1][0], (pairs[1][1][0], "Another translation of it.")])
    assert "2 training pairs share a sentence" in prepare().ok().err
    assert sorted(stored_pairs("out")) == sorted(pairs[0][:20])
    prepare("--keep-held-out").ok()
    assert len(stored_pairs("out")) == 22
    prepare("--drop-held-out", "--keep-held-out").refused("not both")


def test_a_parser_keeps_sentences_whose_trees_only_have_a_held_out_shape():
    Path("train.mrg").write_text("".join(f"(S (NN {word}) (VB runs))\n" for word in ("dog", "cat", "fox")))
    Path("valid.mrg").write_text("(S (NN fox) (VB runs))\n")
    nmtkit("prepare", "--task", "parse", "--train", "train.mrg", "--valid", "valid.mrg", "--out", "out").ok()
    assert manifest("out")["pairs"]["train"]["kept"] == 2


def test_only_the_papers_corpora_keep_the_overlap_by_default(pairs, monkeypatch):
    assert [name for name, corpus in CORPORA.items() if corpus.keeps_held_out] == [
        "wmt14-en-de",
        "wmt14-en-fr",
    ]
    monkeypatch.setattr(grammar, "generate", lambda: (pairs[0][:20] + pairs[2], pairs[1], pairs[2]))
    monkeypatch.setitem(
        CORPORA, "demo-de-en", dataclasses.replace(CORPORA["demo-de-en"], keeps_held_out=True)
    )
    for options, kept in (([], 32), (["--drop-held-out"], 20)):
        nmtkit("prepare", "demo-de-en", *options, "--out", "out").ok()
        assert manifest("out")["pairs"]["train"]["kept"] == kept


def test_fairseqs_binarized_folder_is_not_taken_for_a_corpus(prepare):
    Path("data-bin").mkdir()
    for language, words in (("de", ("der", "Hund")), ("en", ("the", "dog"))):
        Path(f"data-bin/dict.{language}.txt").write_text("".join(f"{word} 12\n" for word in words))
        Path(f"data-bin/train.de-en.{language}.bin").touch()
    prepare(train="data-bin").refused("fairseq", "text files")
    write_pairs("dict", [("der Hund", "the dog")], ("de.txt", "en.txt"))
    prepare(train="dict").ok()


@pytest.mark.parametrize(
    ("written", "message"),
    [([], "empty"), ([("", "x")], "1 blank"), ([("a b c " * 200, "x y z " * 200)], "1 overlong")],
)
def test_an_empty_result_is_an_error(prepare, written, message):
    write_pairs("train", written)
    prepare().refused(message)
    assert not Path("out").exists()


def test_an_epoch_mixes_all_shards_and_holds_each_pair_once(prepare, pairs, monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_PAIRS", 50)
    monkeypatch.setattr(shards, "SHARD_PAIRS", 100)
    monkeypatch.setattr(encode, "core_count", lambda: 1)
    written = [
        (f"{'A' if number < 600 else 'B'} {de}", en) for number, (de, en) in enumerate(pairs[0][:1200])
    ]
    write_pairs("train", written)
    prepare().ok()
    assert len(manifest("out")["shards"]) == 12
    stored = stored_pairs("out")
    lengths = PreparedData(Path("out")).shards().lengths
    epoch = BatchPlan(*lengths.T, batch_tokens=400, seed=1, corpora=[(1200, 1)]).epoch(0)
    updates = [[stored[index] for index in epoch[number]] for number in range(len(epoch))]
    assert sorted(pair for update in updates for pair in update) == sorted(written)
    assert 0.35 < np.mean([german[0] == "A" for update in updates[:8] for german, _ in update]) < 0.65


@pytest.mark.parametrize("kind", LEARNED_KINDS)
def test_the_output_does_not_depend_on_the_process_or_its_cores(prepare, pairs, monkeypatch, kind):
    write_pairs("train", pairs[0])
    options = "--subwords", kind, "--vocab-size", 500
    prepare(*options, out="one", runner=lambda *words: spawn(*words, env={"RAYON_NUM_THREADS": "1"})).ok()
    monkeypatch.setattr(spool, "BLOCK_PAIRS", 100)
    monkeypatch.setattr(encode, "core_count", lambda: 2)
    prepare(*options, out="two").ok()
    assert contents("one") == contents("two")


def test_a_killed_prepare_keeps_the_old_folder_and_reruns_cleanly(prepare, pairs):
    write_pairs("train", pairs[0])
    prepare("--train", "train", "--keep-duplicates").ok()
    before = contents("out")
    os.mkfifo("endless")
    with prepare(train="endless", runner=started) as process:
        wait_until(lambda: list(Path(".out.partial").glob("*/train")))
        process.send_signal(signal.SIGKILL)
    assert contents("out") == before
    prepare().ok()
    prepare(out="fresh").ok()
    assert contents("out") == contents("fresh") and len(contents("out")) < len(before)
    assert not list(Path().glob(".*"))


def test_files_that_are_not_ours_are_never_overwritten(prepare, pairs):
    write_pairs("train", pairs[0][:50])
    Path("theirs").mkdir()
    Path("theirs/manifest.json").write_text("{}")
    prepare(out="theirs").refused("theirs", "left alone")
    prepare(out="train.de").refused("left alone")
    prepare().ok()
    Path("out/notes.txt").write_text("mine")
    prepare().refused("notes.txt")
    assert Path("out/notes.txt").read_text() == "mine" and contents("theirs") == {"manifest.json": b"{}"}


def test_the_sample_is_bounded_and_spread_over_the_text(prepare, monkeypatch):
    write_pairs("train", [(f"{number:04d}", "word") for number in range(10_000)])
    samples = []
    bpe = KINDS["bpe"]
    learn = bpe.learn
    monkeypatch.setattr(bpe, "sample_characters", 10_000)
    monkeypatch.setattr(bpe, "learn", lambda lines, size: samples.append(lines) or learn(lines, size))
    prepare().ok()
    numbers = [int(line) for line in samples[0][::2]]
    assert 850 < len(numbers) < 1150 and 4500 < np.mean(numbers) < 5500


def test_a_vocabulary_can_come_from_data_or_a_run(prepare, data, trained):
    write_pairs("train", [("Ganz neu", "Brand new")])
    for source in (data, trained):
        prepare("--vocab-from", source).ok()
        assert manifest("out")["subwords"] == manifest(data)["subwords"]
    prepare("--vocab-from", ".").refused("--vocab-from")


def test_a_held_out_sample_is_spread_over_the_corpora_and_leaves_training():
    first = [(f"a {number}", f"x {number} {copy}") for number in range(300) for copy in "pq"]
    second = [(f"b {number}", f"y {number}") for number in range(300)]
    write_pairs("first", first)
    write_pairs("second", second)
    command = "prepare", "--langs", "de-en", "--train", "first", "--train", "second", "--hold-out-sample"
    result = nmtkit(*command, 60, "--out", "out").ok()
    assert "share a sentence" not in result.err
    valid = PreparedData(Path("out")).held_out("valid")
    sources = {source for source, _ in valid}
    assert len(valid) == len(sources) == 60 and set(valid) < {*first, *second}
    assert 15 < sum(source[0] == "a" for source in sources) < 45
    assert 100 < np.mean([int(source[2:]) for source in sources]) < 200
    assert sorted(stored_pairs("out")) == sorted(pair for pair in first + second if pair[0] not in sources)
    nmtkit(*command, 60, "--out", "again").ok()
    assert contents("again") == contents("out")
    nmtkit(*command, 600, "--out", "out").refused("600 different sentences", "--hold-out-sample")
    nmtkit(*command, 6, "--valid", "first", "--out", "out").refused("Leave out --hold-out-sample")


def test_a_given_vocabulary_is_used(data):
    vocabulary = PreparedData(data).vocabulary
    text = ParallelText("new", lambda: iter([("Ganz neu", "Brand new")]))
    prepare_texts(
        Texts(("de", "fr"), [text], text, None),
        PrepareOptions(keep_held_out=True),
        Path("out"),
        vocabulary=vocabulary,
    )
    assert manifest("out")["subwords"] == vocabulary.describe()


def test_bad_arguments_are_named(prepare):
    prepare(train="nowhere").refused("nowhere.de or nowhere.en")
    Path("table").write_text("a\tb\nc\n")
    prepare(train="table").refused("table, line 2")
    prepare("--subwords", "bep").refused("--subwords", "bpe")
    prepare("--langs", "de").refused("--langs")
    nmtkit("prepare").refused("multi30k-de-en", "--train")
    nmtkit("prepare", "multi30k-de-eng").refused("Did you mean 'multi30k-de-en'")


def test_the_demo_tests_on_unseen_sentences():
    train, valid, test = grammar.generate()
    for side in (0, 1):
        sentences = [pair[side] for pair in train + valid + test]
        assert len(set(sentences)) == len(sentences)
