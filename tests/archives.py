"""Small presentations, workbooks and books, made by libraries that are not ours where there are any."""

import io
import zipfile

import openpyxl
import pptx


def saved(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def presentation(title_runs, body, change=lambda slide: None):
    """One slide. The last run of its title is bold."""
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[1])
    for text in title_runs:
        run = slide.shapes.title.text_frame.paragraphs[0].add_run()
        run.text = text
    run.font.bold = True
    slide.placeholders[1].text = body
    change(slide)
    return saved(deck)


def workbook(rows, change=lambda sheet: None):
    document = openpyxl.Workbook()
    for row in rows:
        document.active.append(row)
    change(document.active)
    return saved(document)


def book(body, title, others=()):
    members = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": '<container><rootfile full-path="OPS/book.opf"/></container>',
        "OPS/book.opf": '<package xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<metadata><dc:title>{title}</dc:title><dc:creator>The Author</dc:creator>"
        "<dc:language>en</dc:language></metadata>"
        '<manifest><item href="page%20one.xhtml" media-type="application/xhtml+xml"/>'
        '<item href="toc.ncx" media-type="application/x-dtbncx+xml"/></manifest></package>',
        "OPS/page one.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>',
        **dict(others),
    }
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text, zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED)
    return file.getvalue()
