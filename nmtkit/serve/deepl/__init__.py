"""DeepL's API: its routes for texts, documents and glossaries."""
