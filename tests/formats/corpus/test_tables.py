"""A named column of a table."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmtkit.errors import InputError
from nmtkit.formats.corpus.tables.texts import read_texts
from nmtkit.system.unicode import normalize


def read(content, name="t.csv", column="Text"):
    Path(name).write_bytes(content.encode())
    return list(read_texts(Path(name), column, None))


@given(
    st.lists(st.tuples(st.text('a ,;"\r\né'), st.text('b ,;"\r\n'))),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_spreadsheet_writes_is_read(tmp_path_factory, rows, delimiter, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("Id", "Text"), *rows])
    wanted = [normalize(text) for other, text in rows if (other + text).strip()]
    assert read(file.getvalue(), tmp_path_factory.getbasetemp() / "t.csv") == wanted


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffId,Text\r\n1,"a, b"\r\n,\r\n\r\n2,c\r\n',
        "sep=;\nMy reviews;\n\nId; text ;\n1;a, b;\n2;c;",
        'Id, Text\n1, "a,\nb"\n2, c\n',
        'text,Text\nx,"a,\rb"\ny,c\n',
        "Text\na, b\nc\n",
        "\tText\n0\ta, b\n1\tc\n",
        'Text\nId,Text\n1,"a, b"\n2,c\n',
        'Id,"Star\nrating",Text\n1,5,"a, b"\n2,4,c\n',
    ],
    ids=range(8),
)
def test_common_layouts_give_the_same_texts(content):
    assert read(content) == ["a, b", "c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nId,Txet\n1,a\n", "line 2: there is no column 'Text'. Did you mean 'Txet'"),
        ("", "line 1: there is no header"),
        ("Text,Text\na,b\n", "line 1: 2 columns"),
        ('Id,Text\n1,"a\nb"\n2,c, d\n', "line 4: this row has 3 cells"),
        ("Id,Text\n1\n", "line 2: this row has 1 cells"),
        ('Id,Text\n1,a\n2,"b\n3,c\n', "line 3: the double quotes"),
        ("id,type,body\n1,text,a\n2,image,b\n", "line 1: there is no column"),
        ("Text\nId,Body\n1,a\n", "line 2: there is no column"),
    ],
    ids=range(8),
)
def test_a_mistake_is_named_by_its_line(content, message):
    with pytest.raises(InputError, match=f"t.csv, {message}"):
        read(content)


def test_a_table_needs_a_column_and_plain_text_none():
    with pytest.raises(InputError, match=r"with column.*Id,Text"):
        read("Id,Text\n1,a\n", column=None)
    assert read("a, b\n", "plain.txt") == ["a, b"]
    assert read("text\nb\n", "valid.text") == ["text", "b"]
    assert read("Id\tText\n1\ta\n", "saved-by-excel.txt") == ["a"]


def test_a_file_with_tabs_may_quote_nothing():
    assert read('Id\tText\n1\t"Delight" says it\n2\t"a ""b"""\n') == ['"Delight" says it', 'a "b"']
    assert read('Id\tText\n1\t"a\n2\tb\n3\t12"\n') == ['"a', "b", '12"']
