"""Users' files: corpora to read, and documents and software strings to translate."""
