"""The Transformer's stepper and beam search in C, for a CPU.

A step of a small model is a hundred tiny operations, and torch takes longer to dispatch one than to do it.
`models/transformer.py` and `search/beam.py` stay the reference, and run wherever this cannot.
"""
