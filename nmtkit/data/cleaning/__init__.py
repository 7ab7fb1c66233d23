"""Removing noise from parallel text. `corpus.py` lists the steps."""
