"""Translating: segments go in, and segments come out."""
