"""PowerPoint, Excel and EPUB, read back by libraries that are not ours."""

import io
import zipfile

import openpyxl
import pptx
import pytest
from archives import book, presentation, workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table
from prose import between, read, saying, swapping, translate, upper

from nmtkit.errors import InputError


def first_slide(content):
    return pptx.Presentation(io.BytesIO(content)).slides[0]


def first_sheet(content):
    return openpyxl.load_workbook(io.BytesIO(content), rich_text=True).active


def test_a_slides_tables_notes_links_and_line_breaks_are_kept():
    def add_more(slide):
        slide.notes_slide.notes_text_frame.text = "Speak slowly"
        slide.shapes.add_table(1, 1, 0, 0, 9999, 9999).table.cell(0, 0).text = "A cell"
        paragraph = slide.placeholders[1].text_frame.paragraphs[0]
        paragraph.add_line_break()
        link = paragraph.add_run()
        link.text = "a link"
        link.hyperlink.address = "https://example.org/"

    content = presentation(["Cats ", "and ", "dogs"], "First line", add_more)
    assert [segment.context.location for segment in read("pptx", content).segments] == [
        "notes slide 1",
        *["slide 1"] * 3,
    ]
    slide = first_slide(translate("pptx", content, upper))
    runs = slide.shapes.title.text_frame.paragraphs[0].runs
    assert [(run.text, run.font.bold) for run in runs] == [("CATS AND ", None), ("DOGS", True)]
    body = slide.placeholders[1].text_frame.paragraphs[0]
    assert (body.text, body.runs[1].hyperlink.address) == ("FIRST LINE\vA LINK", "https://example.org/")
    assert slide.notes_slide.notes_text_frame.text == "SPEAK SLOWLY"
    assert slide.shapes[2].table.cell(0, 0).text == "A CELL"


def test_a_slide_gets_the_targets_language_and_direction():
    xml = zipfile.ZipFile(io.BytesIO(between("pptx", presentation(["Cats"], "Dogs"), "en", "ar")))
    assert b'<a:pPr rtl="1"/><a:r><a:rPr lang="ar-EG"/><a:t>DOGS' in xml.read("ppt/slides/slide1.xml")


def test_formulas_numbers_formats_and_the_text_that_formulas_look_for_stay():
    def add_more(sheet):
        sheet["B2"].number_format = '0.0 "units"'
        sheet["A1"].comment = Comment("A note", "")
        sheet.add_table(Table(displayName="Sales", ref="A1:C3"))
        choices = DataValidation("list", '"Open,Lost"', sqref="C2:C3")
        sheet.add_data_validation(choices)

    formulas = ['=COUNTIF(C2:C3,"paid")', "=SUM(Sales[Price])", '=COUNTIF(A2:A3,"*pear*")']
    rows = [["Item", "Price", "State"], ["Apple", 1.5, "Paid"], ["A pear", 2, "Open"], formulas]
    sheet = first_sheet(translate("xlsx", workbook(rows, add_more), upper))
    assert list(map(list, sheet.values)) == [["ITEM", "Price", "STATE"], ["APPLE", 1.5, "Paid"], *rows[2:]]
    assert (sheet["B2"].number_format, sheet["A1"].comment.text) == ('0.0 "units"', "A NOTE")
    assert sheet.tables["Sales"].column_names == ["ITEM", "Price", "STATE"]


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        ("Order lost", '=SEARCH("lost",A1)'),
        ("Pears", '=SUMIF(A:A,"Pe?rs")'),
        ("Sheet", '=INDIRECT(A1&"!A1")'),
    ],
)
def test_text_that_a_formula_finds_in_other_ways_stays(text, formula):
    assert first_sheet(translate("xlsx", workbook([[text, formula]]), upper))["A1"].value == text


def test_a_tables_columns_keep_distinct_names_and_a_translation_is_never_a_formula():
    content = workbook(
        [["Cost", "Price"], [1, 2]], lambda sheet: sheet.add_table(Table(displayName="T", ref="A1:B2"))
    )
    sheet = first_sheet(translate("xlsx", content, saying("=Preis")))
    assert [cell.value for cell in sheet[1]] == sheet.tables["T"].column_names == ["=Preis", "=Preis "]
    assert sheet["A1"].data_type == "s"


def test_formatting_inside_a_cell_follows_its_words():
    bold, italic = TextBlock(InlineFont(b=True), "cats"), TextBlock(InlineFont(i=True), "dogs")
    content = workbook([[CellRichText("We like ", bold, " and ", italic)], ["Two\nlines"]])
    sheet = first_sheet(translate("xlsx", content, swapping))
    assert str(sheet["A1"].value) == "WE LIKE DOGS AND CATS"
    assert (sheet["A1"].value[1].font.i, sheet["A1"].value[3].font.b, sheet["A2"].value) == (
        True,
        True,
        "TWO\nLINES",
    )


def test_a_book_has_its_pages_contents_title_and_language_translated():
    contents = {"OPS/toc.ncx": '<ncx xml:lang="en"><navLabel><text>Chapter one</text></navLabel></ncx>'}
    archive = zipfile.ZipFile(
        io.BytesIO(translate("epub", book("<p>Café<br/>time</p>", "A tale", contents), upper))
    )
    first = archive.infolist()[0]
    assert (first.filename, first.compress_type) == ("mimetype", zipfile.ZIP_STORED)
    everything = b"".join(map(archive.read, archive.namelist())).decode()
    for text in (
        "<p>CAFÉ<br/>TIME</p>",
        "A TALE",
        "The Author",
        ">de</dc:language>",
        'lang="de"',
        "CHAPTER ONE",
    ):
        assert text in everything


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("pptx", workbook([["A"]]), "no PowerPoint presentation in it"),
        ("xlsx", b"a,b\n", "not a valid Excel workbook"),
        ("epub", workbook([["A"]]), "no EPUB book in it"),
        ("epub", book("<p>Open", "A"), "page one.xhtml is damaged"),
        (
            "epub",
            book(
                "", "A", {"META-INF/encryption.xml": '<a><CipherReference URI="OPS/page%20one.xhtml"/></a>'}
            ),
            "DRM",
        ),
    ],
    ids=range(5),
)
def test_a_wrong_or_damaged_file_is_refused_with_the_cause(kind, content, cause):
    with pytest.raises(InputError, match=cause):
        read(kind, content)
