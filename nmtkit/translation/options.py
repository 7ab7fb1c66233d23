"""What is done to text on its way to the model and back. These are options of `translate`, and keywords."""

from typing import Literal, NamedTuple, Self, get_args

from nmtkit.errors import InputError, option, suggest
from nmtkit.languages import language_code
from nmtkit.store.directions import Direction
from nmtkit.text.glossary import Glossary, GlossarySource
from nmtkit.text.html import Markup

Split = Literal["sentences", "none"]


class TextOptions(NamedTuple):
    split: Split = "sentences"
    protect: bool = True
    markup: Markup | None = None
    glossary: Glossary | None = None

    @classmethod
    def of(
        cls,
        direction: Direction,
        *,
        split: Split,
        protect: bool,
        markup: Markup | None,
        glossary: GlossarySource | None,
        encoding: str | None = None,
    ) -> Self:
        """Check a user's choices, and load the glossary."""
        for name, value, choices in (("split", split, get_args(Split)), ("markup", markup, get_args(Markup))):
            if value not in choices and (name, value) != ("markup", None):
                raise InputError(f"{option(name)}: there is no {value!r}. {suggest(str(value), choices)}")
        if glossary is None:
            return cls(split, protect, markup)
        languages = language_code(direction.source), language_code(direction.target)
        return cls(split, protect, markup, Glossary.load(glossary, languages, encoding))
