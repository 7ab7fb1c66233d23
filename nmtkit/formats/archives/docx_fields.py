"""The text that Word fills in by itself: bibliographies, and controls that are bound to data."""

import re
from collections.abc import Iterable, Iterator

from lxml import etree
from lxml.etree import _Element as Element

from nmtkit.formats.syntax.xml_text import name_of

_PROSE_PROPERTIES = {"title", "subject", "description", "category", "Abstract"}
_BIBLIOGRAPHY = re.compile(r"\bBIBLIOGRAPHY\b|ZOTERO_BIBL|CSL_BIBLIOGRAPHY|EN\.REFLIST|Mendeley Bibliography")


def bound_property(control: Element) -> str | None:
    """The name of the document's property that a content control shows. None if it is not bound."""
    binding = control.find("{*}sdtPr/{*}dataBinding")
    if binding is None:
        return None
    path = next((str(value) for key, value in binding.items() if str(key).endswith("xpath")), "")
    return re.sub(r".*[/:]|\[\d+\]", "", path)


def is_bound_to_data(control: Element) -> bool:
    """Whether it shows a name, a date or the like."""
    return bound_property(control) not in (None, *_PROSE_PROPERTIES)


def update_properties(roots: Iterable[Element], stores: Iterable[Element]) -> Iterator[Element]:
    """Word fills a bound control again from its store, so that gets the translation. Yield those changed."""
    shown: dict[str | None, str] = {}
    for control in (control for root in roots for control in root.iter("{*}sdt")):
        if control.find("{*}sdtPr/{*}showingPlcHdr") is None:
            shown.setdefault(
                bound_property(control), "".join(text.text or "" for text in control.iter("{*}t"))
            )
    for store in stores:
        for element in store.iter(etree.Element):
            if name_of(element) in _PROSE_PROPERTIES & shown.keys() and element.text:
                element.text = shown[name_of(element)]
                yield store


def copied_paragraphs(root: Element) -> set[Element]:
    """Those of a bibliography, which is one field over many paragraphs, and those that show bound data."""
    copied = set()
    codes: list[str] = []  # of the fields that are open
    for element in root.iter("{*}p", "{*}fldChar", "{*}instrText"):
        kind = next((value for key, value in element.items() if str(key).endswith("fldCharType")), None)
        if kind == "begin":
            codes.append("")
        elif kind == "end" and codes:
            codes.pop()
        elif name_of(element) == "instrText" and codes:
            codes[-1] += element.text or ""
        is_bound = name_of(element) == "p" and any(map(is_bound_to_data, element.iterancestors("{*}sdt")))
        if is_bound or any(map(_BIBLIOGRAPHY.search, codes)):
            copied.add(element if name_of(element) == "p" else next(element.iterancestors("{*}p"), element))
    return copied
