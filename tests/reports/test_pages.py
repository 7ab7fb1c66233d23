"""The reports of `translate` and `score`, as tables and in a real browser."""

import csv
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, nmtkit, write_pairs
from machine import machine_translator
from playwright.sync_api import expect, sync_playwright

from nmtkit.errors import InputError

ENCODER = ROOT / "tests/metrics/recorded/encoder"
HOSTILE = '<img src=x onerror="document.title=1">'
DOCUMENT = """Der Hund sieht die Katze.

Der **Vogel** sieht ![](a.png) den `Hund`.

Der Hund sieht die Katze.

=Xylophon quakt zwölf Boxkämpfer quer über den großen Deich.

Ganz ungewohnt

Это предложение написано на русском языке.
"""


@pytest.fixture
def translate(trained):
    Path("a.md").write_text(DOCUMENT)
    write_pairs("past", [("Ganz ungewohnt", "Quite unusual")])
    return lambda *more, **options: nmtkit(
        "translate", "--model", trained, "--metric-model", ENCODER, *more, **options
    )


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, dialect=csv.excel_tab))


def test_the_table_lists_each_segment_the_most_doubtful_first(translate):
    translate("a.md", "--out", "b.md", "--memory", "past", "--report", "r.tsv").ok()
    rows = rows_of("r.tsv")
    assert sorted(row["location"] for row in rows) == [f"a.md, line {line}" for line in (1, 11, 3, 5, 7, 9)]
    assert rows[0]["warnings"] and any(
        row["origin"] == "copied" and "Russian" in row["warnings"] for row in rows
    )
    assert any(row["source"].startswith("'=Xylophon") for row in rows)
    assert [rows[-1][column] for column in ("translation", "origin", "confidence")] == [
        "Quite unusual",
        "memory",
        "1.000",
    ]
    confidences = [row["confidence"] for row in rows if not row["warnings"]]
    assert confidences == sorted(confidences)


def test_a_corrected_table_is_a_memory_and_is_not_overwritten(translate, monkeypatch):
    translate("a.md", "--out", "b.md", "--report", "r.tsv").ok()
    rows = rows_of("r.tsv")
    monkeypatch.setattr("nmtkit.translation.memory.index._SAMPLE", 0)  # these corrections are still German
    for row in rows:
        row["translation"] = row["source"].replace("sieht", "sees").replace("Xylophon", "Xylophone")
    with Path("r.tsv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], dialect=csv.excel_tab)
        writer.writeheader()
        writer.writerows(rows)
    machine_translator(langs="de-en", memory="r.tsv").translate_file("a.md", "c.md")
    assert Path("c.md").read_text() == DOCUMENT.replace("sieht", "sees").replace("=Xylophon", "\\=Xylophone")
    with pytest.raises(InputError, match="is from de into en"):
        machine_translator(langs="de-fr", memory="r.tsv").translate(["Hund"])
    translate("a.md", "--out", "d.md", "--report", "r.tsv").refused("r.tsv has been edited")
    assert not Path("d.md").exists()


def test_an_unusable_report_is_refused_before_the_work(translate):
    translate("a.md", "--out", "b.md", "--report", "r.pdf").refused(".html or .htm or .tsv")
    Path("a.html").write_text("<p>Der Hund</p>")
    translate("a.html", "--out", "b.html", "--report", "b.html").refused("an input or an output")
    nmtkit("score", "a.md", "--hyp", "a.md", "--report", "r.html").refused("at least twice")


def test_t5_smalls_doubts_fall_on_its_mistakes(t5):
    lines = ["The museum is closed on Mondays.", "The dodgy geezer was gobsmacked by the kerfuffle."]
    t5.translate(lines, report="r.tsv", metric_model=str(ENCODER))
    doubtful, sure = rows_of("r.tsv")
    assert (
        doubtful["location"] == "line 2"
        and doubtful["doubtful words"]
        and "Museum" not in sure["doubtful words"]
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_both_pages_load_nothing_and_keep_text_as_text(translate):
    translate(
        "--report",
        "review.html",
        stdin=f"Der Hund sieht die Katze.\nXylophon quakt `{HOSTILE}` Boxkämpfer.\n",
    ).ok()
    Path("ref").write_text("The dog runs.\nA cat sleeps.\n")
    Path("old").write_text(f"The dog runs.\nA {HOSTILE} sleeps.\n")
    nmtkit(
        "score", "ref", "--hyp", "old", "--hyp", "ref", "--metric", "chrf", "--report", "systems.html"
    ).ok()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        pages = [Path(name).absolute().as_uri() for name in ("review.html", "systems.html")]

        page.goto(pages[0])
        expect(page.locator("tbody tr")).to_have_count(2)
        expect(page.locator("tbody tr").first).to_contain_text(HOSTILE)
        expect(page.locator("img, script")).to_have_count(0)

        page.goto(pages[1])
        expect(page.locator("table").first.locator("tbody tr").last).to_contain_text("100.00 to 100.00")
        expect(page.locator("table").last.locator("mark")).to_have_text([HOSTILE, "cat"])
        expect(page.locator("table").last).not_to_contain_text("The dog runs.")
        expect(page.locator("img, script")).to_have_count(0)
        assert requested == pages
