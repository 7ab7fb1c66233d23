"""The HTTP server: the LibreTranslate and DeepL APIs, over the text pipeline."""
