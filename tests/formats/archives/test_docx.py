import io
import zipfile
from collections import Counter

import docx
import pytest
from lxml import etree
from prose import (
    MARKUP,
    between,
    identity,
    read,
    real_files,
    saying,
    swapping,
    texts,
    translate,
    unruly,
    upper,
)

from nmtkit.errors import InputError
from nmtkit.formats.document import Source
from nmtkit.formats.registry import read_document

W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml"
KINDS = {"document": "document.main", "header1": "header", "footnotes": "footnotes"}


def archive(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return packed.getvalue()


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def word(document, **others):
    """A file with one paragraph in each part."""
    parts = {"document": document, **others}
    types = "".join(
        f'<Override PartName="/word/{name}.xml" ContentType="{TYPE}.{KINDS[name]}+xml"/>' for name in parts
    )
    files = {
        f"word/{name}.xml": f'<w:root xmlns:w="{W}"><w:p>{xml}</w:p></w:root>' for name, xml in parts.items()
    }
    return archive({"[Content_Types].xml": f"<Types>{types}</Types>", **files})


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def field(code, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r>{separate}{result}{end}"


def outline(content, part="document"):
    """A part's paragraph in short: a run is `b:text`, and another element is `name(children)`."""

    def short(element):
        name = etree.QName(element).localname
        if name in ("t", "instrText", "delText"):
            return element.text
        if name == "rPr":
            return "".join(f"{short(child)}:" for child in element if not child.tag.endswith("lang"))
        if name == "r":
            return "".join(map(short, element))
        inside = "|".join(map(short, element))
        return f"{name}({inside})" if inside else element.get(f"{{{W}}}fldCharType", name)

    return "|".join(map(short, etree.fromstring(members(content)[f"word/{part}.xml"])[0]))


@real_files("docx")
def test_a_real_document_keeps_its_structure(path):
    def structure(content):
        kept = "p tbl tc hyperlink drawing pict bookmarkStart bookmarkEnd fldChar instrText br tab pPr sectPr"
        body = docx.Document(io.BytesIO(content)).element
        found = body.iter(*(f"{{{W}}}{name}" for name in kept.split()))
        return Counter((one.tag, *one.attrib.values()) for one in found)

    content = path.read_bytes()
    translated = translate("docx", content, unruly)
    assert structure(translated) == structure(content)
    assert any(MARKUP in paragraph.text for paragraph in docx.Document(io.BytesIO(translated)).paragraphs)
    before, after = members(content), members(translated)
    assert list(before) == list(after)
    changed = [name for name in before if before[name] != after[name]]
    assert all(name.startswith(("word/document", "word/header", "word/foot")) for name in changed)


def test_a_translator_that_changes_nothing_gives_the_same_file():
    content = word(run("a ") + run("b", "<w:b/>"))
    assert translate("docx", content, identity) == content


def test_runs_that_look_the_same_are_merged():
    content = word(run("Trans") + "<w:proofErr/>" + run("lation", '<w:lang w:val="en-GB"/><w:noProof/>'))
    (segment,) = read("docx", content).segments
    assert (segment.text, segment.tags) == ("Translation", [])


def test_formatting_and_links_follow_their_words():
    link = f"<w:hyperlink>{run('car', '<w:u/>')}</w:hyperlink>"
    content = word(
        "<w:pPr/>"
        + run("the big ")
        + run("re", "<w:b/>")
        + run("d", "<w:b/>")
        + run(" ")
        + link
        + run(" there")
    )
    assert outline(translate("docx", content, swapping)) == "pPr|THE BIG |hyperlink(u:CAR)| |b:RED| THERE"


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        ("<w:r><w:t>a</w:t><w:tab/><w:t>b</w:t><w:br/></w:r>", "A|tab|B|br"),
        (run("page ") + field("PAGE", run("ii")), "PAGE |begin|PAGE|separate|ii|end"),
        (
            run("see ") + field("HYPERLINK x", run("here", "<w:u/>")),
            "SEE |begin|HYPERLINK x|separate|u:HERE|end",
        ),
        (
            run("a") + "<w:r><w:rPr><w:b/></w:rPr><w:footnoteReference/></w:r>" + run(" b"),
            "A|b:footnoteReference| B",
        ),
        (
            f"{run('a ')}<w:del><w:r><w:delText>b</w:delText></w:r></w:del><w:ins>{run('c')}</w:ins>",
            "A |del(b)|ins(C)",
        ),
        (
            f"{run('a')}<w:r><w:pict><w:txbxContent><w:p>{run('b')}</w:p></w:txbxContent></w:pict></w:r>",
            "A|pict(txbxContent(p(B)))",
        ),
        (f"<w:sdt><w:sdtPr/><w:sdtContent>{run('a')}</w:sdtContent></w:sdt>", "sdt(sdtPr|sdtContent(A))"),
    ],
    ids=["breaks", "field", "link field", "footnote", "tracked changes", "text box", "content control"],
)
def test_only_the_words_change(paragraph, expected):
    assert outline(translate("docx", word(paragraph), upper)) == expected


def test_a_bookmark_starts_before_it_ends():
    content = word(f'{run("a")}<w:bookmarkStart w:id="1"/>{run("b")}<w:bookmarkEnd w:id="1"/>{run("c")}')
    assert outline(translate("docx", content, swapping)) == "A|bookmarkStart|B|bookmarkEnd|C"


def test_headers_and_footnotes_are_translated():
    assert texts("docx", word(run("a"), header1=run("b"), footnotes=run("c"))) == ["a", "b", "c"]


def test_new_runs_have_the_target_language_and_their_own_tracked_changes():
    changed = '<w:rPrChange w:id="1"/>'
    content = translate("docx", word(run("aa ", changed) + run("b", "<w:b/>") + run(" c", changed)), upper)
    root = etree.fromstring(members(content)["word/document.xml"])
    assert (
        root.xpath("//w:lang[not(preceding-sibling::w:rPrChange)]/@w:val", namespaces={"w": W})
        == ["de-DE"] * 3
    )
    assert len(set(root.xpath("//@w:id", namespaces={"w": W}))) == 2


def test_the_models_text_stays_text():
    assert outline(translate("docx", word(run("a")), saying(f"{MARKUP}\x01"))) == f"{MARKUP} "


def with_size(content, size):
    """The archive, with the size that its last member claims to have."""
    offset = content.rindex(b"PK\x01\x02") + 24
    return content[:offset] + size.to_bytes(4, "little") + content[offset + 4 :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Some text", "not a valid Word document"),
        (word(run("a"))[:-30], "damaged"),
        (b"\xd0\xcf\x11\xe0", "password"),
        (archive({"xl/workbook.xml": ""}), "no Word document in it"),
        (word("\n<w:r>"), "word/document.xml is damaged.* line 2"),
        (word("<w:ins>" * 1000 + "</w:ins>" * 1000), "depth"),
        (
            archive(members(word("")) | {"word/document.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}),
            "DOCTYPE",
        ),
        (with_size(word(""), 1 << 30), "500 MiB"),
        (with_size(word(""), 60 << 20), "50 MiB"),
        (with_size(word(" " * 100_000), 10), "damaged"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_refused_with_the_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read("docx", content)


def test_the_direction_is_that_of_the_targets_script():
    content = word(f'<w:pPr><w:jc w:val="both"/></w:pPr>{run("a", "<w:b/>")}')
    arabic = between("docx", content, "en", "ar")
    xml = members(arabic)["word/document.xml"].decode()
    assert (
        '<w:bidi w:val="1"/><w:jc' in xml
        and '<w:b/><w:bCs/><w:rtl w:val="1"/><w:lang w:bidi="ar-EG"/>' in xml
    )
    back = read_document("docx", Source(arabic, "ar", "en"))
    xml = members(back.write([saying("b")(segment) for segment in back.segments]))[
        "word/document.xml"
    ].decode()
    assert '<w:bidi w:val="0"/>' in xml and '<w:rtl w:val="0"/>' in xml


def test_all_the_text_that_word_shows_is_translated():
    def bound(name, text):
        binding = f'<w:dataBinding w:xpath="/ns1:coreProperties[1]/ns0:{name}[1]"/>'
        return f"<w:sdt><w:sdtPr>{binding}</w:sdtPr><w:sdtContent>{run(text)}</w:sdtContent></w:sdt>"

    def mark(kind):
        return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'

    body = [
        bound("title", "Yearly report"),
        bound("creator", "The author"),
        '<w:r><w:drawing><docPr descr="A cat"/></w:drawing></w:r>',
        f"{mark('begin')}<w:r><w:instrText>BIBLIOGRAPHY</w:instrText></w:r>{mark('separate')}"
        + run("Book one"),
        run("Book two") + mark("end"),
        run("The end"),
    ]
    files = members(word("</w:p><w:p>".join(body)))
    drawing = '<x xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main">{}</x>'
    shape = "<a:p><a:r><a:t>First </a:t></a:r><a:r><a:t>step</a:t></a:r></a:p>"
    others = {
        "comments": (f"{TYPE}.comments", f'<w:root xmlns:w="{W}"><w:p>{run("Why")}</w:p></w:root>'),
        "chart": ("drawingml.chart", drawing.format("<strCache><pt><v>Sales</v></pt></strCache>")),
        "data": ("drawingml.diagramData", drawing.format(shape)),
    }
    for name, (kind, xml) in others.items():
        entry = f'<Override PartName="/word/{name}.xml" ContentType="{kind}+xml"/></Types>'
        files["[Content_Types].xml"] = files["[Content_Types].xml"].replace(b"</Types>", entry.encode())
        files[f"word/{name}.xml"] = xml
    files["docProps/core.xml"] = "<core><title>Yearly report</title><creator>The author</creator></core>"

    output = members(translate("docx", archive(files), upper))
    assert b"<title>YEARLY REPORT</title><creator>The author" in output["docProps/core.xml"]
    everything = b"".join(output.values()).decode()
    for text in ("A CAT", "WHY", "SALES", "FIRST STEP", "THE END", "Book one", "Book two"):
        assert text in everything
