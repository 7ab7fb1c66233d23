import pysubs2
import pytest
from prose import MARKUP, identity, read, real_files, rewriting, saying, texts, translate, unruly, upper

from nmtkit.errors import InputError
from nmtkit.text.segment import Segment, Span


def srt(*cues, seconds=1):
    return "".join(
        f"{number}\n00:00:{number * seconds:02},000 --> 00:00:{number * seconds:02},900\n{cue}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def vtt(*cues):
    return "WEBVTT\n\n" + srt(*cues).replace(",000", ".000").replace(",900", ".900")


@real_files("subtitles")
@pytest.mark.parametrize("translator", [unruly, rewriting(lambda text: text[:3])], ids=["longer", "shorter"])
def test_a_real_file_keeps_its_cues(path, translator):
    content = path.read_bytes()
    assert translate("srt", content, identity) == content
    before, after = (
        pysubs2.SSAFile.from_string(one.decode("utf-8-sig"))
        for one in (content, translate("srt", content, translator))
    )
    if translator is unruly:
        assert [(cue.start, cue.end) for cue in after] == [(cue.start, cue.end) for cue in before]
    assert {cue.start for cue in after} <= {cue.start for cue in before}
    assert {cue.end for cue in after} <= {cue.end for cue in before}
    assert after[-1].end == before[-1].end
    assert all(cue.plaintext.strip() for cue in after)


def test_a_sentence_is_translated_whole_and_cut_at_its_pauses():
    text = srt("When we tune a\nmodel on new data,", "it changes.")
    assert texts("srt", text) == ["When we tune a model on new data, it changes."]
    said = "Wenn wir ein Modell auf neuen Daten feinabstimmen, ändert es sich ein wenig."
    expected = srt("Wenn wir ein Modell auf\nneuen Daten feinabstimmen,", "ändert es sich ein wenig.")
    assert translate("srt", text, saying(said)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (srt("One.", "Two"), ["One.", "Two"]),
        (srt("One", "two", seconds=10), ["One", "two"]),
        (srt("(door slams)", "One", "- Two\n- Three"), ["door slams", "One", "Two", "Three"]),
        (srt("I was chased...", "...by claws."), ["I was chased by claws."]),
        (vtt("<v Ann>One", "<v Bob>Two &amp;", "three"), ["One", "Two & three"]),
        (srt(*["a"] * 9), ["a a a a a a a a", "a"]),
    ],
)
def test_pauses_speakers_and_sounds_end_a_sentence(text, expected):
    assert texts("srt", text) == expected


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("{\\an8}<i>a\nb</i>", "{\\an8}<i>A B</i>"),
        ("<i>a</i>\n<i>b</i>", "<i>A B</i>"),
        ("<i>- a?\n- b.</i>", "<i>- A?\n- B.</i>"),
        ('<font color="red">a</font> b', '<font color="red">A</font> B'),
        ("ANN: a\n[b]\n♪ c ♪", "ANN: A\n[B]\n♪ C ♪"),
        ("a\n\nb", "A\n\nB"),
        ("42", "42"),
        ("", ""),
    ],
)
def test_only_the_words_of_a_cue_change(cue, expected):
    assert translate("srt", srt(cue, "- z."), upper) == srt(expected, "- Z.")


def test_the_rest_of_a_webvtt_file_stays():
    text = "\ufeffWEBVTT\nLanguage: {}\n\nSTYLE\n::cue {{}}\n\nNOTE a\n\n"
    text += "id\n00:01.000 --> 00:02.000 line:0\n<v Ann>{}\n\nNOTE b"
    text = text.replace("\n", "\r\n")
    assert translate("vtt", text.format("en", "hi"), upper) == text.format("de", "HI")


def test_a_careless_srt_file_is_read():
    text = "1\n0:0:1.5-->0:0:2 X1:4\n{}.\n2\n00:00:03,000 --> 00:00:04,000\n{}.\n\n\n"
    text += "00:00:05,000 -> 00:00:06,000\n{}"
    assert translate("srt", text.format(*"abc"), upper) == text.format(*"ABC")


def test_a_style_that_a_cut_divides_is_opened_again():
    def translator(segment):
        return Segment("aa bb cc dd", [segment.tags[0]._replace(span=Span(3, 8))])

    assert translate("srt", srt("x <b>y</b>", "z w"), translator) == srt("aa <b>bb</b>", "<b>cc</b> dd")


def test_no_cue_is_left_empty():
    text = srt("a", "b", "c")
    assert translate("srt", text, saying("x y")) == srt("x", "y").replace("02,900", "03,900")
    assert translate("srt", text, saying("日本語")) == srt("日", "本", "語")
    assert translate("srt", text, saying("")) == text


def test_the_models_text_stays_text():
    assert translate("vtt", vtt("a"), saying("<b> & -->\n\nc")) == vtt("&lt;b&gt; &amp; --&gt;  c")
    (cue,) = pysubs2.SSAFile.from_string(translate("srt", srt("a"), saying(MARKUP)))
    assert "‹b>" in cue.text
    assert "{\\" not in cue.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (srt("a", "b").replace("02,000", "0x,000"), "Line 6 has a damaged timing"),
        (srt("a") + "2\n00:00:02,000 --", "Line 6 has a damaged timing"),
        ("<html>a</html>", "no cue"),
        (srt("a").encode("utf-16-le"), "UTF-16"),
    ],
    ids=range(4),
)
def test_a_damaged_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read("srt", text)
