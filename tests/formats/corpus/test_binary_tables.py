"""Parallel text in Excel workbooks and Parquet files."""

import random
import sys
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from test_any_bytes import mutate
from test_parallel_formats import NUMBERED, PAIRS, RECORDS

from nmtkit.data.pairs import find_text
from nmtkit.errors import InputError, MissingLanguageError


def read(path, columns=None, languages=("de", "en")):
    return list(find_text(path, languages, None, columns).read())


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def parquet(records, **options):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "a.parquet", **options)
    return "a.parquet"


@pytest.mark.parametrize(
    "sheets",
    [
        {"one": PAIRS},
        {"one": [(), *((None, *pair) for pair in PAIRS)]},
        {"one": [("My corpus",), (), ("Id", "ENGLISH", "Deutsch"), *NUMBERED[:2], (), *NUMBERED[2:], (9,)]},
        {"one": [("de", "en"), (*PAIRS[0], None, "a note"), *PAIRS[1:]], "about": [("Made by", "hand")]},
    ],
    ids=range(4),
)
def test_a_sheet_gives_the_same_pairs_as_text(sheets):
    assert read(workbook(**sheets)) == PAIRS


def test_cells_that_are_not_plain_text():
    rows = [("de", "en"), (42, 1.5), ("a_x000D_\nb", "#N/A"), ("allein",)]
    assert read(workbook(one=rows)) == [("42", "1.5"), ("a b", ""), ("allein", "")]


def test_one_of_several_sheets_has_to_be_named():
    path = workbook(train=[("de", "en"), *PAIRS[:3]], test=[("de", "en"), *PAIRS[3:]])
    with pytest.raises(InputError, match=r"several sheets: train, test.*a\.xlsx/train"):
        read(path)
    assert read(f"{path}/test") == PAIRS[3:]
    with pytest.raises(InputError, match="Did you mean 'test'"):
        read(f"{path}/tests")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<worksheet", b'<!DOCTYPE a [<!ENTITY a "a">]><worksheet', "Cannot read"),
        (b'<row r="4"', b'<row r="4000000000"', "over 1,048,576 rows"),
    ],
    ids=["entity", "rows"],
)
def test_a_workbook_past_the_limits_is_refused(old, new, message):
    with zipfile.ZipFile(workbook(one=PAIRS)) as original, zipfile.ZipFile("b.xlsx", "w") as changed:
        for name in original.namelist():
            changed.writestr(name, original.read(name).replace(old, new))
    with pytest.raises(InputError, match=message):
        read("b.xlsx")


def test_parquet_columns_are_found_at_any_depth():
    assert read(parquet(RECORDS, row_group_size=3)) == PAIRS
    assert read("a.parquet", ["3", "2"]) == PAIRS
    assert read(parquet(RECORDS, use_dictionary=False, column_encoding={"de": "DELTA_BYTE_ARRAY"})) == PAIRS
    assert read(parquet([{"source": {"text": de}, "target": {"text": en}} for de, en in PAIRS])) == PAIRS
    nested = [{"id": "7", "translation": {"en": en, "id": de}} for de, en in PAIRS]
    assert read(parquet([*nested, {"id": "8"}]), languages=("id", "en")) == [*PAIRS, ("", "")]
    with pytest.raises(MissingLanguageError, match=r"translation\.en, translation\.id"):
        read("a.parquet")


def test_a_parquet_file_that_repeats_one_long_text_is_refused_before_it_is_expanded():
    column = pyarrow.DictionaryArray.from_arrays([0] * 100_000, ["a" * 900_000])
    pyarrow.parquet.write_table(pyarrow.table({"de": column, "en": column}), "a.parquet", store_schema=False)
    with pytest.raises(InputError, match="unpacks to over 100 MiB"):
        read("a.parquet")


@pytest.mark.parametrize(
    "make", [lambda: workbook(one=PAIRS), lambda: parquet(RECORDS)], ids=["xlsx", "parquet"]
)
def test_a_damaged_file_gives_pairs_or_our_error(make):
    path = Path(make())
    content = path.read_bytes()
    rng = random.Random(0)
    refused = 0
    for _ in range(50):
        path.write_bytes(mutate(content, rng))
        try:
            read(str(path))
        except InputError:
            refused += 1
    assert refused


def test_a_missing_library_is_named_with_its_extra(monkeypatch):
    paths = {"openpyxl": workbook(one=PAIRS), "pyarrow.parquet": parquet(RECORDS)}
    for module, path in paths.items():
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(InputError, match=r"pip install 'nmtkit\[tables\]'"):
            read(path)
