import lxml.html
import pytest
from prose import MARKUP, identity, read, real_files, saying, swapping, texts, translate, unruly, upper

from nmtkit.errors import InputError


def structure(content):
    kept = ("href", "src", "id", "class", "name", "type", "datetime")
    elements = lxml.html.document_fromstring(content).iter("*")
    return sorted((one.tag, len(one), [one.get(name, "") for name in kept]) for one in elements)


@real_files("html")
def test_a_real_page_keeps_its_structure(path):
    content = path.read_bytes()
    assert translate("html", content, identity, target="en") == content
    translated = translate("html", content, unruly)
    assert structure(translated) == structure(content)
    assert MARKUP in lxml.html.document_fromstring(translated).text_content()


def test_a_block_is_one_segment_whatever_its_line_wraps():
    page = "<div>\r\n  One <b>long\r\n  line</b> &amp; more.<p>Next<br>\n line</div>"
    assert texts("html", page) == ["One long line & more.", "Next\nline"]
    assert translate("html", page, identity) == page
    assert (
        translate("html", page, upper)
        == "<div>\r\n  ONE <b>LONG LINE</b> &amp; MORE.<p>NEXT<br>\n LINE</div>"
    )


def test_tags_follow_their_words():
    page = "a <A HREF=x title='go'>red</A> <i>car</i> here"
    assert translate("html", page, swapping) == 'A <i>CAR</i> <A HREF=x title="GO">RED</A> HERE'


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<img alt=cat src=cat.png>", '<img alt="CAT" src=cat.png>'),
        (
            '<input placeholder="a" aria-label="b" value="c">',
            '<input placeholder="A" aria-label="B" value="c">',
        ),
        ('<input type=submit value="go">', '<input type=submit value="GO">'),
        ('<input type=submit name=op value="go">', '<input type=submit name=op value="go">'),
        ('<meta name=description content="a">', '<meta name=description content="A">'),
        ('<meta name=viewport content="a">', '<meta name=viewport content="a">'),
        ('<html lang=en-US translate=no><p lang="en">a', '<html lang="de" translate=no><p lang="de">A'),
        ("a <i lang=fr>oui</i> b", "A <i lang=fr>oui</i> B"),
        (
            "<script>if (a<b) x('<p>y')</script>a<style>p {}</style>",
            "<script>if (a<b) x('<p>y')</script>A<style>p {}</style>",
        ),
        (
            "run <code>a &lt;\n b</code> now<pre>x <b>y</b></pre>",
            "RUN <code>a &lt;\n b</code> NOW<pre>x <b>y</b></pre>",
        ),
        ("<div translate=no><div>a</div>b</div>c", "<div translate=no><div>a</div>b</div>C"),
        ("<ul><li class=notranslate>a<li>b</ul>", "<ul><li class=notranslate>a<li>B</ul>"),
        ("<p>a <code>b</p><p>c", "<p>A <code>b</p><p>C"),
        ("a <img src=x> b <!-- c --> d", "A <img src=x> B <!-- c --> D"),
        ("<b>a <i>b</b> c</i> 1 < 2", "<b>A <i>B</b> C</i> 1 < 2"),
        ("{% if a > b %}hi {{ user }}{% endif %}", "{% if a > b %}HI {{ user }}{% endif %}"),
        ("", ""),
    ],
)
def test_only_the_words_change(page, expected):
    assert translate("html", page, upper) == expected


def test_the_links_of_a_menu_are_translated_apart():
    assert texts("html", "<a href=a>Home</a> | <a href=b>About us</a>") == ["Home", "About us"]


def test_the_models_text_stays_text():
    root = lxml.html.fromstring(translate("html", "<p title='a'>b</p>", saying(MARKUP)))
    assert (root.text, root.attrib, len(root)) == (MARKUP, {"title": MARKUP}, 0)


@pytest.mark.parametrize(
    ("start", "encoding", "expected"),
    [
        ("<meta charset=ISO-8859-1>", "cp1252", "ü€&#26085;"),
        (
            '<meta http-equiv=content-type content="text/html; charset=koi8-r">',
            "koi8-r",
            "&#252;&#8364;&#26085;",
        ),
        ("\ufeff<meta charset=koi8-r>", "utf-16-le", "ü€日"),
        ("<!-- <meta charset=koi8-r> -->", "utf-8", "ü€日"),
        ("<!DOCTYPE html>", "ascii", "&#252;&#8364;&#26085;"),
    ],
)
def test_the_output_is_in_the_charset_that_it_declares(start, encoding, expected):
    translated = translate("html", f"{start}<p>a".encode(encoding), saying("ü€日"))
    assert translated == f"{start}<p>{expected}".encode(encoding)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("<p>a\n<a href='x>b", "Line 2 .* never closed"),
        ("<p>a\n\n<!-- b", "Line 3 .* never closed"),
        ("<p>a\n<a href=x", "Line 2 .* never closed"),
        ("<p>a\n<script>b", "Line 2 .* never closed"),
        ("<a " * 20_000, "Line 1 .* never closed"),
        ("a<b>" * 5000 + "</b>a" * 5000, "limit of 100"),
        (b"<meta charset=utf-8>\xff", "0xff is not valid utf-8"),
        ("<meta charset=klingon>", "declares the encoding klingon"),
        (b"PK\x03\x04\x00", "not text"),
    ],
    ids=range(9),
)
def test_a_damaged_page_is_refused_with_the_cause(page, cause):
    with pytest.raises(InputError, match=cause):
        read("html", page)
