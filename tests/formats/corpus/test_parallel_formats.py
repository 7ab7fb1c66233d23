"""Parallel text in one file, as spreadsheets, translation tools and people write it."""

import csv
import gzip
import io
import json
import re
import unicodedata
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from helpers import SHARED, manifest, needs_real_data, nmtkit, spawn, write_pairs

from nmtkit.data.pairs import find_text
from nmtkit.errors import InputError, MissingLanguageError
from nmtkit.formats.syntax import xml_stream

PAIRS = [
    ('"Nein", sagte sie; leise.', '"No," she said; softly.'),
    ("Äpfel & Birnen <3", "Apples & pears <3"),
    ("Ein Hund, der bellt.", "A dog that barks."),
    ("Warum nicht so?", "Why not like this?"),
]


def read(content, name="file", columns=None, languages=("de", "en"), header=None):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(find_text(name, languages, None, columns, header=header).read())


def table(rows, delimiter=",", quoting=csv.QUOTE_MINIMAL):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    return file.getvalue()


def tmx_file(body, prolog=""):
    return f'<?xml version="1.0"?>{prolog}\n<tmx version="1.4"><header/><body>\n{body}</body></tmx>'


def unit(*sides, attribute="xml:lang"):
    return (
        "<tu>"
        + "".join(f'<tuv {attribute}="{code}"><seg>{text}</seg></tuv>' for code, text in sides)
        + "</tu>\n"
    )


def units(codes=("de", "en"), **options):
    return "".join(unit(*zip(codes, map(escape, pair), strict=True), **options) for pair in PAIRS)


def sgml(side, kind="refset", order=(0, 1), sysids=("ref",)):
    def document(number, sysid):
        rows = enumerate(PAIRS[2 * number : 2 * number + 2], 1)
        segments = "".join(
            f'<seg id="{index}">{pair[side].replace("<", "&lt;")}</seg>\n' for index, pair in rows
        )
        return f'<doc sysid="{sysid}" docid="d{number}">\n<p>\n{segments}</p>\n</doc>\n'

    documents = "".join(document(number, one) for one in sysids for number in order)
    return f'<{kind} setid="x">\n{documents}</{kind}>\n'


def xliff_file(body):
    return (
        '<?xml version="1.0"?>\n<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file source-language="en-US" target-language="de"><body>{body}</body></file></xliff>'
    )


def marked(side):
    return " ".join(f'<mrk mtype="seg" mid="{n}">{escape(pair[side])}</mrk>' for n, pair in enumerate(PAIRS))


def segments(side):
    return "".join(f'<seg id="{n}">{escape(pair[side])}</seg>' for n, pair in enumerate(PAIRS))


def po_file(pairs, header="Language: de_DE"):
    entries = [(f"{header}\n", ""), *pairs]
    quote = json.JSONEncoder(ensure_ascii=False).encode
    return "".join(f'# a comment\nmsgid {quote(en)}\nmsgstr ""\n{quote(de)}\n\n' for de, en in entries)


RECORDS = [{"id": number, "en": en, "de": de} for number, (de, en) in enumerate(PAIRS)]
PLAIN = "".join(f"{german}\t{english}\n" for german, english in PAIRS)
NUMBERED = [(number, english, german) for number, (german, english) in enumerate(PAIRS)]
EQUIVALENT_FILES = {
    "tsv": PLAIN,
    "tsv-header-blank-rows-trailing-tabs": "de\ten\n\n" + PLAIN.replace("\n", "\t\n\t\n"),
    "tsv-quoted": table(PAIRS, "\t"),
    "tsv-all-quoted": table(PAIRS, "\t", csv.QUOTE_ALL),
    "tsv-joined": "source\ttarget\n" + PLAIN.replace("Ein Hund", "source\ttarget\nEin Hund"),
    "csv": table(PAIRS),
    "csv-semicolons": "sep=;\n" + table(PAIRS, ";"),
    "csv-title-and-third-column": table(
        [["My sentences, 2024"], [], ["Id", "English (US)", "Deutsch"], *NUMBERED]
    ),
    "csv-index": table([["", "text_en", "text_de"], *NUMBERED], ";"),
    "csv-wide-title": table([("My corpus", 2024), ("en", "de"), *(pair[::-1] for pair in PAIRS)]),
    "csv-margin": table([["", *pair, ""] for pair in PAIRS]),
    "csv-line-ends-in-cells": table(
        [("DE", "EN"), *((left.replace(" ", "\n"), right) for left, right in PAIRS)]
    ),
    "jsonl": "".join(json.dumps({"id": 1, "translation": {"en": en, "de": de}}) + "\n\n" for de, en in PAIRS),
    "jsonl-flat": "".join(json.dumps({"src": de, "tgt": en}, ensure_ascii=False) + "\n" for de, en in PAIRS),
    "tsv-attribution": "".join(f"{de}\t{en}\tCC-BY 2.0 (France) #{len(en)} (user)\n" for de, en in PAIRS),
    "csv-one-language-named": table([("English", "Übersetzung"), *(pair[::-1] for pair in PAIRS)]),
    "csv-names-in-a-third-language": table([("No", "Inglese", "Tedesco"), *NUMBERED]),
    "csv-bars": table(PAIRS, "|"),
    "three-bars": "".join(f"{de}   ||| {en}  \n\n" for de, en in PAIRS),
    "three-bars-header": "My corpus\nEN|||DE\n" + "".join(f"{en}|||{de}\n" for de, en in PAIRS),
    "json-list": json.dumps(RECORDS),
    "json-lists": json.dumps(PAIRS, indent=1),
    "json-columns": json.dumps({"en": [en for _, en in PAIRS], "de": [de for de, _ in PAIRS]}),
    "json-by-id": json.dumps(dict(enumerate(RECORDS)), indent="\t"),
    "json-one-after-another": "".join(json.dumps(record, indent=2) for record in RECORDS),
    "json-described": json.dumps(
        {
            "source": "de",
            "target": "en",
            "about": {"source": "a book", "target": "children"},
            "rows": [{"row": {"translation": record}} for record in RECORDS],
        },
        indent=2,
    ),
    "jsonl-nested": "".join(
        json.dumps({"pair": {"source": {"id": 1, "text": de}, "target": {"id": 2, "text": en}}}) + "\n"
        for de, en in PAIRS
    ),
    "xliff-1.2": xliff_file(
        "".join(
            f"<trans-unit><source>{escape(en)}</source><target>{escape(de)}</target><note>n</note>"
            "<alt-trans><source>x</source><target>y</target></alt-trans></trans-unit>"
            for de, en in PAIRS
        ).replace("A dog ", '<g id="1">A</g><x ctype="lb"/>dog <ph>&lt;img&gt;</ph>')
        + '<trans-unit><source>New</source></trans-unit><group translate="no"><trans-unit><source>a</source>'
        '<target>b</target></trans-unit></group><trans-unit><source>Copy</source><target state="new">Copy'
        "</target></trans-unit>"
    ),
    "xliff-sentences": xliff_file(
        f"<trans-unit><source>All</source><seg-source>{marked(1)}</seg-source><target>{marked(0)}</target>"
        "</trans-unit>"
    ),
    "xliff-2.0": '<xliff version="2.0" srcLang="de-DE" trgLang="en"><file><unit>'
    + "".join(
        f"<segment><source><pc>{escape(de)}</pc></source><target>{escape(en)}<ph/></target></segment>"
        "<ignorable><source>-</source><target>-</target></ignorable>"
        for de, en in PAIRS
    )
    + "</unit></file></xliff>",
    "po": po_file(PAIRS)
    + '#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr ""\n\n#~ msgid "d"\n#~ msgstr "e"\n',
    "wmt-xml": '<dataset><collection><doc><src lang="en"><p><seg id="1">A test suite</seg></p></src></doc>'
    f'<doc><src lang="en"><p>{segments(1)}</p></src><ref lang="de" translator="B">{segments(1)}</ref>'
    f'<ref lang="de" translator="A">{segments(0)}</ref><hyp lang="de">{segments(1)}</hyp></doc>'
    "</collection></dataset>",
    "tmx": tmx_file(units(), '<!DOCTYPE tmx SYSTEM "tmx14.dtd">'),
    "tmx-breaks": tmx_file(units().replace("A dog ", 'A<ph>&lt;br/&gt;</ph>dog<ph type="lb"/>')),
    "tmx-1.1": tmx_file(units(("DE-DE", "EN-US"), attribute="lang")),
    "tmx-markup": tmx_file(
        units()
        .replace(
            "Hund", '<bpt i="1">&lt;b&gt;</bpt>H<hi>un</hi>d<ept i="1">&lt;/b&gt;</ept><ph><sub>x</sub></ph>'
        )
        .replace("Ä", "&Auml;")
        .replace("dog", "&dog;")
        .replace("<tu>", '<tu><note>n</note><tuv xml:lang="fr"><seg>Non.</seg></tuv>'),
        '<!DOCTYPE tmx SYSTEM "tmx14.dtd" [<!ENTITY dog "dog">]>',
    ),
}
WAYS_TO_SAVE = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode("utf-16"),
    "gzip-nfd-bom": lambda text: gzip.compress(
        unicodedata.normalize("NFD", text).rstrip("\r\n").encode("utf-8-sig")
    ),
}


@pytest.mark.parametrize("save", WAYS_TO_SAVE.values(), ids=list(WAYS_TO_SAVE))
@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=list(EQUIVALENT_FILES))
def test_every_form_gives_the_same_pairs(content, save):
    assert read(save(content)) == PAIRS


def test_columns_are_chosen_by_number_or_name():
    assert read(table(NUMBERED), columns=["3", "2"]) == PAIRS
    assert read(table([("id", "en", "de"), *NUMBERED]), columns=["3", "2"]) == PAIRS
    assert read(table([("n", "Answer", "Question"), *NUMBERED]), columns=["question", "Answer"]) == PAIRS
    assert read(PLAIN.replace("\n", "\tCC-BY\n", 2), columns=["1", "2"]) == PAIRS
    assert read('{"a": "x", "b": null}', columns=["b", "a"]) == [("", "x")]


def test_xml_may_name_its_encoding_or_be_one_long_line():
    declared = tmx_file(units()).replace('"1.0"', '"1.0" encoding="ISO-8859-1"')
    assert read(declared.encode("latin-1")) == PAIRS
    assert read(declared.replace("ISO-8859-1", "UTF-16")) == PAIRS
    assert (
        read(tmx_file(unit(("de", "a" * 1000), ("en", "b")) * 1100).replace("\n", ""))
        == [("a" * 1000, "b")] * 1100
    )


@pytest.mark.parametrize("padding", [0, 300_000])
def test_utf8_under_another_declaration_is_refused(padding):
    declared = tmx_file(" " * padding + units()).replace('"1.0"', '"1.0" encoding="ISO-8859-1"')
    options = "--train", "memory", "--valid", "memory", "--keep-held-out"
    Path("memory").write_bytes(declared.encode())
    prepare(*options).refused("ISO-8859-1, but its text looks like UTF-8", "--encoding utf-8")
    assert "UTF-8" not in prepare(*options, "--encoding", "utf-8").ok().err
    assert "Äpfel" in Path("out/valid.de").read_text()
    Path("memory").write_bytes(declared.encode("latin-1"))
    assert "UTF-8" not in prepare(*options).ok().err


@pytest.mark.parametrize("first", [("It", "Es"), ("Deutsch", "English"), ("English", "Übersetzung")])
def test_a_first_pair_that_looks_like_a_header_is_settled_by_the_flag_that_is_named(first):
    content = table([first, *PAIRS], "\t")
    assert read(content, header=False) == [first, *PAIRS]
    assert len(read(content, header=True)) == len(PAIRS)
    assert "--no-header" in prepare("--train", "file", "--valid", "file").err


@pytest.mark.parametrize("first", [("Germany", "Englishman"), ("de", "of"), ("Englisch", "English")])
def test_words_that_only_resemble_a_header_are_a_pair(first):
    assert read(table([first, *PAIRS], "\t")) == [first, *PAIRS]


def test_any_language_is_found_by_its_name_or_code():
    content = table([("Id", "Guaraní", "ind", "hau"), *((n + 0.0, "a", "b", f"c{n}") for n in range(2))])
    assert read(content, languages=("ha", "id")) == [("c0", "b"), ("c1", "b")]
    assert read(content, languages=("gn", "hau")) == [("a", "c0"), ("a", "c1")]


def test_a_catalog_declares_its_charset_and_its_plural_forms():
    header = "Content-Type: text/plain; charset=KOI8-R\nLanguage: ru\nPlural-Forms: nplurals=3; "
    plural = 'msgid "day"\nmsgid_plural "days"\nmsgstr[0] "день"\nmsgstr[1] "дня"\nmsgstr[2] "дней"\n'
    content = po_file([], header + "plural=n==1 ? 0 : n<5 ? 1 : 2;") + plural
    assert read(content.encode("koi8-r"), "a.po", languages=("en", "ru")) == [
        ("day", "день"),
        ("days", "дней"),
    ]


@pytest.mark.parametrize("kind", ["tmx", "xliff-1.2", "xliff-2.0", "po", "wmt-xml", "jsonl", "json-list"])
def test_a_file_in_other_languages_says_so_before_any_pair(kind):
    Path("file").write_text(EQUIVALENT_FILES[kind])
    with pytest.raises(MissingLanguageError):
        next(find_text("file", ("fr", "en"), None).read())


def test_the_sets_of_a_json_file_are_named_one_at_a_time():
    with pytest.raises(InputError, match=r"as in all\.json/train"):
        read(json.dumps({"train": RECORDS[:3], "test": RECORDS[3:]}), "all.json")
    assert list(find_text("all.json/test", ("de", "en"), None).read()) == PAIRS[3:]


def test_quotes_in_a_file_that_quotes_nothing_stay_text():
    rows = [('"Warum?"', '"Why?"'), ('Er sagte "nein', 'He said "no'), ('"Gut', 'Good"')]
    assert read("".join(f"{left}\t{right}\n" for left, right in rows)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(NUMBERED), "line 1: there are 3 columns.*with columns"),
        (table([("fr", "en"), *PAIRS]), "line 1: there are no columns de and en"),
        (table([("de", "en-US", "en-GB"), *NUMBERED]), "line 1: one side could be"),
        ("de,en\nJa, gut,Yes\n", "line 2: this row has 3 cells"),
        (PLAIN + "a\tb\tc\n", "line 5: this row has 3 cells"),
        (PLAIN + "no tab\n", "line 5: this row has 1 cells"),
        ('de,en\na,"b\nc,d\n', "line 2: the double quotes"),
        ("Ja, gut.\nNein, danke.\n", "line 1: found no tab"),
        ('{"de": "a", "en": "b"}\n{"de": "a"}', "line 2: it has no 'en'"),
        ('{"de": "a", "en": 1}', "line 1: 'en' is not text"),
        ('{"de": "\\ud800", "en": "b"}', "line 1: .*surrogate"),
        ('{"de": ["a", "b"], "en": ["c"]}', "line 1: 'de' has 2 texts but 'en' has 1"),
        ('{"de": ' + "[" * 9999, "line 1: it is nested too deeply"),
        (tmx_file(units(("fr", "en"))), "no unit in both de and en. It has fr, en"),
        (tmx_file(unit(("de", "a"), ("en-US", "b"), ("en-GB", "c"))), "line 3: en could be en-US or en-GB"),
        (tmx_file(unit(("de", "a & b"))), "line 3: this is not well-formed"),
        (tmx_file(units())[:-20], "not well-formed"),
        ('<?xml version="1.0"?><html/>', "not TMX"),
        (tmx_file("<a>" * xml_stream.MAX_DEPTH), "nested more than 100"),
        (tmx_file("&x;", '<!DOCTYPE tmx [<!ENTITY x SYSTEM "secret">]>'), "another file"),
        (
            tmx_file(
                "&c;",
                f'<!DOCTYPE tmx [<!ENTITY a "aaa"><!ENTITY b "{"&a;" * 30}"><!ENTITY c "{"&b;" * 30}">]>',
            ),
            "expands",
        ),
        (
            tmx_file(f'<tu a="{"&a;" * 9000}"/>', f'<!DOCTYPE tmx [<!ENTITY a "{"a" * 900}">]>'),
            "entities add more",
        ),
        (tmx_file(f'<tu a="{"a" * 3_000_000}"/>'), "a tag or a comment is longer"),
        (tmx_file(unit(("de", "a" * 1_000_001))), "segment is longer"),
        (table(("de", "en", *pair) for pair in PAIRS), "line 1: there are 4 columns"),
        ("id,de,en,note\n1,Hallo, Welt,Hello,\n", "line 2: this row has 5 cells"),
        ("de\ten\tscore\nHallo\t0.9\n", "line 2: this row has 2 cells"),
        (table([("de", "en"), *PAIRS, ("en", "de")]), "line 6: a second header"),
        (sgml(0), "holds one language"),
        (b"PK\x03\x04", "spreadsheet"),
    ],
    ids=range(30),
)
def test_an_ambiguous_broken_or_oversized_file_is_refused_with_the_cause(content, message):
    with pytest.raises(InputError, match=f"file.*{message}"):
        read(content)


def test_sgml_pairs_by_document_and_serves_as_references():
    Path("test-ref.en.sgm").write_text(sgml(1, order=(1, 0), sysids="ab").replace("A dog", "A\ndog"))
    commented = (
        sgml(0, "srcset")
        .replace("<p>", '<!--\n<seg id="9">old</seg> -->')
        .replace('docid="d0"', "docid=d0 n=1")
    )
    Path("test-src.de.sgm").write_text(commented)
    assert list(find_text("test", ("de", "en"), None).read()) == PAIRS
    Path("ref.sgm").write_text(sgml(1, sysids="ab"))
    assert "BLEU = 100.00" in (
        out := nmtkit("score", "ref.sgm", stdin="".join(f"{en}\n" for _, en in PAIRS)).ok().out
    )
    assert "nrefs:2" in out
    for content, message in (
        (sgml(1, order=[0]), "d1 is in test-src"),
        (sgml(1).replace("</seg>", "", 1), "line 4"),
    ):
        Path("test-ref.en.sgm").write_text(content)
        with pytest.raises(InputError, match=message):
            list(find_text("test", ("de", "en"), None).read())


def prepare(*options, langs="de-en"):
    return nmtkit("prepare", "--langs", langs, "--subwords", "word", "--out", "out", *options)


def test_prepare_takes_columns_and_a_pipe(pairs):
    Path("valid.csv").write_text(table((number, en, de) for number, (de, en) in enumerate(pairs[1])))
    options = "--train", "-", "--valid", "valid.csv", "--columns", "3,2", "--out", "out"
    piped = gzip.compress(table((0, en, de) for de, en in pairs[0][:50]).encode())
    assert "warning" not in spawn("prepare", "--langs", "de-en", *options, stdin=piped).ok().err
    assert Path("out/valid.de").read_text().splitlines() == [de for de, _ in pairs[1]]
    assert manifest("out")["pairs"]["train"]["kept"] == 50
    prepare("--train", "valid.csv", "--valid", "valid.csv", "--columns", "1").refused("--columns", "two")


@pytest.mark.parametrize("langs", ["de-en", "src-tgt"])
def test_swapped_sides_are_refused_and_doubtful_ones_get_a_warning(pairs, langs):
    codes = langs.split("-")
    write_pairs("train", pairs[0][:99], codes)
    for rows, warning in (
        (pairs[1], ""),
        ([pair[::-1] for pair in pairs[1]], "swapped"),
        ([("europarl", en) for _, en in pairs[1]], "like labels"),
        ([(en, en) for _, en in pairs[1]], "identical"),
    ):
        write_pairs("valid", rows, codes)
        status, _, log = prepare("--train", "train", "--valid", "valid", langs=langs)
        assert status == (2 if warning == "swapped" else 0)
        assert re.search(f"valid set looks? {warning}", log) if warning else "warning" not in log


def test_what_may_be_a_header_or_quoting_gets_a_warning(pairs):
    rows = [("Satz", "Übersetzung"), *pairs[0][:20], ('"Ja"', "Yes, it is so.")]
    Path("train").write_text("".join(f"{left}\t{right}\n" for left, right in rows))
    log = prepare("--train", "train", "--hold-out", 2).ok().err
    assert "--columns 'Satz,Übersetzung'" in log and "line 22: the double quotes" in log


@needs_real_data
@pytest.mark.parametrize(
    ("path", "language", "count"),
    [
        ("anki.en-hi.txt", "hi", 200),
        ("bhinneka.xlsx", "id", 200),
        ("bhinneka.xlsx", "mak", 200),
        ("hansards.en-fr.src-tgt", "fr", 200),
        ("iitb.en-hi.parquet", "hi", 200),
        ("iwslt/IWSLT17.TED.dev2010.en-de", "de", 194),
        ("two-factor.en-de.po", "de", 89),
        ("validators.en-de.xliff", "de", 116),
        ("wmt21-sample.en-ha.xml", "ha", 190),
    ],
)
def test_real_corpus_files_give_their_stated_pairs(path, language, count):
    found = list(find_text(str(SHARED / "corpus-files" / path), ("en", language), None).read())
    assert len(found) == count and all(map(all, found))
    assert sum(side.isdecimal() for pair in found for side in pair) == 0


@needs_real_data
def test_real_files_read_whole():
    def real(path, languages=("en", "de")):
        return list(find_text(str(SHARED / path), languages, None).read())

    assert len(real("en-de/news-commentary")) == 10_000
    lines = gzip.decompress((SHARED / "en-de/tatoeba.tsv.gz").read_bytes()).decode().split("\n")
    tatoeba = real("en-de/tatoeba.tsv.gz")
    assert len(tatoeba) == 169_197
    assert sum(side.count('"') for pair in tatoeba for side in pair) == sum(line.count('"') for line in lines)
    memory = real("tmx/inline-tags.en-fr.tmx", ("en", "fr"))
    assert len(memory) == 46 and memory[0] == ("Menu Project New...", "Menu Projet Nouveau...")
    assert not any("<" in side for pair in memory for side in pair)
    for code in ("de", "fr"):
        assert real(f"wmt/sgm/newstest2014-{code}en", ("en", code)) == real(
            f"wmt/newstest2014.en-{code}", ("en", code)
        )
