"""Our encoder-decoder models as a segment translator, and what else they do with text."""
