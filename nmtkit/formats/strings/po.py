"""gettext's PO and POT. Each entry without a translation gets one, and is marked fuzzy for review."""

import gettext
import itertools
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

_HEADER = "|header"
_OBSOLETE = "|obsolete"
"""The keys of the two parts of a catalog that are not messages."""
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
    catalog = Catalog(file.text, source)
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

    if earlier := catalog.earlier.get(_HEADER):  # it has the translators' names, and their plural rule
        lines = earlier
        language = header_value(lines, "Language")
        is_target = is_same_variety(language, source.target_language)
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
    _update_header(catalog, header, lines, values)
    header_text = header.translations[0].text if header else ""
    catalog.end_unit(_HEADER, header_text, _review_spans(catalog, header) if header else [], source=_HEADER)
    for entry in messages:
        _add_entry(catalog, entry, forms, is_source)
    obsolete = Span(entries[-1].translations[-1].end, len(file.text))
    catalog.end_unit(_OBSOLETE, obsolete.of(file.text), [obsolete], source=_OBSOLETE)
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


def _update_header(catalog: Catalog, header: Entry | None, lines: str, values: dict[str, str]) -> None:
    original = header.translations[0].text if header else ""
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
    guessed_from = [line for line in entry.comments if line.text.startswith("#|") and "fuzzy" in entry.flags]
    is_message = singular not in NOT_MESSAGES
    if is_source and is_message:
        if all(existing) and "fuzzy" not in entry.flags:
            singular = existing[0]
            plural = existing[-1]
        existing = []
    elif guessed_from and is_message:  # msgmerge has taken this translation from another message
        existing = []
        for line in guessed_from:
            catalog.replace(_with_line_end(catalog, Span(line.start, line.end)), "")
    is_finished = not is_message or (bool(existing) and all(existing))
    span = Span(entry.translations[0].start, entry.translations[-1].end)
    syntax = Syntax(
        is_printf=not _PRINTF_FLAGS.isdisjoint(entry.flags),
        adjust=_join_wrapped_lines,
        access_marks="&_",
        context=_context(entry),
    )
    by_keyword: dict[str, Form | None] = {"msgstr": None}
    if "msgid_plural" in entry.fields:
        by_keyword = {f"msgstr[{index}]": form for index, form in enumerate(forms)}
    writers = {}
    for index, (keyword, form) in enumerate(by_keyword.items()):
        is_singular = not form or (form.example == 1 and not (form.is_wide and hides_count(singular, plural)))
        text = singular if is_singular else plural
        if not (is_finished or any(existing[index : index + 1])):
            writers[keyword] = catalog.add(text, span.start, form.example if form else None, syntax)
        # A guess translates another source, so an update finds it stale.
        _end_unit(catalog, entry, keyword, guessed_from[0].text if guessed_from and not is_source else text)
    if not writers:
        return

    def write(translations: Sequence[Segment]) -> str:
        wrap = "no-wrap" not in entry.flags
        texts = dict(zip(by_keyword, existing, strict=False))
        texts |= {keyword: writer(translations) for keyword, writer in writers.items()}
        return catalog.newline.join(
            write_field(name, texts[name], catalog.newline, wrap=wrap) for name in by_keyword
        )

    catalog.replace(span, write)
    _mark_fuzzy(catalog, entry)


def _end_unit(catalog: Catalog, entry: Entry, keyword: str, source: str) -> None:
    """Each plural form is a unit. The first one also has the entry's flags and its translator's comments."""
    field = entry.fields.get(keyword)
    spans = [Span(field.start + len(keyword), field.end)] if field else []
    if field is entry.translations[0]:
        spans += _review_spans(catalog, entry)
    form = keyword.removeprefix("msgstr")
    key = "|".join(entry.fields[name].text for name in ("msgctxt", "msgid") if name in entry.fields)
    catalog.end_unit(key + form, field.text if field else "", spans, shape=form, source=source)


def _review_spans(catalog: Catalog, entry: Entry) -> list[Span]:
    """Where an entry has, or would have, the comments of its translator, and its flags."""
    first_field = next(iter(entry.fields.values()))
    start = (entry.comments or [first_field])[0].start
    own = list(itertools.takewhile(lambda line: not line.text[1:2].strip(), entry.comments))
    comments = _with_line_end(catalog, Span(start, own[-1].end)) if own else Span(start, start)
    flags = (
        _with_line_end(catalog, Span(*line[:2])) for line in entry.comments if line.text.startswith("#,")
    )
    return [comments, next(flags, Span(first_field.start, first_field.start))]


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
