"""A translation memory: earlier translations, which are reused where they match."""
