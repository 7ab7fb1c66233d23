"""`nmtkit clean`: each kind of noise, the files that it writes, and what it must not reject."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest
from helpers import SHARED, contents, needs_real_data, nmtkit, write_pairs

from nmtkit.data.cleaning import measured
from nmtkit.data.cleaning.numbers import count_numbers
from nmtkit.data.cleaning.repeats import duplicates
from nmtkit.system.files import scratch_folder

GOOD = [
    (
        "The committee will publish its report next year.",
        "Der Ausschuss veröffentlicht seinen Bericht im nächsten Jahr.",
    ),
    ("The shop opens at 8 p.m. and has 1,500 books.", "Der Laden öffnet um 20 Uhr und hat 1 500 Bücher."),
    ("Twelve children waited outside the school.", "12 Kinder warteten vor der Schule."),
    ("He moved from São Paulo to Besançon.", "Er zog von São Paulo nach Besançon."),
    (
        "Press <b>Save</b> to keep your changes.",
        "Drücken Sie <b>Speichern</b>, um die Änderungen zu behalten.",
    ),
    ("Thank you!", "Danke!"),
]
NOISE = [
    ("blank", "The garden is behind the house.", ""),
    ("mojibake", "The doors are open.", "Die TÃ¼ren sind geÃ¶ffnet."),
    ("mojibake", "The girls are tired.", "Die M\ufffddchen sind m\ufffdde."),
    ("boilerplate", "Home | Shop | Contact", "Start | Laden | Kontakt"),
    ("boilerplate", "© 2020 All rights reserved.", "© 2020 Alle Rechte vorbehalten."),
    ("boilerplate", "https://example.org/en/", "https://example.org/de/"),
    ("untranslated", "The weather was fine all week.", "the weather was fine all week"),
    ("wrong_language", "The train leaves early in the morning.", "Le train part très tôt le matin."),
    ("wrong_language", "Поезд отправляется рано утром.", "Der Zug fährt am frühen Morgen ab."),
    ("numbers", "The room costs 45 euros a night.", "Das Zimmer kostet 450 Euro pro Nacht."),
    ("length", "Yes.", "Ja, das haben wir gestern mit allen Nachbarn ausführlich besprochen."),
    ("length", "The old bridge over the river was closed.", "Die alte Brücke wurde"),
    ("duplicate", "THANK YOU", "danke"),
]
MIXED = GOOD + [(source, target) for _, source, target in NOISE]


def clean(pairs, *flags, langs="en-de"):
    write_pairs("corpus", pairs, langs.split("-"))
    return nmtkit("clean", "corpus", "--langs", langs, "--out", "out", *flags)


def rejected_rows():
    with Path("out/rejected.tsv").open(newline="") as file:
        return list(csv.reader(file, csv.excel_tab))


def reasons():
    """By the pair's index."""
    return {int(row[0]) - 1: row[1] for row in rejected_rows()[1:]}


def scores():
    return np.loadtxt("out/scores.txt", ndmin=1)


def test_each_kind_of_noise_is_rejected_with_its_line_and_reason():
    result = clean(MIXED).ok()
    wanted = [[str(line), *row] for line, row in enumerate(NOISE, len(GOOD) + 1)]
    assert rejected_rows() == [["line", "reason", "en", "de"], *wanted]
    kept = [Path(f"out/kept.{language}").read_text().splitlines() for language in ("en", "de")]
    assert list(zip(*kept, strict=True)) == GOOD
    assert len(scores()) == len(MIXED)
    assert scores()[0] == 0
    assert scores()[len(GOOD) :].max() < 0
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["read"], summary["kept"]) == (len(MIXED), len(GOOD))
    assert summary["rejected"]["boilerplate"] == 3
    assert "rejected: wrong_language" in result.err
    assert result.out == ""


@pytest.mark.parametrize(
    ("source", "target", "counts"),
    [
        ("1,234.5 tons", "1.234,5 Tonnen", (0, 0, 2)),
        ("on 03/12/2014", "am 12.3.2014", (0, 0, 3)),
        ("3,000,000 people", "3 Millionen Menschen", (0, 0, 1)),
        ("1.5 million", "150万", (0, 0, 1)),
        ("in 2014", "في ٢٠١٤", (0, 0, 1)),
        ("at 9:30 pm", "um 21.30 Uhr", (0, 0, 2)),
        ("9 of 100", "21 von 10", (2, 2, 0)),
        ("at 5 pm " + "7" * 5000, "um 17 Uhr", (1, 0, 1)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_match_however_they_are_written(source, target, counts):
    assert count_numbers(source, target) == counts


def test_of_near_duplicates_the_best_is_kept():
    source, target = GOOD[0]
    clean([(source.lower().rstrip("."), target), GOOD[0], GOOD[0]]).ok()
    assert reasons() == {0: "duplicate", 2: "duplicate"}


def test_duplicates_equal_a_plain_search():
    rng = np.random.default_rng(0)
    hashes = rng.integers(0, 20, (500, 2)).astype(np.uint64)
    ranks = rng.integers(0, 3, 500).astype(np.float32)
    among = rng.random(500) < 0.8
    best = {}
    for index in sorted(np.flatnonzero(among), key=lambda index: -ranks[index]):
        best.setdefault(tuple(hashes[index]), index)
    assert set(np.flatnonzero(duplicates(hashes, ranks, among))) == set(np.flatnonzero(among)) - set(
        best.values()
    )


def test_a_sentence_with_very_many_counterparts_is_boilerplate(pairs):
    text = pairs[0][:100]
    footers = [(source, "This website uses cookies for your comfort.") for source, _ in text[:50]]
    clean(text + footers, langs="de-en").ok()
    assert [index for index, reason in reasons().items() if reason == "boilerplate"] == list(range(100, 150))


def test_rejected_text_stays_text_in_a_spreadsheet():
    clean([GOOD[0], ("=SUM(A1)", "=SUM(A1)"), ('"Quoted', '"Quoted')]).ok()
    assert [row[2:] for row in rejected_rows()[1:]] == [["'=SUM(A1)"] * 2, ['"Quoted'] * 2]


def test_keep_and_min_score_change_the_choice_but_not_the_scores():
    clean(MIXED).ok()
    before = reasons()
    numbers = scores()
    clean(MIXED, "--keep", "numbers", "--keep", "duplicate").ok()
    assert reasons() == {index: why for index, why in before.items() if why not in ("numbers", "duplicate")}
    clean(MIXED, "--min-score", -1).ok()
    assert reasons() == before | {2: "low_score"}
    assert scores().tolist() == numbers.tolist()


def test_several_processes_and_blocks_give_the_same_files(monkeypatch):
    clean(MIXED * 2).ok()
    alone = contents("out")
    monkeypatch.setattr(measured, "_BLOCK_PAIRS", 2)
    monkeypatch.setattr(measured, "core_count", lambda: 2)
    clean(MIXED * 2).ok()
    assert contents("out") == alone


def test_a_table_from_a_pipe_gives_the_same_files():
    clean(GOOD).ok()
    table = "".join(f"{target}\t{source}\r\n" for source, target in [("English", "German"), *GOOD])
    nmtkit("clean", "-", "--langs", "en-de", "--out", "piped", stdin=table).ok()
    assert contents("piped") == contents("out")


@pytest.mark.parametrize(
    ("code", "warning"), [("shp", "does not know shp"), ("ru", "Little of the ru side reads as ru")]
)
def test_a_language_that_is_not_recognized_is_kept(pairs, code, warning):
    text = [(english, german) for german, english in pairs[0][:100]]
    clean(text).ok()
    as_german = reasons()
    stray = ("She was reading a long letter from home.", "The children are playing with their dog outside.")
    assert warning in clean([*text, stray], langs=f"en-{code}").ok().err
    assert reasons() == as_german | {100: "wrong_language"}
    assert len(as_german) < 10


def test_an_unknown_language_that_reads_as_the_other_side_is_kept(pairs):
    english = [target for _, target in pairs[0][:100]]
    result = clean(list(zip(english[:50], english[50:], strict=True)), langs="en-sco").ok()
    assert "language is not checked" in result.err
    assert "wrong_language" not in reasons().values()


def test_bad_input_is_refused_and_earlier_results_stay(pairs):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    clean(GOOD).ok()
    before = contents("out")
    assert before["notes.txt"] == b"mine"
    clean(pairs[0][:100]).refused("look swapped")
    clean([]).refused("holds no pair")
    clean(GOOD, "--keep", "number").refused("Did you mean 'numbers'?")
    clean(GOOD, "--min-score", 0.5).refused("no score is above 0")
    Path("corpus.de").write_text("Nur eine Zeile.\n")
    nmtkit("clean", "corpus", "--langs", "en-de", "--out", "out").refused("6 lines", "has 1")
    for path in ("out/kept", "out/kept.en,out/kept.de", "out"):
        nmtkit("clean", path, "--langs", "en-de", "--out", "out").refused("would overwrite")
    assert contents("out") == before


@pytest.mark.parametrize("langs", ["de-en", "en-de"])
def test_a_model_finds_misaligned_pairs_in_either_direction(trained, pairs, langs):
    right = pairs[0][:60]
    wrong = [(source, random.Random(index).choice(pairs[0])[1]) for index, (source, _) in enumerate(right)]
    too_long = (" ".join([right[0][0]] * 60), " ".join([right[0][1]] * 60))
    text = [*right, *wrong, too_long, ("", "")]
    clean(text if langs == "de-en" else [pair[::-1] for pair in text], "--model", trained, langs=langs).ok()
    is_rejected = np.isin(np.arange(len(text)), list(reasons()))
    assert is_rejected[:60].mean() < 0.1
    assert is_rejected[60:120].mean() > 0.5  # any two generated sentences share much
    assert "misaligned" in reasons().values()
    assert np.mean(scores()[:60] > scores()[60:120]) > 0.95
    assert np.isfinite(scores()).all()
    assert scores().argmin() == len(text) - 1


def test_a_model_for_other_languages_is_refused(trained):
    clean(GOOD, "--model", trained, langs="en-fr").refused("does not translate en-fr", "de-en")


@needs_real_data
@pytest.mark.parametrize(
    ("path", "langs"),
    [("wmt/newstest2013.en-de", "en-de"), ("es-gn/dev", "es-gn")],
)
def test_good_text_loses_little(path, langs):
    nmtkit("clean", SHARED / path, "--langs", langs, "--out", "out").ok()
    assert len(reasons()) < 0.02 * len(scores())


def test_what_a_killed_job_left_is_removed_and_a_running_jobs_files_are_not():
    with scratch_folder(Path("out")) as running:
        Path("out/.partial-killed").mkdir()
        Path("out/.partial-killed/pairs").touch()
        clean(GOOD).ok()
        assert list(Path("out").glob(".*")) == [Path("out", running.name)]
