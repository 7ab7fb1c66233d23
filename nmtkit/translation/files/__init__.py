"""Translating files: planning the outputs, and writing them safely."""
