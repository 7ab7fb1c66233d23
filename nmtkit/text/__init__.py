"""Text with no model and no file: segments, markup, placeholders, sentences, glossaries and checks."""
