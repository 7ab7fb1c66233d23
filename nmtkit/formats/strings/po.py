"""gettext's PO and POT. Each entry without a translation gets one, and is marked fuzzy for review."""

import gettext
import re
from collections import Counter
from collections.abc import Sequence

from babel.messages.plurals import get_plural

from nmtkit.errors import InputError
from nmtkit.formats.document import Document, Source
from nmtkit.formats.encodings import declared_encoding
from nmtkit.formats.strings.catalog import Catalog, Syntax, hides_count, require_language
from nmtkit.formats.strings.codes import is_words, words
from nmtkit.formats.strings.plurals import Form, forms_of, locale_of
from nmtkit.formats.syntax.po import (
    CHARSET,
    NOT_MESSAGES,
    PLURAL_FORMS,
    Entry,
    find_header,
    header_value,
    read_entries,
    write_field,
)
from nmtkit.languages import gettext_tag, is_same_variety
from nmtkit.text.markup import Piece
from nmtkit.text.segment import Context, Segment, Span

_PRINTF_FLAGS = {
    f"{name}-format" for name in ("c", "objc", "python", "php", "perl", "javascript", "ruby", "awk")
}
# A line end inside a sentence, after a line that is not short, and before one that is not a row of a table.
_WRAPPED_LINE = re.compile(
    r"(?<=[^\n]{19}[^\s.!?:]) ?\n(?:[ \t]++(?=[^\W\d]|\Z)|(?=[a-z]))(?![^\n]*?(?:  |\t))"
)


def outline(source: Source) -> Counter[object]:
    """The messages."""
    file = source.decode(declared_encoding(source.content, CHARSET))
    entries = read_entries(file.text, "utf-8" if file.has_mark else file.encoding)
    return Counter(
        len(entry.fields.keys() & {"msgctxt", "msgid_plural"})
        for entry in entries
        if entry.fields["msgid"].text
    )


def read(source: Source) -> Document:
    file = source.decode(declared_encoding(source.content, CHARSET))
    catalog = Catalog(file.text, source.target_language)
    entries = list(read_entries(file.text, "utf-8" if file.has_mark else file.encoding))
    if not entries:
        raise InputError("It is not a gettext catalog: it has no entries.")
    header = find_header(entries)
    messages = [entry for entry in entries if entry.fields["msgid"].text]
    lines = header.translations[0].text if header else ""
    language = header_value(lines, "Language")
    require_language("language", language, source.target_language, source.source_language)
    is_target = is_same_variety(language, source.target_language)
    # In a catalog for the source language, a msgstr is the text to translate. Its msgid may be only a key.
    is_source = not is_target and is_same_variety(language, source.source_language)
    is_begun = not is_source and any(field.text for entry in messages for field in entry.translations)

    rule = header_value(lines, "Plural-Forms")
    locale = locale_of(source.target_language)
    if locale and not (PLURAL_FORMS.match(rule) and (is_target or is_begun)):
        rule = get_plural(locale).plural_forms
    forms = _forms(rule) if any("msgid_plural" in entry.fields for entry in messages) else []
    values = {
        "Language": language if is_target else gettext_tag(source.target_language),
        "Content-Type": header_value(lines, "Content-Type"),
        "Plural-Forms": rule,
    }
    if not values["Content-Type"].lower().endswith("=utf-8"):
        values["Content-Type"] = "text/plain; charset=UTF-8"
    _update_header(catalog, header, values)
    for entry in messages:
        if entry.fields["msgid"].text not in NOT_MESSAGES:
            _add_entry(catalog, entry, forms, is_source)
    return catalog.document(lambda text: file.encode(text, errors="replace"))


def _forms(rule: str) -> list[Form]:
    found = PLURAL_FORMS.match(rule)
    try:
        if found:
            forms = forms_of(gettext.c2py(found[2].strip()))
            return [forms.get(index, Form()) for index in range(int(found[1]))]
    except (ValueError, ArithmeticError, SyntaxError):
        pass
    raise InputError(
        f"It has plurals, and its header needs the target language's Plural-Forms, not {rule!r:.80}."
    )


def _update_header(catalog: Catalog, header: Entry | None, values: dict[str, str]) -> None:
    original = header.translations[0].text if header else ""
    lines = original
    for name, value in values.items():
        if value == header_value(lines, name):
            continue
        if found := re.search(rf"^{name}:.*", lines, re.MULTILINE | re.IGNORECASE):
            lines = f"{lines[: found.start()]}{name}: {value}{lines[found.end() :]}"
        else:
            lines = f"{lines.rstrip()}\n{name}: {value}\n".lstrip()
    written = write_field("msgstr", lines, catalog.newline)
    if header is None:
        catalog.replace(Span(0, 0), catalog.newline.join(['msgid ""', written, "", ""]))
        return
    if lines != original:
        field = header.translations[0]
        catalog.replace(Span(field.start, field.end), written)
    for comment in header.comments:
        if comment.text.strip() == "#, fuzzy":  # it marks the header of a template
            catalog.replace(_with_line_end(catalog, Span(comment.start, comment.end)), "")


def _with_line_end(catalog: Catalog, span: Span) -> Span:
    return Span(
        span.start, span.end + len(catalog.newline) * catalog.text.startswith(catalog.newline, span.end)
    )


def _add_entry(catalog: Catalog, entry: Entry, forms: list[Form], is_source: bool) -> None:
    existing = [field.text for field in entry.translations]
    singular = entry.fields["msgid"].text
    plural = entry.fields.get("msgid_plural", entry.fields["msgid"]).text
    if is_source:
        if all(existing) and "fuzzy" not in entry.flags:
            singular = existing[0]
            plural = existing[-1]
        existing = []
    elif "fuzzy" in entry.flags and (
        previous := [line for line in entry.comments if line.text.startswith("#|")]
    ):
        # msgmerge has guessed this translation from that of another message.
        existing = []
        for line in previous:
            catalog.replace(_with_line_end(catalog, Span(line.start, line.end)), "")
    elif all(existing):
        return
    span = Span(entry.translations[0].start, entry.translations[-1].end)
    syntax = Syntax(
        is_printf=not _PRINTF_FLAGS.isdisjoint(entry.flags),
        adjust=_join_wrapped_lines,
        access_marks="&_",
        context=_context(entry),
    )
    if "msgid_plural" in entry.fields:
        writers = {}
        for index, form in enumerate(forms):
            if not any(existing[index : index + 1]):
                is_singular = form.example == 1 and not (form.is_wide and hides_count(singular, plural))
                text = singular if is_singular else plural
                writers[f"msgstr[{index}]"] = catalog.add(text, span.start, form.example, syntax)
        keywords = [f"msgstr[{index}]" for index in range(len(forms))]
    else:
        writers = {"msgstr": catalog.add(singular, span.start, None, syntax)}
        keywords = ["msgstr"]
    if not writers:
        return

    def write(translations: Sequence[Segment]) -> str:
        wrap = "no-wrap" not in entry.flags
        texts = dict(zip(keywords, existing, strict=False))
        texts |= {keyword: writer(translations) for keyword, writer in writers.items()}
        return catalog.newline.join(
            write_field(name, texts[name], catalog.newline, wrap=wrap) for name in keywords
        )

    catalog.replace(span, write)
    _mark_fuzzy(catalog, entry)


def _context(entry: Entry) -> Context:
    key = "|".join(entry.fields[name].text for name in ("msgctxt", "msgid") if name in entry.fields)
    note = " ".join(comment.text[2:].strip() for comment in entry.comments if comment.text.startswith("#."))
    return Context(
        key=key, note=note, target=next((field.text for field in entry.translations if field.text), "")
    )


def _mark_fuzzy(catalog: Catalog, entry: Entry) -> None:
    if "fuzzy" in entry.flags:
        return
    if flags := next((comment for comment in entry.comments if comment.text.startswith("#,")), None):
        catalog.replace(Span(flags.start, flags.end), f"#, fuzzy{flags.text[1:]}")
        return
    # The flags come after the other comments, but before an earlier msgid.
    following = [*(line for line in entry.comments if line.text.startswith("#|")), *entry.fields.values()]
    start = following[0].start
    catalog.replace(Span(start, start), f"#, fuzzy{catalog.newline}")


def _join_wrapped_lines(pieces: list[Piece]) -> list[Piece]:
    return [words(_WRAPPED_LINE.sub(" ", piece.raw)) if is_words(piece) else piece for piece in pieces]
