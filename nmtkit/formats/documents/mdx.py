"""MDX, which is Markdown with JavaScript: imports, exports, expressions and components."""

import functools

from nmtkit.formats.documents import markdown

read = functools.partial(markdown.read, is_mdx=True)
outline = functools.partial(markdown.outline, is_mdx=True)
