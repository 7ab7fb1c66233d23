"""What JSON and YAML have in common: strings under nested keys, of which some are plural forms."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from nmtkit.formats.strings.catalog import Catalog, Syntax, Writer, hides_count
from nmtkit.formats.strings.plurals import CATEGORIES, example_of
from nmtkit.text.segment import Context, Span

_TECHNICAL_KEY = re.compile(
    r"(?:\w+_|[a-z]\w*(?=[A-Z]))?(?i:id|key|type|kind|icon|icon_?name|class|classname|variant|component|colou?r|slug|href|url"
    r"|src|path|route|format|role|align|dir|lang|locale|action|method|target|layout|theme|mode|size|position)"
)
_IDENTIFIER = re.compile(r"[a-z]{2,}(?:[A-Z][a-z\d]+)+|#[\da-fA-F]{3,8}|[a-z]\w+(?:\.[a-z]\w+)+")
_COUNT = re.compile(r"(?:\{\{\s*|%\{)count\b")


class Value(NamedTuple):
    path: tuple[str, ...]
    """The keys that lead to it. A list adds an empty one."""
    key_span: Span
    span: Span
    text: str
    is_string: bool

    @property
    def key(self) -> str:
        return ".".join(self.path)

    @property
    def is_prose(self) -> bool:
        """Whether it is for people to read, judging by its shape and by its key."""
        is_word = re.fullmatch(r"[a-z][\w./:-]*", self.text)
        is_technical = is_word and _TECHNICAL_KEY.fullmatch(self.path[-1])
        return self.is_string and not (is_technical or _IDENTIFIER.fullmatch(self.text))


class Tree(ABC):
    """Adds values to a catalog. A subclass knows how its format writes them."""

    plural_key: ClassVar[re.Pattern[str]]
    """It has the groups `stem` and `category`."""

    def __init__(self, catalog: Catalog, values: Sequence[Value]) -> None:
        self.catalog = catalog
        self.texts = {value.path: value.text for value in values if value.is_string}

    @abstractmethod
    def written(self, value: Value, text: str) -> str:
        """What takes the place of a value that has this translation."""

    @abstractmethod
    def around_sibling(self, value: Value, key: str) -> tuple[str, str]:
        """What comes before and after a value with a new key, which is put before this one."""

    @classmethod
    def outline(cls, values: Sequence[Value]) -> Counter[object]:
        """The keys, but for those of plural forms."""
        return Counter(value.path for value in values if not cls.plural_key.fullmatch(value.path[-1]))

    def copy(self, value: Value) -> None:
        self.catalog.end_unit(value.key, value.text, [value.span])

    def translate(self, value: Value, note: str = "") -> None:
        plural = self.plural_key.fullmatch(value.path[-1])
        paths = {form: (*value.path[:-1], plural["stem"] + form) for form in CATEGORIES} if plural else {}
        if not plural or paths["other"] not in self.texts:
            self._replace(value, value.text, "", note)
            return
        category = plural["category"]
        several = self.texts[paths["other"]]
        needs_count = category == "one" and self.catalog.is_singular_wide and hides_count(value.text, several)
        self._replace(value, several if needs_count else value.text, category, note)
        if category != "other":
            return
        # The forms that only the target language has are put before this one, and translated from it.
        keys = {form: ".".join(path) for form, path in paths.items()}
        present = {form for form, path in paths.items() if path in self.texts}
        here = Span(value.key_span.start, value.key_span.start)
        for form in self.catalog.missing_forms(present, shows_count=bool(_COUNT.search(several)), keys=keys):
            before, after = self.around_sibling(value, paths[form][-1])
            self.catalog.replace(here, before)
            self.catalog.replace(here, self._writer(value._replace(path=paths[form]), several, form, note))
            self.catalog.replace(here, after)
            self.catalog.end_unit(keys[form], "", [], shape=form, source=several)

    def _replace(self, value: Value, text: str, category: str, note: str) -> None:
        self.catalog.replace(value.span, self._writer(value, text, category, note))
        self.catalog.end_unit(value.key, value.text, [value.span], shape=category)

    def _writer(self, value: Value, text: str, category: str, note: str) -> Writer:
        count = example_of(category, self.catalog.language) if category else None
        syntax = Syntax(context=Context(key=value.key, note=note))
        writer = self.catalog.add(text, value.span.start, count, syntax)
        return lambda translations: (
            value.span.of(self.catalog.text)
            if (translation := writer(translations)) == value.text
            else self.written(value, translation)
        )
