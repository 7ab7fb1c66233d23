"""The TSV files that nmtkit writes."""

import csv

from nmtkit.system.tsv import tsv_writer


def test_text_stays_text_and_a_row_stays_one_line(tmp_path):
    path = tmp_path / "rows.tsv"
    cells = ["=1+1", " @SUM(A1)", "- Hello", '"=1+1"', "a\tb\nc", "1 + 1 = 2", ""]
    with tsv_writer(path, ["number", "text"]) as write_row:
        for cell in cells:
            write_row([-1, cell])
    lines = path.read_text().splitlines()
    header, *rows = csv.reader(lines, csv.excel_tab)
    assert header == ["number", "text"]
    assert len(lines) == len(cells) + 1
    assert {number for number, _ in rows} == {"-1"}
    expected = ["'=1+1", "' @SUM(A1)", "'- Hello", '"=1+1"', "a b c", "1 + 1 = 2", ""]
    assert [text for _, text in rows] == expected
